// The clock, deadlines and backoff that the runtime's waits use.
#ifndef COTERIE_RUNTIME_BASE_DEADLINE_H_
#define COTERIE_RUNTIME_BASE_DEADLINE_H_

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "runtime/base/cpu_quota.h"

namespace coterie {

// The clock is monotonic, so that setting the wall clock ends no wait.
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

// A timeout that is longer than any process lives, yet does not overflow when
// added to a time.
inline constexpr Duration kForever = std::chrono::hours(24 * 365 * 100);

inline std::string ToString(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

class Deadline {
 public:
  explicit Deadline(Duration timeout)
      : timeout_(timeout), time_(Clock::now() + timeout) {}

  Duration timeout() const { return timeout_; }
  Clock::time_point time() const { return time_; }
  bool HasPassed() const { return Clock::now() >= time_; }

  // Returns the time left, clamped between zero and `limit`.
  Duration RemainingUpTo(Duration limit) const {
    return std::clamp<Duration>(time_ - Clock::now(), Duration::zero(), limit);
  }

 private:
  Duration timeout_;
  Clock::time_point time_;
};

// Paces a loop that polls something which cannot wake it. Pause yields at
// first, and later sleeps for a fraction of the time waited so far. Short waits
// thus end promptly, and long waits cost little CPU time. Where SpinPolicy
// forbids spinning, it sleeps from the start.
class Backoff {
 public:
  Backoff() = default;
  explicit Backoff(Duration longest_pause) : longest_pause_(longest_pause) {}

  void Pause() const {
    using std::chrono_literals::operator""us;
    const Duration waited = Clock::now() - start_;
    if (waited < 200us && SpinPolicy::may_spin()) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(
          std::clamp<Duration>(waited / 8, 25us, longest_pause_));
    }
  }

 private:
  Clock::time_point start_ = Clock::now();
  Duration longest_pause_ = std::chrono::milliseconds(5);
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_DEADLINE_H_
