// Implements the pool of threads for the calls of stores.
#include "runtime/bootstrap/store_threads.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"

namespace coterie {
namespace {

// While a thread is in the pool, the pool's mutex guards its functions.
struct StoreThread {
  std::function<void()> work;
  std::function<void()> announce_end;
  std::condition_variable has_work;
};

struct StoreThreadPool {
  std::mutex mutex;
  // The last is taken first, so that threads which are not needed can end.
  std::vector<std::shared_ptr<StoreThread>> idle;
};

void ServeStoreCalls(const std::shared_ptr<StoreThread>& self) {
  StoreThreadPool& pool = PerProcess<StoreThreadPool>();
  while (true) {
    std::exchange(self->work, nullptr)();
    const auto announce_end = std::exchange(self->announce_end, nullptr);
    std::unique_lock lock(pool.mutex);
    pool.idle.push_back(self);
    lock.unlock();
    announce_end();
    lock.lock();
    if (!self->has_work.wait_for(lock, kIdleThreadLifetime,
                                 [&] { return self->work != nullptr; })) {
      std::erase(pool.idle, self);
      return;
    }
  }
}

}  // namespace

absl::Status RunOnStoreThread(std::function<void()> work,
                              std::function<void()> announce_end) {
  StoreThreadPool& pool = PerProcess<StoreThreadPool>();
  std::unique_lock lock(pool.mutex);
  const bool is_new = pool.idle.empty();
  const std::shared_ptr<StoreThread> thread =
      is_new ? std::make_shared<StoreThread>() : pool.idle.back();
  if (!is_new) pool.idle.pop_back();
  thread->work = std::move(work);
  thread->announce_end = std::move(announce_end);
  lock.unlock();
  if (is_new)
    return StartThread("coterie-store", [thread] { ServeStoreCalls(thread); });
  thread->has_work.notify_one();
  return absl::OkStatus();
}

}  // namespace coterie
