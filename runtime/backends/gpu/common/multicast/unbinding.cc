// The process's list of multicast bindings, and the thread that frees them.
#include "runtime/backends/gpu/common/multicast/unbinding.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>

#include "runtime/base/deadline.h"
#include "runtime/base/exit_hook.h"
#include "runtime/base/per_process.h"

namespace coterie::gpu {
namespace {

// The thread runs only while some binding is waiting for other ranks.
class Unbinder {
 public:
  struct Entry {
    Resource binding;
    DepartureBarrier barrier;
    std::function<bool()> is_running;
    bool is_in_use = true;
  };

  Resource Add(Entry added) {
    std::call_once(hook_once_, [this] {
      exit_hook_ = RunAtExit([this] { AwaitRanksAtExit(); });
    });
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_.emplace_back(std::move(added));
    return std::shared_ptr<Entry>(&entry, [this](Entry* used) { End(*used); });
  }

 private:
  static constexpr auto kPeriod = std::chrono::milliseconds(10);
  static constexpr auto kLongestExit = std::chrono::seconds(2);

  void End(Entry& entry) {
    std::unique_lock lock(mutex_);
    entry.is_in_use = false;
    // If no thread can be started, a later call frees the binding.
    if (!Sweep(lock) && !has_thread_)
      has_thread_ = StartThread("coterie-unbind", [this] { Run(); }).ok();
  }

  void Run() {
    std::unique_lock lock(mutex_);
    while (!Sweep(lock)) {
      lock.unlock();
      std::this_thread::sleep_for(kPeriod);
      lock.lock();
    }
    has_thread_ = false;
  }

  // Frees the bindings that all ranks have left. Returns false if it must be
  // called again. Once the process is exiting, the driver may be gone, so it
  // leaves the bindings to the operating system.
  bool Sweep(std::unique_lock<std::mutex>& lock) {
    if (is_exiting_) return true;
    std::list<Entry> finished;
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (entry->is_in_use || entry->is_running()) continue;
      entry->barrier.Depart();
      if (entry->barrier.HaveAllDeparted())
        finished.splice(finished.end(), entries_, entry);
    }
    // Unmapping may wait for the device, so it runs outside the lock.
    ++num_freeing_;
    lock.unlock();
    finished.clear();
    lock.lock();
    --num_freeing_;
    return std::ranges::all_of(entries_, &Entry::is_in_use);
  }

  // The end of the process unbinds, so other ranks' kernels get time to finish.
  void AwaitRanksAtExit() {
    std::unique_lock lock(mutex_);
    if (std::exchange(is_exiting_, true)) return;
    for (Entry& entry : entries_) entry.barrier.Depart();
    const auto may_exit = [&] {
      return num_freeing_ == 0 &&
             std::ranges::all_of(entries_, &DepartureBarrier::HaveAllDeparted,
                                 &Entry::barrier);
    };
    const Deadline deadline(kLongestExit);
    for (const Backoff backoff; !may_exit() && !deadline.HasPassed();) {
      lock.unlock();
      backoff.Pause();
      lock.lock();
    }
  }

  std::once_flag hook_once_;
  Subscription exit_hook_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  int num_freeing_ = 0;
  bool has_thread_ = false;
  bool is_exiting_ = false;
};

}  // namespace

absl::StatusOr<DepartureBarrier> DepartureBarrier::Create(int num_ranks) {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return ErrnoError("pipe2");
  return DepartureBarrier(UniqueFd(ends[0]), UniqueFd(ends[1]), num_ranks);
}

void DepartureBarrier::Depart() {
  if (!writer_.is_valid()) return;
  // If the write fails, closing the pipe still tells the other ranks.
  std::ignore = write(writer_.get(), "x", 1);
  writer_ = UniqueFd();
}

bool DepartureBarrier::HaveAllDeparted() const {
  int num_bytes = 0;
  if (ioctl(reader_.get(), FIONREAD, &num_bytes) == 0 &&
      num_bytes >= num_ranks_)
    return true;
  pollfd reader = {.fd = reader_.get()};
  return poll(&reader, 1, /*timeout=*/0) == 1 &&
         (reader.revents & POLLHUP) != 0;
}

Resource UnbindAfterAllRanks(Resource binding, DepartureBarrier barrier,
                             std::function<bool()> is_running) {
  return PerProcess<Unbinder>().Add(
      {std::move(binding), std::move(barrier), std::move(is_running)});
}

}  // namespace coterie::gpu
