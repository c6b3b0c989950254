// One collective, send or receive, with the arguments that the program gave.
#ifndef COTERIE_CLIENTS_NCCL_CALL_H_
#define COTERIE_CLIENTS_NCCL_CALL_H_

#include <cuda.h>
#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "clients/nccl/scale.h"
#include "coterie/coterie.h"

namespace coterie::drop_in {

enum class Operation : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
};

struct Call {
  bool is_transfer() const {
    return operation == Operation::kSend || operation == Operation::kRecv;
  }
  // The size of `count` elements.
  size_t block_size() const;

  Operation operation;
  const void* send;
  void* recv;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction;  // ncclSum, if the operation does not reduce.
  int peer;               // The root or the peer, or else 0.
  CUstream stream;
  // Set if the call is a pre-multiplied sum, whose `reduction` is then ncclSum.
  std::optional<Factor> factor;
};

// Both refuse a value that NCCL does not have.
Coterie_ElementType ToElementType(ncclDataType_t type);
size_t SizeOf(ncclDataType_t type);

// `reduction` must be one of NCCL's own.
Coterie_Reduction ToReduction(ncclRedOp_t reduction);

// Refuses a call whose type, count, root or peer is out of range.
void CheckCall(const Call& call, int num_ranks);

// Makes the call on a communicator of the real NCCL.
ncclResult_t CallReal(Call call, ncclComm_t comm);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_CALL_H_
