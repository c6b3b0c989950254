// The threads for CPU collectives that must not block XLA's own threads.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_XLA_DEVICE_THREADS_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_XLA_DEVICE_THREADS_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace coterie::python {

// A thread for each device and communication id, which runs its jobs in order.
// Calls with different ids have no common order, so they cannot share a thread.
// The threads last as long as the process, so this object must never be
// destroyed. Thread-safe.
class DeviceThreads {
 public:
  void Post(int32_t ordinal, int64_t communication_id,
            std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    Queue& queue = queues_[{ordinal, communication_id}];
    if (!queue.thread.joinable())
      queue.thread = std::thread([this, &queue] { Serve(queue); });
    queue.jobs.push_back(std::move(job));
    queue.has_job.notify_one();
  }

 private:
  struct Queue {
    std::thread thread;
    std::condition_variable has_job;
    std::deque<std::function<void()>> jobs;
  };

  [[noreturn]] void Serve(Queue& queue) {
    while (true) {
      std::unique_lock lock(mutex_);
      queue.has_job.wait(lock, [&] { return !queue.jobs.empty(); });
      const std::function<void()> job = std::move(queue.jobs.front());
      queue.jobs.pop_front();
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::map<std::pair<int32_t, int64_t>, Queue> queues_;
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_XLA_DEVICE_THREADS_H_
