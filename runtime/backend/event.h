// Events, through which a caller learns that asynchronous work has ended.
#ifndef COTERIE_RUNTIME_BACKEND_EVENT_H_
#define COTERIE_RUNTIME_BACKEND_EVENT_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/base/deadline.h"
#include "runtime/base/wait_callback.h"

namespace coterie {

// The completion of some work, and its status, like a PJRT_Event. Thread-safe.
class Event {
 public:
  using Callback = std::function<void(absl::Status)>;

  // The arguments of Event_Await, which coterie.h explains.
  struct WaitOptions {
    Duration timeout;
    bool may_run_work;
    WaitCallback on_wait;
  };

  virtual ~Event() = default;

  // Waits for the work and returns its status. Returns nullopt if the work is
  // still running after `timeout`.
  virtual std::optional<absl::Status> Await(Duration timeout) = 0;

  // Runs `callback` once, when the work ends, or now if it has ended already.
  virtual absl::Status OnReady(Callback callback) = 0;

  // Await for a thread of the client. Returns the work's status, or an error
  // that says why the wait has ended first.
  virtual absl::Status Wait(const WaitOptions& options);

  // OnReady for a callback that continues the client's work. It counts as
  // waiting for the event. The continuations of one stream's events run in the
  // stream's order.
  virtual absl::Status Then(Callback callback) {
    return OnReady(std::move(callback));
  }

  // Returns the rank whose message a tagged receive has taken.
  virtual absl::StatusOr<int> Source() const {
    return absl::InvalidArgumentError(
        "event is not from Communicator_RecvTagged, so it has no source");
  }

 protected:
  static absl::Status NotReadyError(Duration timeout) {
    return absl::DeadlineExceededError("the event is not ready after " +
                                       ToString(timeout));
  }
};

// An event that host code completes by calling Set.
class SettableEvent : public Event {
 public:
  // Makes the event ready, and runs its callbacks on this thread. Call it once.
  void Set(const absl::Status& status);
  bool is_ready() const { return is_ready_.load(std::memory_order_acquire); }

  std::optional<absl::Status> Await(Duration timeout) override;
  absl::Status OnReady(Callback callback) override;

 private:
  std::mutex mutex_;
  std::condition_variable ready_;
  absl::Status status_;  // Constant once `is_ready_` is set.
  std::atomic<bool> is_ready_ = false;
  std::vector<Callback> callbacks_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_EVENT_H_
