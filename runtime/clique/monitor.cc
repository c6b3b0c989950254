// Implements the Monitor's two loops.
#include "runtime/clique/monitor.h"

#include <chrono>
#include <utility>

#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<Clique>> Monitor::Adopt(
    std::unique_ptr<Clique> clique) {
  Lock lock(mutex_);
  COTERIE_RETURN_IF_ERROR(
      StartLoop("coterie-monitor", is_checking_, &Monitor::CheckAll));
  COTERIE_RETURN_IF_ERROR(
      StartLoop("coterie-free", is_sweeping_, &Monitor::SweepAll));
  const auto entry = entries_.insert(entries_.end(), {std::move(clique)});
  lock.unlock();
  return std::shared_ptr<Clique>(
      entry->clique.get(),
      [self = shared_from_this(), entry](Clique*) { self->Release(entry); });
}

Subscription Monitor::AfterEachSweep(std::function<void()> callback) {
  const std::scoped_lock lock(sweep_callback_mutex_);
  sweep_callback_ = std::move(callback);
  return Subscription([self = shared_from_this()] {
    const std::scoped_lock end_lock(self->sweep_callback_mutex_);
    self->sweep_callback_ = nullptr;
  });
}

absl::Status Monitor::StartLoop(const char* name, bool& is_running,
                                void (Monitor::*round)(Lock&)) {
  if (is_running) return absl::OkStatus();
  COTERIE_RETURN_IF_ERROR(
      StartThread(name, [this, self = shared_from_this(), &is_running, round] {
        constexpr auto kPeriod = std::chrono::milliseconds(10);
        const auto is_empty = [&] { return entries_.empty(); };
        Lock lock(mutex_);
        while (!emptied_.wait_for(lock, kPeriod, is_empty))
          (this->*round)(lock);
        is_running = false;
      }));
  is_running = true;
  return absl::OkStatus();
}

void Monitor::CheckAll(Lock& lock) {
  for (Entry& entry : entries_) {
    UseUnlocked(lock, entry, [](Clique& clique) {
      if (!clique.CheckHealth().ok()) clique.ReleaseFailedWork();
    });
  }
}

void Monitor::SweepAll(Lock& lock) {
  Entries finished;
  for (auto next = entries_.begin(); next != entries_.end();) {
    bool is_finished = next->is_released;
    UseUnlocked(lock, *next, [&](Clique& clique) {
      is_finished = is_finished && clique.IsIdle();
      // Events may outlive the clique, so poll for a failure one last time.
      if (is_finished) clique.CheckHealth().IgnoreError();
      clique.Sweep();
    });
    if (is_finished) AwaitUsers(lock, *next);
    const auto entry = next++;
    if (is_finished) finished.splice(finished.end(), entries_, entry);
  }
  lock.unlock();
  finished.clear();
  if (const std::scoped_lock callback_lock(sweep_callback_mutex_);
      sweep_callback_)
    sweep_callback_();
  lock.lock();
}

// Runs `job` without the lock, because it may log or be slow. `num_users` keeps
// the entry in the list meanwhile.
void Monitor::UseUnlocked(Lock& lock, Entry& entry,
                          absl::FunctionRef<void(Clique&)> job) {
  ++entry.num_users;
  lock.unlock();
  job(*entry.clique);
  lock.lock();
  --entry.num_users;
  use_ended_.notify_all();
}

void Monitor::AwaitUsers(Lock& lock, const Entry& entry) {
  use_ended_.wait(lock, [&] { return entry.num_users == 0; });
}

void Monitor::Release(Entries::iterator entry) {
  entry->clique->AbandonReceives();
  const bool is_idle = entry->clique->IsIdle();
  // Events may outlive the clique, so poll for a failure one last time.
  entry->clique->CheckHealth().IgnoreError();
  // Declared before the lock, so that the clique is destroyed outside it.
  Entries finished;
  Lock lock(mutex_);
  // A monitor thread may be inside the client's log callback, which the caller
  // is free to destroy once this returns.
  AwaitUsers(lock, *entry);
  entry->is_released = true;
  if (is_idle) finished.splice(finished.end(), entries_, entry);
  if (entries_.empty()) emptied_.notify_all();
}

}  // namespace coterie
