// The threads on which the calls of a store run, so that their callers can stop
// waiting for a call that does not return.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_STORE_THREADS_H_
#define COTERIE_RUNTIME_BOOTSTRAP_STORE_THREADS_H_

#include <functional>

#include "absl/status/status.h"

namespace coterie {

// Runs `work` on a thread that has no other work, and starts a thread if there
// is none. That thread destroys `work`, becomes free for the next call, and
// only then runs `announce_end`. A caller that makes one call after another
// therefore needs only one thread. Neither function may throw.
//
// All stores of the process share the threads, and a thread ends after
// kIdleThreadLifetime without work. Thread-safe.
absl::Status RunOnStoreThread(std::function<void()> work,
                              std::function<void()> announce_end);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_STORE_THREADS_H_
