// The threads on which a client's continuations run.
#ifndef COTERIE_RUNTIME_BACKEND_COMPLETION_QUEUE_H_
#define COTERIE_RUNTIME_BACKEND_COMPLETION_QUEUE_H_

#include <atomic>
#include <functional>
#include <memory>

namespace coterie {

// Runs callbacks one at a time, in the order of Post. The order matters because
// a callback may make collective calls. But a callback may also wait for a
// later one, so later callbacks overtake one that has spent a second outside
// the plugin. Its threads start when needed, and end after a second of
// idleness. Posted callbacks still run if the queue is destroyed. Thread-safe.
class CompletionQueue {
 public:
  // Lives for the length of each call of the C table, so that a callback that
  // waits inside the plugin, as for a slow rank, is not overtaken.
  class PluginCall {
   public:
    PluginCall() {
      if (num_running_.load(std::memory_order_relaxed) != 0) [[unlikely]]
        is_counted_ = CountCall(1);
    }
    ~PluginCall() {
      if (is_counted_) [[unlikely]]
        CountCall(-1);
    }
    PluginCall(const PluginCall&) = delete;
    PluginCall& operator=(const PluginCall&) = delete;

   private:
    bool is_counted_ = false;
  };

  CompletionQueue();

  // If the process can start no thread, this runs `callback` at once, so that
  // it is never lost.
  void Post(std::function<void()> callback) const;

 private:
  struct State;

  // Adds `change` to the number of plugin calls that this thread's callback is
  // in. Returns false if this thread is in no callback.
  static bool CountCall(int change);

  // The callbacks that are running in this process. While there are none, a
  // PluginCall need not look at thread-local storage.
  static inline std::atomic<int> num_running_ = 0;

  const std::shared_ptr<State> state_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_COMPLETION_QUEUE_H_
