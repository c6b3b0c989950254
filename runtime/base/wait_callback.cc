// Implements WaitCallback.
#include "runtime/base/wait_callback.h"

#include "runtime/base/posix.h"

namespace coterie {
namespace {

thread_local Clock::time_point next_wait_callback;
thread_local uint64_t num_interrupted_waits = 0;

}  // namespace

bool WaitCallback::Interrupts() const {
  if (function == nullptr || IsBackgroundThread()) return false;
  const Clock::time_point now = Clock::now();
  if (now < next_wait_callback) return false;
  next_wait_callback = now + kPeriod;
  if (!function(user_arg)) return false;
  ++num_interrupted_waits;
  return true;
}

bool WaitCallback::WaitInParts(Duration timeout,
                               absl::FunctionRef<bool(Duration)> wait) const {
  for (; function != nullptr && timeout > kPeriod; timeout -= kPeriod) {
    if (wait(kPeriod)) return true;
    if (Interrupts()) return false;
  }
  wait(timeout);
  return true;
}

uint64_t WaitCallback::num_interrupts() { return num_interrupted_waits; }

}  // namespace coterie
