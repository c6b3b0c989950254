// Where a member runs, in terms that other members can compare with their own.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace coterie {

// Equal for processes that can pass each other descriptors.
std::string MachineName();

// Equal for processes of one machine whose ids mean the same to each other. 0
// if it is not known.
uint64_t ProcessIdNamespace();

// Equal for processes, on any machine, whose ids mean the same to each other.
std::string ProcessIdSpace();

// Unlike a process id, it is never equal for two processes.
std::string ProcessName();

// Whether the process has ended, reaped or not. False if that is in doubt.
bool HasVanished(pid_t process);

// Whether a signal or a debugger has stopped it. False if that is in doubt.
bool IsStopped(pid_t process);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
