#ifndef COTERIE_RUNTIME_BASE_CANCELLATION_TOKEN_H_
#define COTERIE_RUNTIME_BASE_CANCELLATION_TOKEN_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace coterie {

// Ends waits, for good, and remembers why. A clique's token is also its poison:
// whatever fails first cancels it with the cause. Thread-safe.
class CancellationToken {
 public:
  using Callback = std::function<void(const absl::Status& cause)>;
  // Destroying it unsubscribes, after any running callback has returned. It
  // must not outlive the token.
  using Subscription = std::shared_ptr<void>;

  // Sees a failure before it becomes the cause, and gives the cause to record.
  // Or it gives OK, and cancels the token itself within seconds.
  using Examiner = std::function<absl::Status(const absl::Status& failure)>;

  // Only before another thread can report a failure.
  void SetExaminer(Examiner examiner) { examiner_ = std::move(examiner); }

  // Gives the global device id of each rank of the token's clique. From then
  // on, a cause that blames ranks blames their devices too.
  void SetDevices(std::vector<int64_t> devices);
  // Only once they have been set.
  const std::vector<int64_t>& devices() const { return devices_; }

  // Cancels the token by way of the examiner. Never waits for it.
  void Report(const absl::Status& failure);
  // Does the same, then waits for the cause and returns it.
  absl::Status Fail(const absl::Status& failure);

  // Returns the first cause given, which may be an earlier one.
  absl::Status Cancel(const absl::Status& cause);

  // Waits for the callbacks that a cancellation on another thread is running.
  void AwaitCallbacks() { const std::scoped_lock lock(mutex_); }

  bool IsCancelled() const {
    return cancelled_.load(std::memory_order_acquire);
  }

  // OK, or the first cause.
  absl::Status status() const {
    return IsCancelled() ? Cause() : absl::OkStatus();
  }

  // Runs `callback` on cancellation, or now if that is past. It must not wait,
  // nor cancel or subscribe to this token.
  [[nodiscard]] Subscription Subscribe(Callback callback);

 private:
  absl::Status Cause() const;

  Examiner examiner_;
  std::mutex mutex_;
  std::list<Callback> callbacks_;
  std::vector<int64_t> devices_;
  absl::Status cause_;  // Constant once `cancelled_` is set.
  std::atomic<bool> cancelled_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_CANCELLATION_TOKEN_H_
