#include "runtime/backends/nccl/native_calls.h"

#include <optional>

namespace coterie::nccl {
namespace {

// A complex number is carried as two reals. NCCL has no 16-bit integers, and
// its 8-bit floats depend on the GPU and saturate where ours overflow.
std::optional<ncclDataType_t> NativeType(ElementType type) {
  switch (type) {
    case ElementType::kS8:
      return ncclInt8;
    case ElementType::kS32:
      return ncclInt32;
    case ElementType::kS64:
      return ncclInt64;
    case ElementType::kBool:
    case ElementType::kU8:
      return ncclUint8;
    case ElementType::kU32:
      return ncclUint32;
    case ElementType::kU64:
      return ncclUint64;
    case ElementType::kF16:
      return ncclFloat16;
    case ElementType::kBF16:
      return ncclBfloat16;
    case ElementType::kF32:
    case ElementType::kC64:
      return ncclFloat32;
    case ElementType::kF64:
    case ElementType::kC128:
      return ncclFloat64;
    default:
      return std::nullopt;
  }
}

ncclRedOp_t NativeReduction(const Signature& signature) {
  const bool is_bool = signature.type == ElementType::kBool;
  switch (signature.reduction) {
    case Reduction::kSum:
      return is_bool ? ncclMax : ncclSum;
    case Reduction::kProduct:
      return is_bool ? ncclMin : ncclProd;
    case Reduction::kMin:
      return ncclMin;
    case Reduction::kMax:
      return ncclMax;
    case Reduction::kAverage:
      break;
  }
  return ncclAvg;
}

}  // namespace

bool CanReduce(const Signature& signature) {
  return NativeType(signature.type).has_value() &&
         !(IsComplex(signature.type) &&
           signature.reduction == Reduction::kProduct);
}

void NativeCalls::Add(const Collective& call,
                      absl::Span<const BlockPair> blocks, int num_ranks) {
  const Signature& signature = call.signature;
  const size_t size = signature.bytes();
  if (size == 0) return;

  if (Reduces(signature.operation)) {
    Call(signature.operation == Operation::kAllReduce
             ? library_.ncclAllReduce
             : library_.ncclReduceScatter,
         call.send, call.recv,
         signature.count * (IsComplex(signature.type) ? 2 : 1),
         NativeType(signature.type).value_or(ncclNumTypes),
         NativeReduction(signature));
  } else if (signature.operation == Operation::kBroadcast) {
    Call(library_.ncclBroadcast, call.send != nullptr ? call.send : call.recv,
         call.recv, size, ncclUint8, signature.root);
  } else if (signature.operation == Operation::kAllGather) {
    Call(library_.ncclAllGather, call.send, call.recv, size, ncclUint8);
  } else {
    // Not ncclAlltoAll: whether its blocks are contiguous is one rank's
    // business, and all must make the same calls.
    for (int peer = 0; peer < num_ranks; ++peer) {
      Send(blocks[call.first_block + peer].send, size, peer);
      Recv(blocks[call.first_block + peer].recv, size, peer);
    }
  }
}

void NativeCalls::Add(const Transfer& transfer) {
  if (transfer.is_send) {
    Send(transfer.data, transfer.signature.bytes(), transfer.peer);
  } else {
    Recv(transfer.data, transfer.signature.bytes(), transfer.peer);
  }
}

void NativeCalls::Send(const std::byte* data, size_t size, int peer) {
  if (size != 0) Call(library_.ncclSend, data, size, ncclUint8, peer);
}

void NativeCalls::Recv(std::byte* data, size_t size, int peer) {
  if (size != 0) Call(library_.ncclRecv, data, size, ncclUint8, peer);
}

}  // namespace coterie::nccl
