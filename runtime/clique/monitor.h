// The background work that checks a client's cliques and frees their resources.
#ifndef COTERIE_RUNTIME_CLIQUE_MONITOR_H_
#define COTERIE_RUNTIME_CLIQUE_MONITOR_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/base/deadline.h"
#include "runtime/base/periodic_task.h"
#include "runtime/base/subscription.h"
#include "runtime/clique/clique.h"

namespace coterie {

// Owns a client's cliques, and runs two periodic tasks for each. Their periods
// follow the clique's Activity. Thread-safe.
//
// - The health check finds the failures that a kernel, NCCL or another process
//   has reported, and so ends the waits in this process. It also releases the
//   GPU streams that failed kernels hold.
// - The sweep frees resources, and the clique itself once it is out of use.
//
// All the process's health checks share one thread pool, the health threads,
// and the sweeps share another. One thread cannot do both jobs: freeing can
// wait for a kernel that only a health check would end.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  // Takes ownership of `clique`, and returns a handle to it. When the last copy
  // of the handle is gone, an idle clique is destroyed at once, and a busy
  // clique when its work has ended. So dropping the handle neither waits for
  // that work nor cuts it short.
  absl::StatusOr<std::shared_ptr<Clique>> Adopt(std::unique_ptr<Clique> clique);

  // Runs `callback` periodically, on a sweep thread, while there is a clique
  // that has failed. Ending the subscription waits for a running callback.
  // There can be only one callback at a time.
  Subscription WhileAnyHasFailed(std::function<void()> callback);

 private:
  // `mutex_` guards the fields.
  struct Entry {
    std::unique_ptr<Clique> clique;  // Null before Adopt and after Remove.
    std::shared_ptr<PeriodicTask> health_check;
    std::shared_ptr<PeriodicTask> sweep;
    bool is_released = false;  // Whether all handles are gone.
    int num_users = 0;         // The threads that are inside UseUnlocked.
  };
  using Lock = std::unique_lock<std::mutex>;

  // The jobs of the two tasks.
  Duration CheckHealth(Entry& entry);
  Duration Sweep(Entry& entry);
  void RunFailedCallback();
  void Release(Entry& entry);

  // These require `mutex_`. Those that take the lock may unlock it for a while.
  void UseUnlocked(Lock& lock, Entry& entry,
                   absl::FunctionRef<void(Clique&)> job);
  void AwaitUsers(Lock& lock, const Entry& entry);
  static Activity::Level LevelOf(const Entry& entry);

  // Ends the entry's tasks, unlocks, and destroys its clique, which no thread
  // may be using.
  static void Remove(Lock& lock, Entry& entry);

  std::mutex mutex_;
  std::condition_variable use_ended_;

  std::mutex callback_mutex_;
  std::function<void()> failed_callback_;
  Clock::time_point next_callback_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_MONITOR_H_
