// Polls the jobs' descriptors, and runs the jobs.
#include "runtime/backends/cpu/net/network_thread.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::net {
namespace {

class NetworkThread {
 public:
  absl::StatusOr<Subscription> Add(NetworkJob job) {
    const auto added = std::make_shared<Entry>(Entry{std::move(job)});
    const std::scoped_lock lock(mutex_);
    if (wakeup_ < 0) wakeup_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup_ < 0) return ErrnoError("cannot create an eventfd");
    if (!is_running_) {
      COTERIE_RETURN_IF_ERROR(
          StartThread("coterie-network", [this] { Run(); }));
      is_running_ = true;
    }
    entries_.push_back(added);
    Wake();
    return Subscription([this, added] {
      const std::scoped_lock erase_lock(mutex_);
      std::erase(entries_, added);
      Wake();
    });
  }

  void Wake() const { eventfd_write(wakeup_, 1); }

 private:
  struct Entry {
    NetworkJob job;
    bool is_readable = false;
  };

  // Returns false if there are none, and the thread must end.
  bool CopyEntries(std::vector<std::shared_ptr<Entry>>& copy) {
    // Ended jobs are destroyed here, outside the lock.
    copy.clear();
    const std::scoped_lock lock(mutex_);
    copy = entries_;
    is_running_ = !copy.empty();
    return is_running_;
  }

  void Run() {
    std::vector<pollfd> descriptors;
    for (std::vector<std::shared_ptr<Entry>> entries; CopyEntries(entries);) {
      descriptors.clear();
      Duration timeout = NextRun().timeout;
      for (const auto& entry : entries) {
        const NextRun next = entry->job(entry->is_readable);
        descriptors.push_back({next.descriptor, POLLIN});
        timeout = std::min(timeout, next.timeout);
      }
      descriptors.push_back({wakeup_, POLLIN});
      poll(descriptors.data(), descriptors.size(),
           std::chrono::ceil<std::chrono::milliseconds>(timeout).count());
      for (size_t i = 0; i < entries.size(); ++i)
        entries[i]->is_readable = descriptors[i].revents != 0;
      if (eventfd_t ignored = 0; descriptors.back().revents != 0)
        eventfd_read(wakeup_, &ignored);
    }
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
  bool is_running_ = false;
  std::atomic<int> wakeup_ = -1;  // An eventfd, which is never closed.
};

}  // namespace

absl::StatusOr<Subscription> RunOnNetworkThread(NetworkJob job) {
  return PerProcess<NetworkThread>().Add(std::move(job));
}

void WakeNetworkThread() { PerProcess<NetworkThread>().Wake(); }

}  // namespace coterie::cpu::net
