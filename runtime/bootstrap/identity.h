// Where a member runs, in terms that other members can compare with their own.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace coterie {

// Equal for processes that can pass each other descriptors. An error if this
// one has no descriptor free to find out with.
absl::StatusOr<std::string> MachineName();

// Equal for all processes of one running kernel. Empty if it is not known.
std::string BootId();

// Equal for processes of one machine whose ids mean the same to each other. 0
// if it is not known.
uint64_t ProcessIdNamespace();

// The same, but where it is not known, equal for no two processes.
std::string ProcessIdSpace();

// Unlike a process id, it is never equal for two processes.
std::string ProcessName();

// Whether the process has ended, reaped or not. False if that is in doubt.
bool HasVanished(pid_t process);

// These two give 0 if it is not known. The time is in clock ticks since boot.
pid_t ParentOf(pid_t process);
uint64_t StartTimeOf(pid_t process);

// Whether a signal or a debugger has stopped it. False if that is in doubt.
bool IsStopped(pid_t process);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
