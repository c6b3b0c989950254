// Names for the machine and the process that other members can compare with
// their own. All are thread-safe.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace coterie {

// Equal for processes that can pass each other file descriptors. Fails if this
// process has run out of descriptors.
absl::StatusOr<std::string> MachineName();

// These take text that starts with a MachineName. Their results are equal for
// the processes of one running kernel, and for those of one network namespace.
absl::string_view KernelOf(absl::string_view machine);
absl::string_view NetworkNamespaceOf(absl::string_view machine);

// Equal for all processes of one running kernel. Empty if it is not known.
std::string BootId();

// Identifies this process's PID namespace on its machine. 0 if it is not known.
uint64_t ProcessIdNamespace();

// ProcessIdNamespace as text. If the namespace is not known, returns a name
// that no other process has.
std::string ProcessIdSpace();

// A random name for this process. Unlike a process id, it is never reused.
std::string ProcessName();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_IDENTITY_H_
