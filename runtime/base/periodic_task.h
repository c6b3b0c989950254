// Runs the periodic work of all the process's cliques on a few shared threads.
#ifndef COTERIE_RUNTIME_BASE_PERIODIC_TASK_H_
#define COTERIE_RUNTIME_BASE_PERIODIC_TASK_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/base/deadline.h"

namespace coterie {

// A job that runs again and again on a thread pool, one run at a time.
// Thread-safe.
//
// One timer thread hands the jobs that are due to their pools. A pool has one
// thread while its jobs are quick. A job may block, as in a client's callback:
// once other jobs have waited for 20 ms, the pool doubles its threads at each
// tick until none waits. All the threads end when there are no tasks.
class PeriodicTask {
 public:
  // The timer's resolution.
  static constexpr Duration kTick = std::chrono::milliseconds(10);

  // Returns the period, which must be a positive multiple of kTick. The job
  // runs next at a multiple of that period, so that jobs with equal periods
  // share one wake-up. It must not throw.
  using Job = std::function<Duration()>;

  // Starts to run `job`, for the first time within `period`. `pool_name` must
  // be a literal, and names the pool's threads too. The task runs until Stop is
  // called, even if the result is dropped.
  static absl::StatusOr<std::shared_ptr<PeriodicTask>> Start(
      const char* pool_name, Duration period, Job job);

  // These two make a run begin that comes after the call. RunSoon waits for the
  // next tick, but takes no lock and makes no system call.
  void RunSoon();
  void RunNow();

  // Ends the task, and destroys the job. It does not wait for a run that has
  // begun, so the job must own what it uses. The job itself may call it.
  void Stop();

 private:
  class Scheduler;
  struct Pool;
  using List = std::list<std::shared_ptr<PeriodicTask>>;
  enum class State : uint8_t { kSleeping, kQueued, kRunning, kStopped };

  PeriodicTask(Scheduler& scheduler, Pool& pool, Job job)
      : scheduler_(scheduler), pool_(pool), job_(std::move(job)) {}

  Scheduler& scheduler_;
  Pool& pool_;
  std::atomic<bool> is_requested_ = false;

  // The scheduler's mutex guards these. A run uses `job_` without it.
  State state_ = State::kSleeping;
  Clock::time_point due_;
  List::iterator position_;  // In the list that goes with `state_`.
  Job job_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_PERIODIC_TASK_H_
