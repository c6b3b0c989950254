// Runs teardowns on background threads. A teardown destroys or aborts an NCCL
// communicator, or frees memory that it used. It can wait for the other ranks,
// for the whole device, and for every graph that has captured the
// communicator's work. All functions are thread-safe.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TEARDOWN_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TEARDOWN_H_

#include <chrono>
#include <functional>
#include <optional>

#include "runtime/base/deadline.h"

namespace coterie::gpu {

// How long a teardown is worth waiting for.
inline constexpr Duration kTeardownTimeout = std::chrono::seconds(3);

// Runs `teardown` on a new thread. Once IsNcclShuttingDown is true, the
// teardown is skipped, unless it `ends_a_kernel`: exit would wait for that
// kernel forever.
void StartTeardown(std::function<void()> teardown, bool ends_a_kernel = false);

// Waits up to kTeardownTimeout for the running teardowns to end.
void AwaitTeardowns();

// Returns when the latest teardown started, or nothing if none is running.
std::optional<Clock::time_point> LatestTeardownStart();

// Makes exit run the hooks of RunAtExit, and wait for the teardowns that they
// start, before the exit handlers that NCCL and CUDA have registered so far.
void PutTeardownsFirstAtExit();

// Whether exit has run those hooks. After that NCCL may be destroying its
// static objects, so it is not safe to call.
bool IsNcclShuttingDown();

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TEARDOWN_H_
