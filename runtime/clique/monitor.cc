// Implements the Monitor's health checks and sweeps.
#include "runtime/clique/monitor.h"

#include <chrono>
#include <utility>

#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

struct MonitorPeriods {
  Duration health_check;
  Duration sweep;
};

MonitorPeriods PeriodsAt(Activity::Level level) {
  using std::chrono_literals::operator""ms;
  if (level == Activity::Level::kBusy) return {10ms, 10ms};
  if (level == Activity::Level::kStandby) return {50ms, 250ms};
  // Only an error of NCCL's own can turn up in an idle clique. The liveness
  // thread and FailurePropagator bring it the failures of other ranks.
  return {1000ms, 1000ms};
}

}  // namespace

absl::StatusOr<std::shared_ptr<Clique>> Monitor::Adopt(
    std::unique_ptr<Clique> clique) {
  const auto self = shared_from_this();
  const auto entry = std::make_shared<Entry>();
  const MonitorPeriods periods = PeriodsAt(Activity::Level::kBusy);
  COTERIE_ASSIGN_OR_RETURN(
      const auto health_check,
      PeriodicTask::Start("coterie-monitor", periods.health_check,
                          [self, entry] { return self->CheckHealth(*entry); }));
  const auto started =
      PeriodicTask::Start("coterie-free", periods.sweep,
                          [self, entry] { return self->Sweep(*entry); });
  if (!started.ok()) {
    health_check->Stop();
    return started.status();
  }
  clique->activity().set_wake([health_check, sweep = *started] {
    health_check->RunSoon();
    sweep->RunSoon();
  });
  Clique* const adopted = clique.get();
  {
    const std::scoped_lock lock(mutex_);
    *entry = {std::move(clique), health_check, *started};
  }
  return std::shared_ptr<Clique>(
      adopted, [self, entry](Clique*) { self->Release(*entry); });
}

Subscription Monitor::WhileAnyHasFailed(std::function<void()> callback) {
  const std::scoped_lock lock(callback_mutex_);
  failed_callback_ = std::move(callback);
  return Subscription([self = shared_from_this()] {
    const std::scoped_lock end_lock(self->callback_mutex_);
    self->failed_callback_ = nullptr;
  });
}

// Both jobs read the level before their work. So the run that begins a long
// period comes after the end of the clique's last launch.
Duration Monitor::CheckHealth(Entry& entry) {
  Lock lock(mutex_);
  const Duration period = PeriodsAt(LevelOf(entry)).health_check;
  UseUnlocked(lock, entry, [](Clique& clique) {
    if (!clique.CheckHealth().ok()) clique.ReleaseFailedWork();
  });
  return period;
}

Duration Monitor::Sweep(Entry& entry) {
  Lock lock(mutex_);
  const Duration period = PeriodsAt(LevelOf(entry)).sweep;
  const bool is_released = entry.is_released;
  bool is_finished = false;
  bool has_failed = false;
  UseUnlocked(lock, entry, [&](Clique& clique) {
    is_finished = is_released && clique.IsIdle();
    // Events may outlive the clique, so poll for a failure one last time.
    if (is_finished) clique.CheckHealth().IgnoreError();
    clique.Sweep();
    clique.ReviewActivity();
    has_failed = clique.faults().token()->IsCancelled();
  });
  if (is_finished) {
    AwaitUsers(lock, entry);
    Remove(lock, entry);
  } else {
    lock.unlock();
  }
  if (has_failed) RunFailedCallback();
  return period;
}

// The callback serves all the client's cliques, so it runs once in a tick even
// if many of them have failed.
void Monitor::RunFailedCallback() {
  const Lock lock(callback_mutex_, std::try_to_lock);
  if (!lock.owns_lock() || !failed_callback_ || Clock::now() < next_callback_)
    return;
  failed_callback_();
  next_callback_ = Clock::now() + PeriodicTask::kTick / 2;
}

void Monitor::Release(Entry& entry) {
  entry.clique->AbandonReceives();
  const bool is_idle = entry.clique->IsIdle();
  // Events may outlive the clique, so poll for a failure one last time.
  entry.clique->CheckHealth().IgnoreError();
  Lock lock(mutex_);
  // A monitor thread may be inside the client's log callback, which the caller
  // is free to destroy once this returns.
  AwaitUsers(lock, entry);
  if (is_idle) return Remove(lock, entry);
  entry.is_released = true;
  entry.clique->activity().NoteUse();
}

// Runs `job` without the lock, because it may log or be slow. `num_users` keeps
// the clique alive meanwhile.
void Monitor::UseUnlocked(Lock& lock, Entry& entry,
                          absl::FunctionRef<void(Clique&)> job) {
  if (entry.clique == nullptr) return;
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

Activity::Level Monitor::LevelOf(const Entry& entry) {
  return entry.clique == nullptr || entry.is_released
             ? Activity::Level::kBusy
             : entry.clique->activity().level();
}

void Monitor::Remove(Lock& lock, Entry& entry) {
  const Entry removed = std::exchange(entry, {});
  lock.unlock();
  removed.health_check->Stop();
  removed.sweep->Stop();
}

}  // namespace coterie
