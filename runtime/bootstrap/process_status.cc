// Reads the state of a process from /proc.
#include "runtime/bootstrap/process_status.h"

#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace coterie {
namespace {

struct ProcessStatus {
  char state = 0;  // The main thread's state, such as 'R'.
  bool has_one_thread = false;
  pid_t parent = 0;
  uint64_t start_time = 0;
};

// Returns all zeros if the status cannot be read.
ProcessStatus ReadStatus(pid_t process) {
  std::string line;
  std::getline(std::ifstream(absl::StrCat("/proc/", process, "/stat")), line);
  // The fields follow the command's name, which may contain any character.
  const std::vector<std::string> fields =
      absl::StrSplit(line.substr(line.rfind(')') + 1), ' ', absl::SkipEmpty());
  constexpr size_t kState = 0;
  constexpr size_t kParent = 1;
  constexpr size_t kNumThreads = 17;
  constexpr size_t kStartTime = 19;
  // /proc may belong to another PID namespace, where the ids mean other
  // processes.
  std::error_code ignored;
  if (fields.size() <= kStartTime ||
      std::filesystem::read_symlink("/proc/self", ignored) !=
          absl::StrCat(getpid()))
    return {};
  ProcessStatus status = {fields[kState][0], fields[kNumThreads] == "1"};
  const bool is_sound =
      absl::SimpleAtoi(fields[kParent], &status.parent) &&
      absl::SimpleAtoi(fields[kStartTime], &status.start_time);
  return is_sound ? status : ProcessStatus{};
}

bool IsZombie(pid_t process) {
  const ProcessStatus status = ReadStatus(process);
  // A live process whose main thread has ended also shows as 'Z'.
  return status.state == 'Z' && status.has_one_thread;
}

}  // namespace

bool HasVanished(pid_t process) {
  if (process <= 0) return false;
  return (kill(process, 0) != 0 && errno == ESRCH) || IsZombie(process);
}

pid_t ParentOf(pid_t process) { return ReadStatus(process).parent; }

uint64_t StartTimeOf(pid_t process) { return ReadStatus(process).start_time; }

bool IsStopped(pid_t process) {
  const char state = ReadStatus(process).state;
  return state == 'T' || state == 't';
}

}  // namespace coterie
