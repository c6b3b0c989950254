// Implements the waits of Event and SettableEvent.
#include "runtime/backend/event.h"

#include <utility>

#include "runtime/base/blame.h"

namespace coterie {

absl::Status Event::Wait(const WaitOptions& options) {
  std::optional<absl::Status> status;
  if (!options.on_wait.WaitInParts(options.timeout, [&](Duration part) {
        status = Await(part);
        return status.has_value();
      }))
    return WaitCallback::InterruptedError();
  return status.has_value() ? *std::move(status)
                            : NotReadyError(options.timeout);
}

void SettableEvent::Set(const absl::Status& status) {
  std::vector<Callback> callbacks;
  {
    const std::scoped_lock lock(mutex_);
    if (!status.ok()) status_ = Clone(status);
    is_ready_.store(true, std::memory_order_release);
    callbacks.swap(callbacks_);
  }
  ready_.notify_all();
  for (const Callback& callback : callbacks) callback(Clone(status));
}

std::optional<absl::Status> SettableEvent::Await(Duration timeout) {
  if (!is_ready() && timeout > Duration::zero()) {
    std::unique_lock lock(mutex_);
    ready_.wait_for(lock, timeout, [&] { return is_ready(); });
  }
  if (!is_ready()) return std::nullopt;
  return status_.ok() ? absl::OkStatus() : Clone(status_);
}

absl::Status SettableEvent::OnReady(Callback callback) {
  std::unique_lock lock(mutex_);
  if (is_ready()) {
    lock.unlock();
    callback(Clone(status_));
  } else {
    callbacks_.push_back(std::move(callback));
  }
  return absl::OkStatus();
}

}  // namespace coterie
