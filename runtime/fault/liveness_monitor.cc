// The process's one thread that holds liveness locks and polls for deaths.
#include "runtime/fault/liveness_monitor.h"

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/base/deadline.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/fault/process_waits.h"

namespace coterie {
namespace {

struct Watch {
  std::shared_ptr<NodeState> node_state;
  std::function<void()> poll;
  bool is_held = false;
  bool has_ended = false;
};

// Finds the watches that have bad news. A process dies in all its cliques at
// once, so this probes only one lock of each other process, until that lock
// shows its holder gone. Only the monitor's thread uses it.
class WatchScanner {
 public:
  // Call this whenever watches have been added or removed.
  void Reset(std::list<Watch>& watches) {
    watches_.clear();
    for (Watch& watch : watches) {
      if (watch.is_held) watches_.emplace_back(watch.node_state.get(), &watch);
    }
    has_chosen_locks_ = false;
  }

  void ForEachWithBadNews(absl::FunctionRef<void(Watch&)> visit) {
    if (!has_chosen_locks_ || !AreHoldersAlive()) ChooseLocks();
    for (const auto& [node_state, watch] : watches_) {
      if (node_state->has_bad_news()) visit(*watch);
    }
  }

 private:
  bool AreHoldersAlive() const {
    for (LivenessLock* lock : locks_) {
      lock->Probe();
      if (lock->presence() != Presence::kAlive) return false;
    }
    return true;
  }

  // It also probes all the locks, which marks the cliques that have lost a
  // member. A chosen lock may turn out to be among those, and then the next
  // scan chooses again.
  void ChooseLocks() {
    locks_.clear();
    std::set<std::string_view> covered;
    for (const auto& [node_state, watch] : watches_) {
      node_state->ForEachOtherProcess([&](const std::string& process,
                                          LivenessLock& lock) {
        if (lock.presence() != Presence::kAlive || covered.contains(process))
          return;
        if (lock.has_been_held()) covered.insert(process);
        locks_.push_back(&lock);
      });
      node_state->ProbeMembers();
    }
    has_chosen_locks_ = true;
  }

  // A copy of the list, in a form that is quick to scan.
  std::vector<std::pair<const NodeState*, Watch*>> watches_;
  std::vector<LivenessLock*> locks_;
  bool has_chosen_locks_ = false;
};

// The monitor's thread runs only while there is at least one watch.
class LivenessMonitor {
 public:
  absl::StatusOr<Subscription> Add(Watch added) {
    [[maybe_unused]] static const int registered =
        std::atexit([] { PerProcess<LivenessMonitor>().AnnounceExit(); });
    std::unique_lock lock(mutex_);
    if (watches_.empty())
      COTERIE_RETURN_IF_ERROR(StartThread("coterie-alive", [this] { Run(); }));
    Watch& watch = watches_.emplace_back(std::move(added));
    Wake();
    lock_taken_.wait(lock, [&] { return watch.is_held; });
    lock.unlock();
    return Subscription([this, &watch] {
      const std::scoped_lock end_lock(mutex_);
      // The process may end before the monitor's thread has released the
      // liveness lock. That must not count as a death.
      watch.node_state->own_liveness_lock().AnnounceExit();
      watch.has_ended = true;
      Wake();
    });
  }

 private:
  static constexpr auto kPeriod = std::chrono::milliseconds(10);
  static constexpr auto kPublicationPeriod = std::chrono::milliseconds(50);

  void Wake() {
    have_watches_changed_ = true;
    woken_.notify_one();
  }

  void AnnounceExit() {
    const std::scoped_lock lock(mutex_);
    for (const Watch& watch : watches_)
      watch.node_state->own_liveness_lock().AnnounceExit();
  }

  void Run() {
    std::unique_lock lock(mutex_);
    WatchScanner scanner;
    Deadline next_publication(kPublicationPeriod);
    for (Deadline next_poll(kPeriod);;) {
      if (woken_.wait_until(lock, next_poll.time(), [&] {
            return std::exchange(have_watches_changed_, false);
          })) {
        UpdateLocks(lock);
        scanner.Reset(watches_);
      }
      if (watches_.empty()) return;
      if (!next_poll.HasPassed()) continue;
      next_poll = Deadline(kPeriod);
      scanner.ForEachWithBadNews([&](const Watch& watch) {
        if (watch.has_ended) return;
        // `watch` stays valid without the lock: only this thread removes one.
        lock.unlock();
        watch.poll();
        lock.lock();
      });
      if (!next_publication.HasPassed()) continue;
      next_publication = Deadline(kPublicationPeriod);
      lock.unlock();
      PublishProcessWaits();
      lock.lock();
    }
  }

  // Releases the liveness locks of ended watches, and takes those of new
  // watches. This thread locks `mutex_` while it holds liveness locks, so it
  // takes them outside `mutex_` to keep a single lock order.
  void UpdateLocks(std::unique_lock<std::mutex>& lock) {
    for (auto watch = watches_.begin(); watch != watches_.end();) {
      if (watch->has_ended) {
        watch->node_state->Leave();
        watch = watches_.erase(watch);
        continue;
      }
      if (!watch->is_held) {
        lock.unlock();
        watch->node_state->own_liveness_lock().Hold();
        lock.lock();
        watch->is_held = true;
        lock_taken_.notify_all();
      }
      ++watch;
    }
  }

  std::mutex mutex_;
  std::condition_variable woken_;
  std::condition_variable lock_taken_;
  std::list<Watch> watches_;
  bool have_watches_changed_ = false;
};

}  // namespace

absl::StatusOr<Subscription> WatchLiveness(
    std::shared_ptr<NodeState> node_state, std::function<void()> poll) {
  return PerProcess<LivenessMonitor>().Add(
      {std::move(node_state), std::move(poll)});
}

}  // namespace coterie
