// Connects the barriers and signals in users' own kernels to a clique's failure
// handling.
#ifndef COTERIE_RUNTIME_BACKENDS_COMMON_KERNEL_WATCH_H_
#define COTERIE_RUNTIME_BACKENDS_COMMON_KERNEL_WATCH_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "absl/status/status.h"
#include "coterie/kernel_abi.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/shared_timeout.h"
#include "runtime/collective/symmetric_memory.h"

namespace coterie {

// One rank's host side of the barriers and signals in coterie/kernel.h. It
// gives users' kernels the clique's timeout, stops their waits when the clique
// fails, and finds out when a kernel has given up. Thread-safe.
class KernelWatch {
 public:
  // `status` must be zeroed, and in memory that the kernels can access.
  KernelWatch(std::shared_ptr<Coterie_KernelStatus> status, int rank,
              int num_ranks, SharedTimeout timeout,
              std::shared_ptr<const CancellationToken> token);

  // Returns how many bytes of symmetric memory Pack needs, which is never zero.
  size_t BarrierBytes(const DeviceRequirements& requirements) const;

  // Builds the device communicator that a kernel takes as an argument.
  // `barriers` has BarrierBytes bytes, and must be zeroed on every rank. The
  // result keeps the timeout that the clique has now.
  DeviceCommunicator Pack(const DeviceRequirements& requirements,
                          SymmetricMemory barriers) const;

  // Sets the argument of `counts` to a Coterie_KernelSignals, which keeps the
  // timeout that the clique has now.
  void PackSignals(int count, SymmetricMemory& counts) const;

  Coterie_KernelStatus* status() const { return status_.get(); }

  // Whether a kernel has timed out or used a bad index or range. Once true, it
  // stays true.
  bool has_failure() const {
    return has_bad_barrier_index() || absent_ranks() != 0 ||
           has_bad_put_or_signal() || late_signal() != 0;
  }
  // Returns that failure, or OK.
  absl::Status FindFailure() const;

 private:
  bool has_bad_barrier_index() const {
    return std::atomic_ref(status_->has_bad_barrier_index)
               .load(std::memory_order_relaxed) != 0;
  }
  bool has_bad_put_or_signal() const {
    return std::atomic_ref(status_->has_bad_put_or_signal)
               .load(std::memory_order_relaxed) != 0;
  }
  // Pairs with the kernel's release store, which publishes its timeout.
  uint64_t late_signal() const {
    return std::atomic_ref(status_->late_signal)
        .load(std::memory_order_acquire);
  }
  uint64_t absent_ranks() const {
    return std::atomic_ref(status_->absent_ranks)
        .load(std::memory_order_relaxed);
  }

  const std::shared_ptr<Coterie_KernelStatus> status_;
  const int rank_;
  const int num_ranks_;
  const SharedTimeout timeout_;
  const std::shared_ptr<const CancellationToken> token_;
  const Subscription stop_on_cancel_;

  // The timeouts that Pack has handed out. A kernel that gives up does not say
  // which of them it had.
  mutable std::mutex mutex_;
  mutable std::set<Duration> packed_timeouts_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKENDS_COMMON_KERNEL_WATCH_H_
