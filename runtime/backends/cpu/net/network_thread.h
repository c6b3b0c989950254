// The process's one thread that serves the network while no rank does.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_THREAD_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_THREAD_H_

#include <chrono>
#include <functional>

#include "absl/status/statusor.h"
#include "runtime/base/deadline.h"
#include "runtime/base/subscription.h"

namespace coterie::cpu::net {

// When a NetworkJob wants to run again: once `descriptor` is readable, or after
// `timeout`. It may run sooner.
struct NextRun {
  int descriptor = -1;
  Duration timeout = std::chrono::milliseconds(100);
};

// `is_readable` is about the descriptor that the job has returned last. A job
// must not wait.
using NetworkJob = std::function<NextRun(bool is_readable)>;

// Runs `job` again and again. It may still be running just after the
// subscription has ended, so it must own what it uses. The thread exists only
// while there are jobs. Thread-safe.
absl::StatusOr<Subscription> RunOnNetworkThread(NetworkJob job);

// Makes all jobs run soon. Thread-safe, and takes no lock.
void WakeNetworkThread();

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_THREAD_H_
