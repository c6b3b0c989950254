// The timer thread and the thread pools behind PeriodicTask.
#include "runtime/base/periodic_task.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string_view>

#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {

struct PeriodicTask::Pool {
  const char* name = nullptr;
  List queue;
  std::condition_variable changed;
  size_t num_tasks = 0;
  size_t num_threads = 0;
  size_t num_free = 0;  // The threads that are in no job.
};

// A task moves between lists by splicing, so a run allocates nothing.
class PeriodicTask::Scheduler {
 public:
  absl::StatusOr<std::shared_ptr<PeriodicTask>> Add(const char* pool_name,
                                                    Duration period, Job& job) {
    const std::scoped_lock lock(mutex_);
    if (!has_timer_) {
      COTERIE_RETURN_IF_ERROR(
          StartThread("coterie-timer", [this] { RunTimer(); }));
      has_timer_ = true;
    }
    Pool& pool = pools_[pool_name];
    pool.name = pool_name;
    if (pool.num_threads == 0) COTERIE_RETURN_IF_ERROR(AddThread(pool));
    std::shared_ptr<PeriodicTask> task(
        new PeriodicTask(*this, pool, std::move(job)));
    task->position_ = sleeping_.insert(sleeping_.end(), task);
    SetDueTime(*task, period);
    ++pool.num_tasks;
    ++num_tasks_;
    return task;
  }

  void RunSoon(PeriodicTask& task) {
    task.is_requested_ = true;
    has_requests_ = true;
  }

  void RunNow(PeriodicTask& task) {
    const std::scoped_lock lock(mutex_);
    task.is_requested_ = true;
    if (task.state_ != State::kSleeping) return;
    Enqueue(task, sleeping_, Clock::now());
    task.pool_.changed.notify_one();
  }

  void Stop(PeriodicTask& task) {
    // Declared before the lock, so that they are destroyed outside it.
    List removed;
    Job job;
    const std::scoped_lock lock(mutex_);
    const State state = std::exchange(task.state_, State::kStopped);
    if (state == State::kStopped) return;
    if (--task.pool_.num_tasks == 0) task.pool_.changed.notify_all();
    if (--num_tasks_ == 0) emptied_.notify_one();
    if (state == State::kRunning) return;
    job.swap(task.job_);
    removed.splice(removed.end(),
                   state == State::kQueued ? task.pool_.queue : sleeping_,
                   task.position_);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // The timer notices a wait of this length at its second tick.
  static constexpr Duration kLongestQueueTime = kTick * 3 / 2;

  Clock::time_point NextMultipleOf(Duration period) const {
    return origin_ + ((Clock::now() - origin_) / period + 1) * period;
  }

  void SetDueTime(PeriodicTask& task, Duration period) {
    task.due_ = NextMultipleOf(period);
    first_due_ = std::min(first_due_, task.due_);
  }

  static void Enqueue(PeriodicTask& task, List& from, Clock::time_point now) {
    task.state_ = State::kQueued;
    task.due_ = now;
    task.pool_.queue.splice(task.pool_.queue.end(), from, task.position_);
  }

  absl::Status AddThread(Pool& pool) {
    COTERIE_RETURN_IF_ERROR(
        StartThread(pool.name, [this, &pool] { RunWorker(pool); }));
    ++pool.num_threads;
    ++pool.num_free;
    return absl::OkStatus();
  }

  void RunTimer() {
    Lock lock(mutex_);
    while (!emptied_.wait_until(lock, NextMultipleOf(kTick),
                                [&] { return num_tasks_ == 0; })) {
      const Clock::time_point now = Clock::now();
      if (has_requests_.exchange(false) || first_due_ <= now)
        EnqueueDueTasks(now);
      for (auto& [name, pool] : pools_) ProvideThreads(pool, now);
    }
    has_timer_ = false;
  }

  void EnqueueDueTasks(Clock::time_point now) {
    first_due_ = Clock::time_point::max();
    for (auto next = sleeping_.begin(); next != sleeping_.end();) {
      PeriodicTask& task = **next++;
      if (task.due_ <= now || task.is_requested_) {
        Enqueue(task, sleeping_, now);
      } else {
        first_due_ = std::min(first_due_, task.due_);
      }
    }
  }

  void ProvideThreads(Pool& pool, Clock::time_point now) {
    if (pool.queue.empty()) return;
    if (pool.num_free > 0) return pool.changed.notify_one();
    if (now - pool.queue.front()->due_ < kLongestQueueTime) return;
    // If the process has no room for a thread, the next tick tries again.
    for (size_t count = std::min(pool.num_threads, pool.queue.size());
         count > 0; --count)
      AddThread(pool).IgnoreError();
  }

  void RunWorker(Pool& pool) {
    Lock lock(mutex_);
    while (!pool.queue.empty() || (pool.num_tasks > 0 && pool.num_free == 1)) {
      if (pool.queue.empty()) {
        pool.changed.wait(lock);
      } else {
        --pool.num_free;
        RunFirst(pool, lock);
        ++pool.num_free;
      }
    }
    --pool.num_free;
    --pool.num_threads;
  }

  void RunFirst(Pool& pool, Lock& lock) {
    List running;
    running.splice(running.end(), pool.queue, pool.queue.begin());
    PeriodicTask& task = *running.front();
    task.state_ = State::kRunning;
    // An exchange, so that the job sees what came before a call of RunSoon.
    task.is_requested_.exchange(false);
    lock.unlock();
    const Duration period = task.job_();
    lock.lock();
    if (task.state_ == State::kStopped) {
      lock.unlock();
      task.job_ = nullptr;
      running.clear();
      lock.lock();
    } else if (task.is_requested_) {
      Enqueue(task, running, Clock::now());
    } else {
      task.state_ = State::kSleeping;
      SetDueTime(task, period);
      sleeping_.splice(sleeping_.end(), running);
    }
  }

  // Each process has its own origin, so that a job's processes do not all poll
  // their store at the same moment.
  const Clock::time_point origin_ = Clock::now();
  std::atomic<bool> has_requests_ = false;  // Whether RunSoon has been called.

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<std::string_view, Pool> pools_;
  List sleeping_;
  // No sleeping task is due earlier.
  Clock::time_point first_due_ = Clock::time_point::max();
  size_t num_tasks_ = 0;
  bool has_timer_ = false;
};

absl::StatusOr<std::shared_ptr<PeriodicTask>> PeriodicTask::Start(
    const char* pool_name, Duration period, Job job) {
  return PerProcess<Scheduler>().Add(pool_name, period, job);
}

void PeriodicTask::RunSoon() { scheduler_.RunSoon(*this); }

void PeriodicTask::RunNow() { scheduler_.RunNow(*this); }

void PeriodicTask::Stop() { scheduler_.Stop(*this); }

}  // namespace coterie
