#include "runtime/base/cancellation_token.h"

#include <utility>

#include "runtime/base/blame.h"
#include "runtime/base/deadline.h"

namespace coterie {

void CancellationToken::SetDevices(std::vector<int64_t> devices) {
  const std::scoped_lock lock(mutex_);
  devices_ = std::move(devices);
}

absl::Status CancellationToken::Cancel(const absl::Status& cause) {
  const std::scoped_lock lock(mutex_);
  if (!IsCancelled()) {
    cause_ = BlameDevices(Clone(cause), devices_);
    cancelled_.store(true, std::memory_order_release);
    for (const Callback& callback : callbacks_) callback(cause_);
  }
  return Cause();
}

void CancellationToken::Report(const absl::Status& failure) {
  if (IsCancelled()) return;
  const absl::Status cause = examiner_ ? examiner_(failure) : failure;
  if (!cause.ok()) Cancel(cause).IgnoreError();
}

absl::Status CancellationToken::Fail(const absl::Status& failure) {
  Report(failure);
  for (const Backoff backoff; !IsCancelled();) backoff.Pause();
  // Waits for the callbacks too.
  return Cancel(failure);
}

absl::Status CancellationToken::Cause() const { return Clone(cause_); }

CancellationToken::Subscription CancellationToken::Subscribe(
    Callback callback) {
  const std::scoped_lock lock(mutex_);
  if (IsCancelled()) {
    callback(cause_);
    return nullptr;
  }
  const auto position =
      callbacks_.insert(callbacks_.end(), std::move(callback));
  return {this, [position](CancellationToken* token) {
            const std::scoped_lock erase_lock(token->mutex_);
            token->callbacks_.erase(position);
          }};
}

}  // namespace coterie
