// Numbers a rank's launches, and remembers the timeout of each.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LAUNCH_TIMEOUTS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LAUNCH_TIMEOUTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/base/deadline.h"

namespace coterie::nccl {

// A launch keeps the timeout that it was made with, but the watchdog sees only
// the launch's number, and in a graph may see it at any later time. So this
// class records where the timeout has changed. One thread at a time may use it.
class LaunchTimeouts {
 public:
  // Numbers run from 1 to kLastLaunch, and then start again.
  static constexpr uint32_t kLastLaunch = INT32_MAX;

  explicit LaunchTimeouts(Duration timeout) : spans_{{0, timeout}} {}

  // Returns the number of a new launch. It may allocate, but only if the
  // timeout has changed.
  uint32_t Add(Duration timeout, bool is_captured) {
    if (timeout != spans_.back().timeout) {
      if (spans_.size() > kRecentSpans) ForgetOldestEagerSpan();
      spans_.push_back({num_launches_, timeout});
    }
    if (is_captured) spans_.back().has_graph = true;
    return static_cast<uint32_t>(num_launches_++ % kLastLaunch) + 1;
  }

  // Returns the timeout of the latest launch that Add has given `number`.
  Duration Find(uint32_t number) const {
    const uint64_t age = (num_launches_ + kLastLaunch - number) % kLastLaunch;
    const auto next =
        std::ranges::upper_bound(spans_.begin() + 1, spans_.end(),
                                 num_launches_ - 1 - age, {}, &Span::first);
    return next[-1].timeout;
  }

 private:
  // Consecutive launches that have the same timeout.
  struct Span {
    uint64_t first;  // How many launches came before the span.
    Duration timeout;
    bool has_graph = false;
  };

  // CUDA queues about a thousand kernels and then blocks the host, so the eager
  // launches of older spans have ended.
  static constexpr size_t kRecentSpans = 1024;

  void ForgetOldestEagerSpan() {
    const auto recent = spans_.end() - kRecentSpans;
    const auto oldest =
        std::ranges::find(spans_.begin(), recent, false, &Span::has_graph);
    if (oldest != recent) spans_.erase(oldest);
  }

  uint64_t num_launches_ = 0;
  std::vector<Span> spans_;  // Oldest first, and never empty.
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LAUNCH_TIMEOUTS_H_
