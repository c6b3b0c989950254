// Queries about the other processes of this machine. All are thread-safe.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STATUS_H_
#define COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STATUS_H_

#include <sys/types.h>

#include <cstdint>

namespace coterie {

// Whether the process has ended, reaped or not. False if that is in doubt.
bool HasVanished(pid_t process);

// Both return 0 if the answer is not known. The time is in clock ticks since
// boot.
pid_t ParentOf(pid_t process);
uint64_t StartTimeOf(pid_t process);

// Whether a signal or a debugger has stopped the process. False if that is in
// doubt.
bool IsStopped(pid_t process);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STATUS_H_
