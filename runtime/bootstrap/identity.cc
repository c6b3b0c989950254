#include "runtime/bootstrap/identity.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"

namespace coterie {
namespace {

struct ProcessStatus {
  char state = 0;  // That of its first thread, such as 'R'.
  bool has_one_thread = false;
};

// Empty if it cannot be told.
ProcessStatus ReadStatus(pid_t process) {
  std::string line;
  std::getline(std::ifstream(absl::StrCat("/proc/", process, "/stat")), line);
  // The command's name comes before these, and may hold any character.
  const std::vector<std::string> fields =
      absl::StrSplit(line.substr(line.rfind(')') + 1), ' ', absl::SkipEmpty());
  constexpr size_t kState = 0;
  constexpr size_t kNumThreads = 17;
  // /proc may be that of another namespace, whose ids are not ours.
  std::error_code ignored;
  if (fields.size() <= kNumThreads ||
      std::filesystem::read_symlink("/proc/self", ignored) !=
          absl::StrCat(getpid()))
    return {};
  return {fields[kState][0], fields[kNumThreads] == "1"};
}

bool IsZombie(pid_t process) {
  const ProcessStatus status = ReadStatus(process);
  // A live process whose first thread has ended is in that state too.
  return status.state == 'Z' && status.has_one_thread;
}

}  // namespace

// Abstract sockets belong to a network namespace, and serve one user.
absl::StatusOr<std::string> MachineName() {
  utsname system{};
  uname(&system);
  std::string boot_id;
  std::ifstream file("/proc/sys/kernel/random/boot_id");
  if (!file && (errno == EMFILE || errno == ENFILE))
    return ErrnoError("cannot read the machine's id");
  file >> boot_id;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return absl::StrCat(boot_id.empty() ? system.nodename : boot_id, "/",
                      network.st_ino, "/", geteuid());
}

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

bool HasVanished(pid_t process) {
  if (process <= 0) return false;
  return (kill(process, 0) != 0 && errno == ESRCH) || IsZombie(process);
}

bool IsStopped(pid_t process) {
  const char state = ReadStatus(process).state;
  return state == 'T' || state == 't';
}

}  // namespace coterie
