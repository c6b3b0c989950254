// A deadline for NCCL's kernels, which have none of their own.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_WATCHDOG_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_WATCHDOG_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backends/gpu/nccl/launch_timeouts.h"
#include "runtime/base/deadline.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/pinned.h"

namespace coterie::nccl {

// Watches a word in host memory that the stream itself writes: the launch's
// number before each launch, and zero after it. So time spent queued behind
// other work does not count, and graph replays are watched too.
//
// Every replay of a graph writes the same number, so an unchanged number does
// not prove a stall. The host therefore sets the bit kSeen in the word, and the
// stream's next write clears it. If the bit is still set at the deadline, the
// stream has not moved.
class Watchdog {
 public:
  struct Overdue {
    uint32_t launch;
    Duration timeout;
  };

  Watchdog(cuda::Pinned<uint32_t> word, Duration timeout)
      : word_(std::move(word)), timeouts_(timeout) {}

  // Returns the number of a new launch, which may stall for `timeout`.
  // Thread-safe.
  uint32_t AddLaunch(Duration timeout, bool is_captured) {
    const std::scoped_lock lock(timeouts_mutex_);
    return timeouts_.Add(timeout, is_captured);
  }

  // Makes the stream write `launch`, a result of AddLaunch, to the word. A
  // kernel may write it to word() instead. The launch's epilogue writes zero.
  absl::Status MarkStart(uint32_t launch, CUstream stream) const {
    return COTERIE_CUDA(cuStreamWriteValue32, stream,
                        cuda::AddressOf(word_.get()), launch,
                        CU_STREAM_WRITE_VALUE_DEFAULT);
  }
  uint32_t* word() const { return word_.get(); }

  // Returns the launch that has run past its deadline, if any. A launch's clock
  // starts at the first call that sees it running. Thread-safe.
  std::optional<Overdue> FindOverdue() {
    const std::atomic_ref word(*word_);
    if (word.load(std::memory_order_relaxed) == kIdle) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    uint32_t value = word.load();
    if ((value & kSeen) != 0 && deadline_.HasPassed())
      return Overdue{value & ~kSeen, deadline_.timeout()};
    if (value != kIdle && (value & kSeen) == 0 &&
        word.compare_exchange_strong(value, value | kSeen)) {
      const std::scoped_lock timeouts_lock(timeouts_mutex_);
      deadline_ = Deadline(timeouts_.Find(value));
      stall_ = Deadline(kShortestStall);
    }
    return std::nullopt;
  }

  // Calls `inspect` if the stream has been stuck in one launch for a while.
  // `inspect` reads memory that the stream writes, so its result is returned
  // only if the stream is still stuck afterwards. In all other cases this
  // returns OK. Thread-safe.
  absl::Status InspectStall(absl::FunctionRef<absl::Status()> inspect) {
    if (!is_waiting()) return absl::OkStatus();
    const std::scoped_lock lock(mutex_);
    if (!stall_.HasPassed()) return absl::OkStatus();
    stall_ = Deadline(kShortestStall);
    const absl::Status found = inspect();
    return is_waiting() ? found : absl::OkStatus();
  }

  bool is_running() const {
    return std::atomic_ref(*word_).load(std::memory_order_relaxed) != kIdle;
  }

  // Whether the stream is still in a launch that FindOverdue has seen running.
  bool is_waiting() const {
    return (std::atomic_ref(*word_).load(std::memory_order_relaxed) & kSeen) !=
           0;
  }

  // The launch that is running, or 0.
  uint32_t running_launch() const {
    return std::atomic_ref(*word_).load(std::memory_order_relaxed) & ~kSeen;
  }

 private:
  static constexpr uint32_t kIdle = 0;
  static constexpr uint32_t kSeen = LaunchTimeouts::kLastLaunch + 1;
  // How long a stall must last before it is inspected. Every launch polls for
  // failures, and this delay keeps inspections off that fast path.
  static constexpr Duration kShortestStall = std::chrono::milliseconds(5);

  const cuda::Pinned<uint32_t> word_;
  // Separate from `mutex_`, so that a launch never waits for an inspection.
  std::mutex timeouts_mutex_;
  LaunchTimeouts timeouts_;
  std::mutex mutex_;
  Deadline deadline_{kForever};
  Deadline stall_{kForever};
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_WATCHDOG_H_
