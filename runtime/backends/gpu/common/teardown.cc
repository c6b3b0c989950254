// Counts the running teardowns, and waits for them at exit.
#include "runtime/backends/gpu/common/teardown.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "runtime/base/exit_hook.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"

namespace coterie::gpu {
namespace {

struct Teardowns {
  void Await(Duration timeout) const {
    const Deadline deadline(timeout);
    for (const Backoff backoff; num_running > 0 && !deadline.HasPassed();)
      backoff.Pause();
  }

  std::atomic<int> num_running = 0;
  std::atomic<Clock::time_point> latest_start;
  std::atomic<bool> is_too_late = false;
};

// Exit waits longer than other callers, because a teardown that is still
// running afterwards may crash the process.
void FinishTeardowns() {
  auto& teardowns = PerProcess<Teardowns>();
  if (!teardowns.is_too_late.exchange(true))
    teardowns.Await(std::chrono::seconds(10));
}

}  // namespace

void StartTeardown(std::function<void()> teardown, bool ends_a_kernel) {
  auto& teardowns = PerProcess<Teardowns>();
  teardowns.latest_start = Clock::now();
  ++teardowns.num_running;
  const auto run = [&teardowns, teardown = std::move(teardown)] {
    teardown();
    --teardowns.num_running;
  };
  const bool should_run = ends_a_kernel || !teardowns.is_too_late;
  // If no thread can be started, leak the communicator and do not block here.
  if (!should_run || !StartThread("coterie-end", run).ok())
    --teardowns.num_running;
}

void AwaitTeardowns() {
  if (!IsNcclShuttingDown()) PerProcess<Teardowns>().Await(kTeardownTimeout);
}

std::optional<Clock::time_point> LatestTeardownStart() {
  const auto& teardowns = PerProcess<Teardowns>();
  if (teardowns.num_running == 0) return std::nullopt;
  return teardowns.latest_start.load();
}

void PutTeardownsFirstAtExit() {
  std::atexit(FinishTeardowns);
  PutExitHooksFirst();
}

bool IsNcclShuttingDown() { return PerProcess<Teardowns>().is_too_late; }

}  // namespace coterie::gpu
