// Reads the names of the machine and of the process from /proc.
#include "runtime/bootstrap/identity.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

// Returns "" if the id is not known. Fails if this process has run out of
// descriptors.
absl::StatusOr<std::string> ReadBootId() {
  std::ifstream file("/proc/sys/kernel/random/boot_id");
  if (!file && (errno == EMFILE || errno == ENFILE))
    return ErrnoError("cannot read the machine's id");
  std::string boot_id;
  file >> boot_id;
  return boot_id;
}

}  // namespace

// The name includes the network namespace and the user, because an abstract
// socket belongs to a network namespace and DescriptorServer serves one user.
absl::StatusOr<std::string> MachineName() {
  utsname system{};
  uname(&system);
  COTERIE_ASSIGN_OR_RETURN(const std::string boot_id, ReadBootId());
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return absl::StrCat(boot_id.empty() ? system.nodename : boot_id, "/",
                      network.st_ino, "/", geteuid());
}

absl::string_view KernelOf(absl::string_view machine) {
  return machine.substr(0, machine.find('/'));
}

absl::string_view NetworkNamespaceOf(absl::string_view machine) {
  return machine.substr(0, machine.find('/', KernelOf(machine).size() + 1));
}

std::string BootId() { return ReadBootId().value_or(""); }

uint64_t ProcessIdNamespace() {
  struct stat space{};
  return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

std::string ProcessIdSpace() {
  const uint64_t space = ProcessIdNamespace();
  return space != 0 ? absl::StrCat(space) : ProcessName();
}

std::string ProcessName() {
  struct Name {
    std::string token = RandomToken();
  };
  return PerProcess<Name>().token;
}

}  // namespace coterie
