// Where a member runs, in terms that other members can compare with their own.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_

#include <sys/types.h>

#include <string>

namespace coterie {

// Equal for processes that can pass each other descriptors.
std::string MachineName();

// Equal for processes whose ids mean the same to each other.
std::string ProcessIdSpace();

// Unlike a process id, it is never equal for two processes.
std::string ProcessName();

// False while the process may be alive, as an unreaped one seems to be.
bool HasVanished(pid_t process);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
