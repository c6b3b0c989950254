#include "runtime/clique/monitor.h"

#include <chrono>
#include <iterator>
#include <utility>

#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<Clique>> Monitor::Adopt(
    std::unique_ptr<Clique> clique) {
  std::unique_lock lock(mutex_);
  const auto self = shared_from_this();
  if (!is_watching_) {
    COTERIE_RETURN_IF_ERROR(
        StartThread("coterie-monitor", [self] { self->Watch(); }));
    is_watching_ = true;
  }
  const auto entry = entries_.insert(entries_.end(), {std::move(clique)});
  lock.unlock();
  return std::shared_ptr<Clique>(
      entry->clique.get(), [self, entry](Clique*) { self->Release(entry); });
}

std::shared_ptr<void> Monitor::AfterEachRound(std::function<void()> chore) {
  std::shared_ptr<void> subscription(
      this, [self = shared_from_this()](Monitor*) {
        const std::scoped_lock lock(self->chore_mutex_);
        self->chore_ = nullptr;
      });
  const std::scoped_lock lock(chore_mutex_);
  chore_ = std::move(chore);
  return subscription;
}

void Monitor::Release(std::list<Entry>::iterator entry) {
  const bool is_idle = entry->clique->IsIdle();
  // Events may outlive the clique, and must still learn of a failure.
  entry->clique->CheckHealth().IgnoreError();
  // Declared before the lock, so that the clique is destroyed outside it.
  std::list<Entry> finished;
  std::unique_lock lock(mutex_);
  // A check may be inside the log callback, which the caller may free next.
  has_moved_on_.wait(lock, [&] { return being_checked_ != &*entry; });
  entry->is_released = true;
  if (is_idle) finished.splice(finished.end(), entries_, entry);
  if (entries_.empty()) emptied_.notify_one();
}

void Monitor::Watch() {
  constexpr auto kPeriod = std::chrono::milliseconds(10);
  std::unique_lock lock(mutex_);
  while (!emptied_.wait_for(lock, kPeriod, [&] { return entries_.empty(); })) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool is_released = entry->is_released;
      being_checked_ = &*entry;
      // A check may log, and a destructor may take its time.
      lock.unlock();
      const bool is_finished = is_released && entry->clique->IsIdle();
      entry->clique->CheckHealth().IgnoreError();
      entry->clique->Sweep();
      if (is_finished) entry->clique.reset();
      lock.lock();
      being_checked_ = nullptr;
      has_moved_on_.notify_all();
      entry = is_finished ? entries_.erase(entry) : std::next(entry);
    }
    lock.unlock();
    if (const std::scoped_lock chore_lock(chore_mutex_); chore_) chore_();
    lock.lock();
  }
  is_watching_ = false;
}

}  // namespace coterie
