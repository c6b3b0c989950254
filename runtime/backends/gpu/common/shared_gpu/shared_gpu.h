// The precautions for ranks that are threads of one process and share a GPU.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_SHARED_GPU_SHARED_GPU_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_SHARED_GPU_SHARED_GPU_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/gpu/common/stream_order.h"

namespace coterie::gpu {

// Such ranks share a CUDA context. One rank's kernel spins until the others'
// kernels run, so anything that holds up the context between their launches
// stalls them all. Ranks with a GPU or a process of their own have no
// SharedGpu, and none of this is on their path. Thread-safe.
class SharedGpu {
 public:
  // Returns null unless another rank of this process uses the GPU of `rank`.
  static std::unique_ptr<SharedGpu> ForRank(const CliqueSetup& setup, int rank);

  // A rank of some clique.
  struct User {
    const SharedGpu* shared_gpu;  // The result of ForRank.
    int64_t global_device;
  };

  // Whether two ranks on one GPU are different threads' devices, so that
  // neither reads the other's outputs. Only their global ids can tell. Without
  // a shared GPU the ids mean nothing here, since every clique may number from
  // 0.
  static bool ActAsSeparateDevices(User a, User b) {
    return (a.shared_gpu != nullptr || b.shared_gpu != nullptr) &&
           a.global_device != b.global_device;
  }

  // Refuses the default stream, on which the ranks would wait for each other.
  static absl::Status CheckStream(CUstream stream);

  // Calls `enqueue`, which adds this rank's work to the stream. During a
  // capture it keeps the graph a single chain: see redundant_edges.h.
  static absl::Status Enqueue(const StreamState& state,
                              absl::FunctionRef<absl::Status()> enqueue);

  // Call this before an eager launch. NCCL's teardown of another clique waits
  // for the whole device. If it ran between two ranks' launches, it would wait
  // for the first kernel while it blocked the second. So this waits a few
  // seconds for teardowns to end. It stops waiting once another rank on the GPU
  // has launched, because that rank's kernel now needs this rank's kernel.
  void AwaitTeardownsBeforeLaunch() const;

 private:
  SharedGpu(const CliqueSetup& setup, int rank)
      : rank_(rank), topology_(setup.topology), faults_(setup.faults) {}

  const int rank_;
  const std::shared_ptr<const Topology> topology_;
  const std::shared_ptr<FaultHandler> faults_;
};

// Its destructor waits for NCCL's teardown, which could otherwise run between
// the next launches of ranks that share a GPU, in another clique. Each local
// rank must keep it until its transport is gone.
class TeardownBarrier {
 public:
  // Returns null if no local rank shares a GPU, or if the clique has connected
  // without NCCL.
  static std::shared_ptr<TeardownBarrier> ForClique(const CliqueSetup& setup);

  ~TeardownBarrier();
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_SHARED_GPU_SHARED_GPU_H_
