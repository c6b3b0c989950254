// Runs a function on a thread of its own, and hands back its result.
#ifndef COTERIE_RUNTIME_BASE_THREAD_TASK_H_
#define COTERIE_RUNTIME_BASE_THREAD_TASK_H_

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {

// Works like std::async, but on a thread from StartThread, which blocks signals
// and has a large stack. The destructor waits for the function, so the function
// may refer to its caller's variables. Only one thread may use the object.
template <typename Result>
class ThreadTask {
 public:
  static absl::StatusOr<ThreadTask> Start(const char* name,
                                          std::function<Result()> body) {
    const auto task =
        std::make_shared<std::packaged_task<Result()>>(std::move(body));
    std::future<Result> result = task->get_future();
    COTERIE_RETURN_IF_ERROR(StartThread(name, [task] { (*task)(); }));
    return ThreadTask(std::move(result));
  }

  ThreadTask(ThreadTask&&) noexcept = default;
  ThreadTask& operator=(ThreadTask&&) = delete;
  ~ThreadTask() {
    if (result_.valid()) result_.wait();
  }

  // Returns whether the function has returned within `timeout`.
  bool Await(std::chrono::milliseconds timeout) const {
    return result_.wait_for(timeout) == std::future_status::ready;
  }
  // Waits for the function, and returns its result. No call may follow.
  Result TakeResult() { return result_.get(); }

 private:
  explicit ThreadTask(std::future<Result> result)
      : result_(std::move(result)) {}

  std::future<Result> result_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_THREAD_TASK_H_
