#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_WATCHDOG_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_WATCHDOG_H_

#include <atomic>
#include <cstdint>
#include <mutex>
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
// A replay writes the same values every time. So the host, on seeing kRunning,
// changes it to kSeen: if that is still there at the deadline, the stream has
// not moved.
class Watchdog {
 public:
  Watchdog(cuda::Pinned<uint32_t> word, Duration timeout)
      : word_(std::move(word)), timeout_(timeout) {}

  absl::Status MarkStart(CUstream stream) const {
    return Write(kRunning, stream);
  }
  absl::Status MarkEnd(CUstream stream) const { return Write(kIdle, stream); }

  // Thread-safe. The clock starts at the first call that sees a launch running.
  bool HasExpired() {
    const std::atomic_ref word(*word_);
    if (word.load(std::memory_order_relaxed) == kIdle) return false;
    const std::scoped_lock lock(mutex_);
    uint32_t state = kRunning;
    if (word.compare_exchange_strong(state, kSeen))
      deadline_ = Deadline(timeout_);
    return state == kSeen && deadline_.HasPassed();
  }

 private:
  static constexpr uint32_t kIdle = 0;
  static constexpr uint32_t kRunning = 1;
  static constexpr uint32_t kSeen = 2;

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
