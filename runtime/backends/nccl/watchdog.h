#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_WATCHDOG_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_WATCHDOG_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "runtime/base/deadline.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/pinned.h"

namespace coterie::nccl {

// Gives NCCL's kernels, which have none, a deadline. The stream itself writes a
// word in host memory before and after each launch, so time spent behind other
// work does not count, and graph replays are watched too.
//
// A replay writes the same values every time. So the host marks a value that it
// has seen: if the mark is still there at the deadline, the stream has not
// moved.
class Watchdog {
 public:
  Watchdog(cuda::Pinned<uint32_t> word, Duration timeout)
      : word_(std::move(word)), timeout_(timeout) {}

  // `launch` is from 1 to kLastLaunch.
  absl::Status MarkStart(uint32_t launch, CUstream stream) const {
    return Write(launch, stream);
  }
  absl::Status MarkEnd(CUstream stream) const { return Write(kIdle, stream); }

  // The launch that has run past the deadline, whose clock started at the first
  // call that saw it running. Thread-safe.
  std::optional<uint32_t> FindOverdue() {
    const std::atomic_ref word(*word_);
    if (word.load(std::memory_order_relaxed) == kIdle) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    uint32_t value = word.load();
    if ((value & kSeen) != 0 && deadline_.HasPassed()) return value & ~kSeen;
    if (value != kIdle && (value & kSeen) == 0 &&
        word.compare_exchange_strong(value, value | kSeen)) {
      deadline_ = Deadline(timeout_);
    }
    return std::nullopt;
  }

  bool is_running() const {
    return std::atomic_ref(*word_).load(std::memory_order_relaxed) != kIdle;
  }

  // Whether a launch is running that FindOverdue has seen before.
  bool is_waiting() const {
    return (std::atomic_ref(*word_).load(std::memory_order_relaxed) & kSeen) !=
           0;
  }

  static constexpr uint32_t kLastLaunch = INT32_MAX;

 private:
  static constexpr uint32_t kIdle = 0;
  static constexpr uint32_t kSeen = kLastLaunch + 1;

  absl::Status Write(uint32_t state, CUstream stream) const {
    return COTERIE_CUDA(cuStreamWriteValue32, stream,
                        cuda::AddressOf(word_.get()), state,
                        CU_STREAM_WRITE_VALUE_DEFAULT);
  }

  const cuda::Pinned<uint32_t> word_;
  const Duration timeout_;
  std::mutex mutex_;
  Deadline deadline_{kForever};
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_WATCHDOG_H_
