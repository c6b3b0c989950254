#ifndef COTERIE_RUNTIME_CLIQUE_RUN_LOCK_H_
#define COTERIE_RUNTIME_CLIQUE_RUN_LOCK_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

#include "runtime/base/deadline.h"

namespace coterie {

// A clique's exclusive lock. Unlike a mutex it belongs to a run, so any thread
// may release it. Thread-safe.
class RunLock {
 public:
  // Gives nothing on success, or the run that still holds it after `patience`.
  std::optional<int64_t> TryAcquire(int64_t run_id, Duration patience) {
    std::unique_lock lock(mutex_);
    if (holder_.has_value() && !released_.wait_for(lock, patience, [&] {
          return !holder_.has_value();
        }))
      return holder_;
    holder_ = run_id;
    return std::nullopt;
  }

  void Release() {
    const std::scoped_lock lock(mutex_);
    holder_.reset();
    released_.notify_all();
  }

  bool is_held() const {
    const std::scoped_lock lock(mutex_);
    return holder_.has_value();
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable released_;
  std::optional<int64_t> holder_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_RUN_LOCK_H_
