// Expresses Coterie's operations as NCCL's calls, inside an NCCL group.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NATIVE_CALLS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NATIVE_CALLS_H_

#include <cstddef>

#include "runtime/backends/gpu/common/transport.h"
#include "runtime/backends/gpu/nccl/kernels/checks.h"
#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/collective/collective_view.h"

namespace coterie::nccl {

// Whether NCCL has this reduction for this type. NCCL may still differ from
// Coterie's kernels in the order of the ranks, and in how it treats NaN. That
// rules out an operation that Normalizes, whose bits are always defined.
bool CanReduce(const Signature& signature);

// Whether NCCL carries the collective as sends and receives, as it does the
// all-to-alls, the gather and the scatter.
constexpr bool IsMadeOfSends(Operation operation) {
  return IsPairwise(operation) || (Scatters(operation) && !Reduces(operation));
}

// Makes NCCL calls until one fails, and remembers that call's result.
class NativeCalls {
 public:
  // If `records` is given, each Transfer uses the next record. The record's
  // header, which lets the receiver check the call, is sent ahead of the data.
  NativeCalls(const Library& library, ncclComm_t comm, CUstream stream,
              TransferRecord* records = nullptr)
      : library_(library), comm_(comm), stream_(stream), records_(records) {}

  // A reduction must pass CanReduce.
  void Add(const CollectiveView& view);
  // `scratch` is a byte on the device.
  void AddBarrier(std::byte* scratch);
  void Add(const Transfer& transfer);
  void Send(const std::byte* data, size_t size, int peer);
  void Recv(std::byte* data, size_t size, int peer);

  ncclResult_t result() const { return result_; }
  TransferRecord* next_record() const { return records_; }

 private:
  void AddReduction(const CollectiveView& view);

  template <typename Function, typename... Args>
  void Call(Function function, Args... args) {
    if (result_ == ncclSuccess || result_ == ncclInProgress) {
      result_ = function(args..., comm_, stream_);
    }
  }

  const Library& library_;
  ncclComm_t comm_;
  CUstream stream_;
  TransferRecord* records_;
  ncclResult_t result_ = ncclSuccess;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NATIVE_CALLS_H_
