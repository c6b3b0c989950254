// The step after NCCL's work that decides whether a launch has succeeded.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_EPILOGUE_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_EPILOGUE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backends/gpu/common/transport.h"
#include "runtime/backends/gpu/nccl/comm.h"
#include "runtime/backends/gpu/nccl/device_words.h"
#include "runtime/backends/gpu/nccl/kernels/epilogue.h"
#include "runtime/backends/gpu/nccl/machine_state.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/pinned.h"

namespace coterie::nccl {

// Ends each of one rank's launches with the epilogue kernel. Across machines, a
// small all-reduce called the commit comes before that kernel.
// kernels/epilogue.h explains both. One thread at a time may use this class,
// with the device current.
class LaunchEpilogue {
 public:
  static absl::StatusOr<std::unique_ptr<LaunchEpilogue>> Create(
      const gpu::TransportSetup& setup, size_t local_index,
      const MachineState& machine, uint32_t* watchdog_word);

  // Zeroes the counters. That must have run on the device before the first
  // launch.
  absl::Status ClearCounters(CUstream stream) const;
  const LaunchCounters* counters() const { return params_.counters; }

  absl::Status Enqueue(Comm& comm, const gpu::Work& work, const Checks& checks,
                       CUstream stream);

  // Returns an error if an epilogue has failed while this machine's abort flag
  // was clear, as when a rank on another machine has aborted. Thread-safe.
  absl::Status FindFailure() const;

 private:
  struct Scratch {
    LaunchCounters counters;
    uint64_t commit;
  };
  static_assert(sizeof(Scratch) <= kDeviceWordsSize);

  LaunchEpilogue() = default;

  Scratch* scratch() const {
    return reinterpret_cast<Scratch*>(scratch_.get());
  }
  absl::Status EnqueueCommit(Comm& comm, uint64_t digest,
                             CUstream stream) const;

  int rank_ = 0;
  bool spans_machines_ = false;
  DeviceWords scratch_;
  std::shared_ptr<gpu::StreamHold> hold_;
  cuda::Pinned<uint32_t> was_cut_short_;
  EpilogueParams params_ = {};  // The fields that do not depend on the launch.
  cuda::Kernel<VoteParams> vote_;
  cuda::Kernel<EpilogueParams> epilogue_;
  std::vector<ByteSpan> outputs_;  // Reused, so as not to allocate.
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_EPILOGUE_H_
