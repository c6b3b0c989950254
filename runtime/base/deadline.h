#ifndef COTERIE_RUNTIME_BASE_DEADLINE_H_
#define COTERIE_RUNTIME_BASE_DEADLINE_H_

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "absl/time/time.h"

namespace coterie {

// Monotonic, so that setting the wall clock ends no wait.
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

// Longer than any process lives, yet safe to add to a time.
inline constexpr Duration kForever = std::chrono::hours(24 * 365 * 100);

inline std::string ToString(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

class Deadline {
 public:
  explicit Deadline(Duration timeout) : time_(Clock::now() + timeout) {}

  Clock::time_point time() const { return time_; }
  bool HasPassed() const { return Clock::now() >= time_; }

  // The time left, but no more than `limit`.
  Duration RemainingUpTo(Duration limit) const {
    return std::clamp<Duration>(time_ - Clock::now(), Duration::zero(), limit);
  }

 private:
  Clock::time_point time_;
};

// Paces a loop that polls something which cannot wake it. It yields at first,
// then sleeps for a fraction of the time waited so far, so that short waits end
// promptly and long ones cost little.
class Backoff {
 public:
  void Pause() const {
    using std::chrono_literals::operator""us;
    const Duration waited = Clock::now() - start_;
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Duration>(waited / 8, 5000us));
    }
  }

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_DEADLINE_H_
