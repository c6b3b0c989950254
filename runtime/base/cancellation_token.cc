#include "runtime/base/cancellation_token.h"

#include <utility>

#include "runtime/base/blame.h"

namespace coterie {

absl::Status CancellationToken::Cancel(const absl::Status& cause) {
  const std::scoped_lock lock(mutex_);
  if (!IsCancelled()) {
    cause_ = Clone(cause);
    cancelled_.store(true, std::memory_order_release);
    for (const Callback& callback : callbacks_) callback(cause_);
  }
  return Cause();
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
