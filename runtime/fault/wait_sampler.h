// Copies what a rank's kernels say about their waits into its WaitState.
#ifndef COTERIE_RUNTIME_FAULT_WAIT_SAMPLER_H_
#define COTERIE_RUNTIME_FAULT_WAIT_SAMPLER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/types/span.h"
#include "runtime/base/deadline.h"
#include "runtime/fault/rank_state.h"

namespace coterie {

// Shows in a rank's WaitState which ranks its kernels are waiting for. A kernel
// that has waited for some milliseconds keeps writing a mask of the absent
// ranks into host memory. It does not say when its wait has ended, because that
// would slow every call. So a rank counts as awaited until a second, or half
// the timeout if that is shorter, after it was last in a mask, or until the
// mask in WaitState is cleared. Thread-safe.
class WaitSampler {
 public:
  WaitSampler(std::shared_ptr<const CliqueView> clique, int rank)
      : clique_(std::move(clique)), waits_(clique_->node_state->waits(rank)) {}

  // Reads and clears the words that kernels write their masks into. Never
  // waits, and allocates nothing.
  void Sample(absl::Span<uint32_t> masks) {
    uint32_t named = 0;
    for (uint32_t& mask : masks) {
      const std::atomic_ref word(mask);
      if (word.load(std::memory_order_relaxed) != 0)
        named |= word.exchange(0, std::memory_order_relaxed);
    }
    if (named == 0 && waits_.awaited() == 0) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) return;
    if (waits_.awaited() == 0) expiries_.fill({});
    const Clock::time_point now = Clock::now();
    const Duration lifetime =
        std::min<Duration>(clique_->timeout.get() / 2, std::chrono::seconds(1));
    uint64_t awaited = 0;
    for (size_t rank = 0; rank < expiries_.size(); ++rank) {
      if ((named >> rank & 1) != 0) expiries_[rank] = now + lifetime;
      if (expiries_[rank] > now) awaited |= uint64_t{1} << rank;
    }
    waits_.set_awaited(awaited);
  }

 private:
  const std::shared_ptr<const CliqueView> clique_;
  WaitState& waits_;
  std::mutex mutex_;
  std::array<Clock::time_point, 32> expiries_ = {};  // By rank.
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_WAIT_SAMPLER_H_
