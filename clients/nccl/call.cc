// Translates a call's types for the plugin, or makes the call on the real NCCL.
#include "clients/nccl/call.h"

#include <iterator>
#include <string>

#include "clients/nccl/errors.h"
#include "clients/nccl/real_library.h"

namespace coterie::drop_in {
namespace {

struct TypeInfo {
  Coterie_ElementType element_type;
  size_t size;
};

const TypeInfo& InfoOf(ncclDataType_t type) {
  // In the order of ncclDataType_t.
  static constexpr TypeInfo kTypes[] = {
      {COTERIE_TYPE_S8, 1},       {COTERIE_TYPE_U8, 1},
      {COTERIE_TYPE_S32, 4},      {COTERIE_TYPE_U32, 4},
      {COTERIE_TYPE_S64, 8},      {COTERIE_TYPE_U64, 8},
      {COTERIE_TYPE_F16, 2},      {COTERIE_TYPE_F32, 4},
      {COTERIE_TYPE_F64, 8},      {COTERIE_TYPE_BF16, 2},
      {COTERIE_TYPE_F8E4M3FN, 1}, {COTERIE_TYPE_F8E5M2, 1}};
  if (static_cast<size_t>(type) >= std::size(kTypes))
    Refuse("there is no type " + std::to_string(static_cast<int>(type)));
  return kTypes[type];
}

}  // namespace

size_t Call::block_size() const { return count * SizeOf(type); }

Coterie_ElementType ToElementType(ncclDataType_t type) {
  return InfoOf(type).element_type;
}

size_t SizeOf(ncclDataType_t type) { return InfoOf(type).size; }

Coterie_Reduction ToReduction(ncclRedOp_t reduction) {
  // In the order of ncclRedOp_t.
  constexpr Coterie_Reduction kReductions[] = {
      COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MAX,
      COTERIE_REDUCTION_MIN, COTERIE_REDUCTION_AVERAGE};
  return kReductions[reduction];
}

void CheckCall(const Call& call, int num_ranks) {
  if (call.peer < 0 || call.peer >= num_ranks) {
    Refuse((call.is_transfer() ? "peer is " : "root is ") +
           std::to_string(call.peer) + ", but the ranks are 0 to " +
           std::to_string(num_ranks - 1));
  }
  size_t size = 0;
  if (__builtin_mul_overflow(call.count, SizeOf(call.type) * num_ranks, &size))
    Refuse("count is " + std::to_string(call.count) + ", which is too large");
}

ncclResult_t CallReal(Call call, ncclComm_t comm) {
  auto& [operation, send, recv, count, type, reduction, peer, stream, factor] =
      call;
  switch (operation) {
    case Operation::kAllReduce:
      return COTERIE_REAL(ncclAllReduce)(send, recv, count, type, reduction,
                                         comm, stream);
    case Operation::kReduce:
      return COTERIE_REAL(ncclReduce)(send, recv, count, type, reduction, peer,
                                      comm, stream);
    case Operation::kReduceScatter:
      return COTERIE_REAL(ncclReduceScatter)(send, recv, count, type, reduction,
                                             comm, stream);
    case Operation::kBroadcast:
      return COTERIE_REAL(ncclBroadcast)(send, recv, count, type, peer, comm,
                                         stream);
    case Operation::kAllGather:
      return COTERIE_REAL(ncclAllGather)(send, recv, count, type, comm, stream);
    case Operation::kAllToAll:
      return COTERIE_REAL(ncclAlltoAll)(send, recv, count, type, comm, stream);
    case Operation::kGather:
      return COTERIE_REAL(ncclGather)(send, recv, count, type, peer, comm,
                                      stream);
    case Operation::kScatter:
      return COTERIE_REAL(ncclScatter)(send, recv, count, type, peer, comm,
                                       stream);
    case Operation::kSend:
      return COTERIE_REAL(ncclSend)(send, count, type, peer, comm, stream);
    case Operation::kRecv:
      return COTERIE_REAL(ncclRecv)(recv, count, type, peer, comm, stream);
  }
  return ncclInternalError;
}

}  // namespace coterie::drop_in
