// The Communicator that all GPU backends share.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_COMMUNICATOR_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_COMMUNICATOR_H_

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/backend/backend.h"
#include "runtime/backend/communicator.h"
#include "runtime/backends/common/kernel_watch.h"
#include "runtime/backends/gpu/common/failed_work.h"
#include "runtime/backends/gpu/common/gpu_event.h"
#include "runtime/backends/gpu/common/gpu_memory.h"
#include "runtime/backends/gpu/common/gpu_reclaimer.h"
#include "runtime/backends/gpu/common/one_sided_launcher.h"
#include "runtime/backends/gpu/common/shared_gpu/shared_gpu.h"
#include "runtime/backends/gpu/common/stream_hold.h"
#include "runtime/backends/gpu/common/stream_order.h"
#include "runtime/backends/gpu/common/transport.h"

namespace coterie::gpu {

// Enqueues batches on CUDA streams. It handles the CUDA context, the order
// across streams, graph capture and events. A Transport moves the data. The
// base class says which methods are thread-safe.
class GpuCommunicator final
    : public Communicator,
      public std::enable_shared_from_this<GpuCommunicator> {
 public:
  // The objects that the backend has made for one rank.
  struct Parts {
    cuda::Device* device;
    std::shared_ptr<StreamHold> hold;
    std::unique_ptr<StreamOrder> order;
    std::shared_ptr<Coterie_KernelStatus> kernel_status;
    OneSidedLauncher::Kernel one_sided_kernel;
    std::unique_ptr<Transport> transport;
    std::shared_ptr<TeardownBarrier> teardown_barrier;  // May be null.
  };

  GpuCommunicator(const CliqueSetup& setup, int rank, Parts parts);

  MemoryRegistrar& memory() override { return memory_; }
  Reclaimer& reclaimer() override { return reclaimer_; }
  absl::Status CheckTarget(const LaunchTarget& target) const override;
  absl::Status Launch(const Batch& batch, const LaunchTarget& target,
                      std::shared_ptr<Event>* event,
                      absl::FunctionRef<void()> on_accepted) override;
  Route ExplainRoute(const CallDescription& call) const override {
    return transport_->ExplainRoute(call.ToCollective(num_ranks_),
                                    why_one_transport_);
  }
  absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int color,
                                                     int order) override;
  bool needs_split() const override { return true; }
  void Poll() override;
  void ReleaseFailedWork(const std::string& clique_id,
                         Notifier notify) override {
    gate_.Release(clique_id, notify);
  }
  void HoldLaterFailures() override { gate_.HoldLaterFailures(); }
  void* platform_handle() const override {
    return transport_->platform_handle();
  }
  const char* last_algorithm() const override {
    return was_last_one_sided_ ? "gpu/one_sided" : transport_->last_algorithm();
  }

 private:
  absl::Status Enqueue(const Batch& batch, const StreamState& state);
  absl::Status FailLaunch(absl::Status failure) const;
  void PoisonOutputs(const Batch& batch, CUstream stream) const;
  absl::StatusOr<std::shared_ptr<GpuEvent>> MakeEvent();
  void KeepForGraph(const Batch& batch);
  void LookForFailure();
  void ForgetEndedWaits() const;
  void ShowAwaitedSignals() const;

  cuda::Device& device_;
  const int rank_;
  const int num_ranks_;
  const std::string why_one_transport_;
  const std::shared_ptr<FaultHandler> faults_;
  // Null unless another thread shares the GPU.
  const std::unique_ptr<SharedGpu> shared_gpu_;
  // Declared before the transport, so that it is destroyed after it.
  const std::shared_ptr<TeardownBarrier> teardown_barrier_;
  const std::shared_ptr<StreamHold> hold_;
  const std::unique_ptr<Transport> transport_;
  const std::unique_ptr<StreamOrder> order_;
  GpuReclaimer reclaimer_;
  const KernelWatch watch_;
  GpuMemory memory_;
  OneSidedLauncher one_sided_;
  std::atomic<bool> was_last_one_sided_ = false;
  FailedWorkGate gate_;

  // The launches' events that Poll has not yet found ready, oldest first.
  std::mutex events_mutex_;
  std::deque<std::weak_ptr<GpuEvent>> pending_events_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_COMMUNICATOR_H_
