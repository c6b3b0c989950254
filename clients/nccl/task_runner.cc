// A watchdog thread that starts helpers for a caller whose task has stalled.
#include "clients/nccl/task_runner.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "clients/nccl/threads.h"
#include "clients/nccl/waiting.h"

namespace coterie::drop_in {
namespace {

// One call of RunTasks.
struct TaskRun {
  // Any number of threads may call this at once.
  void RunRemaining() {
    for (size_t index = next++; index < num_tasks; index = next++) {
      try {
        task(index);
      } catch (...) {
        if (!has_failed.test_and_set()) failure = std::current_exception();
      }
    }
  }

  const size_t num_tasks;
  const std::function<void(size_t)>& task;
  std::atomic<size_t> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  // The watchdog's mutex guards these two.
  size_t next_at_last_look = 0;
  std::vector<std::shared_future<void>> helpers;
};

class StallWatchdog {
 public:
  void Add(TaskRun& run) {
    const std::scoped_lock lock(mutex_);
    runs_.push_back(&run);
    try {
      if (num_looks_left_ == 0) StartThread([this] { Watch(); });
    } catch (const std::system_error&) {
      // The tasks must run even with no helpers. A job that had begun and never
      // ran would keep its communicator's abort waiting for ever.
      return;
    }
    num_looks_left_ = kIdleLooks;
  }

  void Remove(TaskRun& run) {
    const std::scoped_lock lock(mutex_);
    std::erase(runs_, &run);
  }

 private:
  static constexpr std::chrono::milliseconds kLookPeriod{2};
  // The thread ends after a second without work.
  static constexpr int kIdleLooks = 500;

  void Watch() {
    while (true) {
      std::this_thread::sleep_for(kLookPeriod);
      const std::scoped_lock lock(mutex_);
      if (runs_.empty() && --num_looks_left_ == 0) return;
      for (TaskRun* run : runs_) HelpIfStalled(*run);
    }
  }

  static void HelpIfStalled(TaskRun& run) {
    const size_t next = run.next;
    if (std::exchange(run.next_at_last_look, next) != next) return;
    try {
      for (size_t i = next; i < run.num_tasks; ++i)
        run.helpers.push_back(StartDetached([&run] { run.RunRemaining(); }));
    } catch (const std::system_error&) {
      return;  // The system has no thread to spare. The next look tries again.
    }
  }

  std::mutex mutex_;
  std::vector<TaskRun*> runs_;
  int num_looks_left_ = 0;  // Zero while there is no thread.
};

}  // namespace

void RunTasks(size_t num_tasks, const std::function<void(size_t)>& task) {
  if (num_tasks == 0) return;
  if (num_tasks == 1) return task(0);
  static auto& watchdog = *new StallWatchdog;
  TaskRun run = {num_tasks, task};
  watchdog.Add(run);
  run.RunRemaining();
  watchdog.Remove(run);
  for (const auto& helper : run.helpers) helper.wait();
  if (run.failure) std::rethrow_exception(run.failure);
}

}  // namespace coterie::drop_in
