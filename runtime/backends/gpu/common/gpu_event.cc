// Implements GpuEvent, and the thread that runs its callbacks.
#include "runtime/backends/gpu/common/gpu_event.h"

#include <list>
#include <ranges>

#include "runtime/base/blame.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {
namespace {

// Polls the events that have callbacks, on a thread that runs while there are
// any. cuLaunchHostFunc would need no thread, but would delay the stream's
// later work.
class CallbackThread {
 public:
  absl::Status Add(std::shared_ptr<Event> event, Event::Callback callback) {
    const std::scoped_lock lock(mutex_);
    if (!is_running_) {
      COTERIE_RETURN_IF_ERROR(StartThread("coterie-events", [this] { Run(); }));
      is_running_ = true;
    }
    added_.push_back({std::move(event), std::move(callback)});
    return absl::OkStatus();
  }

 private:
  struct Waiter {
    std::shared_ptr<Event> event;
    Event::Callback callback;
    std::optional<absl::Status> status;
  };

  void Run() {
    std::list<Waiter> waiters;
    for (Backoff backoff;; backoff.Pause()) {
      // The latest events are polled first. If one of them is ready, its
      // stream's earlier events are then found ready too, and keep their order.
      for (Waiter& waiter : std::views::reverse(waiters))
        waiter.status = waiter.event->Await(Duration::zero());
      const size_t num_served = waiters.remove_if([](const Waiter& waiter) {
        if (waiter.status.has_value()) waiter.callback(*waiter.status);
        return waiter.status.has_value();
      });
      const std::scoped_lock lock(mutex_);
      if (num_served > 0 || !added_.empty()) backoff = Backoff();
      waiters.splice(waiters.end(), added_);
      is_running_ = !waiters.empty();
      if (!is_running_) return;
    }
  }

  std::mutex mutex_;
  std::list<Waiter> added_;
  bool is_running_ = false;
};

}  // namespace

std::optional<absl::Status> GpuEvent::Await(Duration timeout) {
  const std::optional<absl::Status> passed = cuda_event_.Await(timeout);
  if (!passed.has_value()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  // Cache the status, so that a later failure of the clique does not change it.
  if (!status_.has_value()) status_ = passed->ok() ? outcome_() : *passed;
  return Clone(*status_);
}

absl::Status GpuEvent::OnReady(Callback callback) {
  if (const auto status = Await(Duration::zero())) {
    callback(*status);
    return absl::OkStatus();
  }
  return Then(std::move(callback));
}

absl::Status GpuEvent::Then(Callback callback) {
  return PerProcess<CallbackThread>().Add(shared_from_this(),
                                          std::move(callback));
}

}  // namespace coterie::gpu
