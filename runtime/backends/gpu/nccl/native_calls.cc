// Maps types, reductions and operations to NCCL's.
#include "runtime/backends/gpu/nccl/native_calls.h"

#include <optional>

namespace coterie::nccl {
namespace {

// Returns the type in which NCCL can reduce `type`, if any. A complex number is
// carried as two reals. NCCL has no 16-bit integers. Its 8-bit floats are not
// used, because only some GPUs have them, and they saturate where Coterie's
// 8-bit floats overflow.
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

std::optional<ncclRedOp_t> NativeReduction(const Signature& signature) {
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
      return ncclAvg;
    case Reduction::kAnd:
    case Reduction::kOr:
    case Reduction::kXor:
      break;
  }
  return std::nullopt;
}

}  // namespace

bool CanReduce(const Signature& signature) {
  return !Normalizes(signature.operation) &&
         NativeType(signature.type).has_value() &&
         NativeReduction(signature).has_value() &&
         !(IsComplex(signature.type) &&
           signature.reduction == Reduction::kProduct);
}

void NativeCalls::Add(const CollectiveView& view) {
  for (const Transfer& transfer : view.transfers()) Add(transfer);
  if (view.longest() == 0) return;
  const Operation operation = view.operation();
  if (Reduces(operation)) return AddReduction(view);
  if (Gathers(operation) && ReplicatesOutput(operation) &&
      !HasBlockList(operation)) {
    return Call(library_.ncclAllGather, view.call().send, view.call().recv,
                view.longest(), ncclUint8);
  }
  for (int peer = 0; peer < view.num_ranks(); ++peer) {
    const ByteSpan to = view.To(peer);
    const ByteSpan from = view.From(peer);
    if (IsMadeOfSends(operation)) {
      // This does not use ncclAlltoAll, which needs contiguous blocks. A rank
      // knows only whether its own blocks are contiguous, and all ranks must
      // make the same NCCL calls.
      Send(to.data, to.size, peer);
      Recv(from.data, from.size, peer);
    } else if (from.size != 0) {
      Call(library_.ncclBroadcast, peer == view.rank() ? to.data : from.data,
           from.data, from.size, ncclUint8, peer);
    }
  }
}

void NativeCalls::AddReduction(const CollectiveView& view) {
  const Signature& signature = view.signature();
  const ncclDataType_t type = NativeType(signature.type).value_or(ncclNumTypes);
  const ncclRedOp_t reduction = NativeReduction(signature).value_or(ncclNumOps);
  const size_t element_size =
      SizeOf(signature.type) / (IsComplex(signature.type) ? 2 : 1);
  if (!HasRoot(view.operation()) && !HasBlockList(view.operation())) {
    return Call(Scatters(view.operation()) ? library_.ncclReduceScatter
                                           : library_.ncclAllReduce,
                view.call().send, view.call().recv,
                view.longest() / element_size, type, reduction);
  }
  for (int root = 0; root < view.num_ranks(); ++root) {
    const ByteSpan input = view.To(root);
    if (input.size == 0) continue;
    Call(library_.ncclReduce, input.data,
         root == view.rank() ? view.From(root).data : nullptr,
         input.size / element_size, type, reduction, root);
  }
}

void NativeCalls::AddBarrier(std::byte* scratch) {
  Call(library_.ncclAllReduce, scratch, scratch, 1, ncclUint8, ncclMax);
}

void NativeCalls::Add(const Transfer& transfer) {
  const auto move = [&](void* data, size_t size) {
    auto* bytes = static_cast<std::byte*>(data);
    return transfer.is_send ? Send(bytes, size, transfer.peer)
                            : Recv(bytes, size, transfer.peer);
  };
  if (records_ != nullptr) {
    TransferRecord& record = *records_++;
    move(transfer.is_send ? &record.own : &record.received,
         sizeof(TransferHeader));
  }
  move(transfer.data, transfer.signature.bytes());
}

void NativeCalls::Send(const std::byte* data, size_t size, int peer) {
  if (size != 0) Call(library_.ncclSend, data, size, ncclUint8, peer);
}

void NativeCalls::Recv(std::byte* data, size_t size, int peer) {
  if (size != 0) Call(library_.ncclRecv, data, size, ncclUint8, peer);
}

}  // namespace coterie::nccl
