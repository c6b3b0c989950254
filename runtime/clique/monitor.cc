#include "runtime/clique/monitor.h"

#include <chrono>
#include <utility>
#include <vector>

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

void Monitor::Release(std::list<Entry>::iterator entry) {
  const bool is_idle = entry->clique->IsIdle();
  // Events may outlive the clique, and must still learn of a failure.
  entry->clique->CheckHealth().IgnoreError();
  // Declared before the lock, so that the clique is destroyed outside it.
  std::list<Entry> finished;
  const std::scoped_lock lock(mutex_);
  entry->is_released = true;
  if (is_idle) finished.splice(finished.end(), entries_, entry);
  if (entries_.empty()) emptied_.notify_one();
}

void Monitor::Watch() {
  constexpr auto kPeriod = std::chrono::milliseconds(10);
  // Outside the lock, where a check may log and a destructor may take its time.
  std::vector<std::shared_ptr<Clique>> watched;

  std::unique_lock lock(mutex_);
  while (!emptied_.wait_for(lock, kPeriod, [&] { return entries_.empty(); })) {
    for (const Entry& entry : entries_) watched.push_back(entry.clique);
    entries_.remove_if([](const Entry& entry) {
      return entry.is_released && entry.clique->IsIdle();
    });
    lock.unlock();
    for (const auto& clique : watched) {
      clique->CheckHealth().IgnoreError();
      clique->Sweep();
    }
    watched.clear();
    lock.lock();
  }
  is_watching_ = false;
}

}  // namespace coterie
