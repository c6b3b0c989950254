// Decides when a stream that a failed kernel holds may go on. kernels/failure.h
// explains poison and holds.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FAILED_WORK_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FAILED_WORK_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "runtime/backend/communicator.h"
#include "runtime/backends/gpu/common/shared_gpu/shared_gpu.h"
#include "runtime/backends/gpu/common/stream_hold.h"
#include "runtime/backends/gpu/common/stream_order.h"
#include "runtime/backends/gpu/common/stream_pool.h"
#include "runtime/base/deadline.h"
#include "runtime/fault/fault_handler.h"

namespace coterie::gpu {

// Releases one rank's held stream, after two steps. First it tells the client.
// Then it fails the device's other cliques that have unfinished work, because
// that work may read the poisoned output and send it to other ranks as data.
// Thread-safe.
class FailedWorkGate {
 public:
  // `shared_gpu` may be null. It and the referenced objects must outlive the
  // gate.
  FailedWorkGate(const cuda::Device& device, int rank,
                 const SharedGpu* shared_gpu, FaultHandler& faults,
                 StreamHold& hold, const StreamOrder& order);
  FailedWorkGate(const FailedWorkGate&) = delete;
  ~FailedWorkGate();

  // These implement ReleaseFailedWork and HoldLaterFailures of Communicator.
  void Release(const std::string& clique_id, Communicator::Notifier notify);
  void HoldLaterFailures();

 private:
  int64_t global_device() const { return faults_.devices()[rank_]; }
  bool IsOnSameDevice(const FailedWorkGate& other) const;
  void FailLaterWork(const std::string& clique_id);

  const cuda::Device& device_;
  const int rank_;
  const SharedGpu* const shared_gpu_;
  FaultHandler& faults_;
  StreamHold& hold_;
  const StreamOrder& order_;
  const Clock::time_point created_at_ = Clock::now();
  std::atomic<Clock::time_point> failed_at_ = Clock::time_point::max();
  const Subscription note_time_on_cancel_;

  // The id of the clique in which the failure began: this clique, or another
  // whose gate has failed this rank's work. It is empty until then. The mutex
  // of the process's list of gates guards it.
  std::string origin_id_;

  std::mutex renewal_mutex_;
  BorrowedStream renewal_stream_;  // Null until it is needed.
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FAILED_WORK_H_
