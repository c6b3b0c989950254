// Implements StorePoller.
#include "runtime/bootstrap/store_poller.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

namespace coterie {
namespace {

constexpr Duration kShortestStorePause = std::chrono::microseconds(100);
// How long Poll may sleep or wait in memory, in a small and in a large group.
constexpr Duration kLocalWaitAmongFew = std::chrono::milliseconds(10);
constexpr Duration kLocalWaitAmongMany = std::chrono::milliseconds(50);

}  // namespace

StorePoller::StorePoller(int num_waiters)
    : shortest_pause_(
          std::max(kShortestStorePause, Store::PauseAmong(num_waiters))),
      period_(Store::RequestPeriod(num_waiters)) {}

Store::Lookup StorePoller::Poll(Store& store, const std::string& key,
                                const Deadline& deadline) {
  const Duration local_wait = deadline.RemainingUpTo(
      std::clamp(shortest_pause_, kLocalWaitAmongFew, kLocalWaitAmongMany));
  const Store::Waiting waiting = store.waiting();
  if (waiting == Store::Waiting::kInMemory) return store.Get(key, local_wait);

  const bool polls = waiting == Store::Waiting::kByPolling;
  if (std::exchange(skips_first_poll_, false) && polls)
    next_request_ = Deadline(NextPause());
  std::this_thread::sleep_for(next_request_.RemainingUpTo(local_wait));
  has_asked_ = next_request_.HasPassed() || deadline.HasPassed();
  if (!has_asked_) return std::nullopt;

  // A blocking get that gives up early must not be repeated early.
  const Deadline end_of_period(period_);
  Store::Lookup found = polls ? store.TryGet(key)
                              : store.Get(key, deadline.RemainingUpTo(period_));
  if (found.ok() && !found->has_value())
    next_request_ = polls ? Deadline(NextPause()) : end_of_period;
  return found;
}

Duration StorePoller::NextPause() const {
  return std::clamp<Duration>((Clock::now() - start_) / 2, shortest_pause_,
                              period_);
}

}  // namespace coterie
