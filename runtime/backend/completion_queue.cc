// Implements CompletionQueue. One thread runs a callback, and while others are
// waiting a second thread stands by to overtake it.
#include "runtime/backend/completion_queue.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "runtime/base/deadline.h"
#include "runtime/base/posix.h"

namespace coterie {
namespace {

// What a standby thread can see of the callback that is running.
struct RunningCallback {
  static constexpr Duration kOvertakeAfter = std::chrono::seconds(1);

  bool IsStuck() const {
    return num_plugin_calls == 0 &&
           Clock::now() - last_seen.load() >= kOvertakeAfter;
  }

  std::atomic<int> num_plugin_calls = 0;
  std::atomic<Clock::time_point> last_seen = Clock::now();
};

thread_local RunningCallback* this_threads_callback = nullptr;

}  // namespace

struct CompletionQueue::State : std::enable_shared_from_this<State> {
  // Makes sure that some thread is free to look at `waiting`.
  void KeepThreadFree() {
    if (num_free > 0) return changed.notify_one();
    const auto work = [self = shared_from_this()] { self->Work(); };
    if (StartThread("coterie-done", work).ok()) ++num_free;
  }

  void Work() {
    std::unique_lock lock(mutex);
    while (true) {
      if (waiting.empty()) {
        if (!changed.wait_for(lock, kIdleThreadLifetime,
                              [&] { return !waiting.empty(); }))
          break;
      } else if (running != nullptr && !running->IsStuck()) {
        changed.wait_for(lock, RunningCallback::kOvertakeAfter / 10);
      } else {
        --num_free;
        RunNext(lock);
        ++num_free;
      }
    }
    --num_free;
  }

  void RunNext(std::unique_lock<std::mutex>& lock) {
    std::function<void()> callback = std::move(waiting.front());
    waiting.pop_front();
    RunningCallback own;
    running = &own;
    if (!waiting.empty()) KeepThreadFree();
    lock.unlock();
    RunningCallback* const outer = std::exchange(this_threads_callback, &own);
    ++num_running_;
    std::exchange(callback, nullptr)();
    --num_running_;
    this_threads_callback = outer;
    lock.lock();
    if (running == &own) running = nullptr;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> waiting;
  // The callback that started last, until it returns.
  const RunningCallback* running = nullptr;
  int num_free = 0;  // The threads that are in no callback.
};

CompletionQueue::CompletionQueue() : state_(std::make_shared<State>()) {}

void CompletionQueue::Post(std::function<void()> callback) const {
  // The callback may destroy this queue before Post returns.
  const std::shared_ptr<State> state = state_;
  std::unique_lock lock(state->mutex);
  state->waiting.push_back(std::move(callback));
  state->KeepThreadFree();
  while (state->num_free == 0 && state->running == nullptr &&
         !state->waiting.empty())
    state->RunNext(lock);
}

bool CompletionQueue::CountCall(int change) {
  RunningCallback* const callback = this_threads_callback;
  if (callback == nullptr) return false;
  callback->last_seen = Clock::now();
  callback->num_plugin_calls += change;
  return true;
}

}  // namespace coterie
