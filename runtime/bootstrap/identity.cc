#include "runtime/bootstrap/identity.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"

namespace coterie {

// Abstract sockets belong to a network namespace, and serve one user.
std::string MachineName() {
  utsname system{};
  uname(&system);
  std::string boot_id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return absl::StrCat(boot_id.empty() ? system.nodename : boot_id, "/",
                      network.st_ino, "/", geteuid());
}

std::string ProcessIdSpace() {
  struct stat space{};
  if (stat("/proc/self/ns/pid", &space) != 0) return ProcessName();
  return absl::StrCat(MachineName(), "/", space.st_ino);
}

std::string ProcessName() {
  struct Name {
    std::string token = RandomToken();
  };
  return PerProcess<Name>().token;
}

bool HasVanished(pid_t process) {
  return process > 0 && kill(process, 0) != 0 && errno == ESRCH;
}

}  // namespace coterie
