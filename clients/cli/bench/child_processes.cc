// Starts a process for each rank, waits for them all, and cleans up after them.
#include "clients/cli/bench/child_processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/bench/launcher.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/values.h"
#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {
namespace {

[[noreturn]] void ThrowErrno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// Carries signals to the main thread. sigwait would miss a signal that is
// delivered to a thread that the CUDA driver has already started.
std::array<int, 2> signal_pipe;

void ForwardSignal(int signal) {
  const int saved_errno = errno;
  [[maybe_unused]] const ssize_t written =
      write(signal_pipe[1], &signal, sizeof signal);
  errno = saved_errno;
}

void StartForwardingSignals() {
  if (pipe2(signal_pipe.data(), O_CLOEXEC) != 0) ThrowErrno("pipe");
  std::signal(SIGCHLD, ForwardSignal);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that nohup or the shell ignores stays ignored.
    if (std::signal(signal, ForwardSignal) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
}

int AwaitSignal() {
  int signal = 0;
  while (read(signal_pipe[0], &signal, sizeof signal) < 0) {
    if (errno != EINTR) ThrowErrno("read");
  }
  return signal;
}

int ExitStatusOf(int rank, int wait_status) {
  // A process that exited by itself has already printed its error.
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  // A closed pipe only means that the reader, such as `head`, has seen enough.
  if (WTERMSIG(wait_status) != SIGPIPE) {
    absl::FPrintF(stderr, "coterie: rank %d died: %s\n", rank,
                  strsignal(WTERMSIG(wait_status)));
  }
  return kExitFailure;
}

// Killed ranks leave files in the store's folder. Opening the store removes
// them.
void RemoveLeftovers(const std::string& store_directory) {
  try {
    client::MakeClient({{"backend", "host"},
                        {"store_directory", store_directory},
                        {"tuning_file", ""}});
  } catch (const client::Error&) {
    // The ranks have met the same error, and reported it.
    return;
  }
}

// The ranks' processes. The destructor kills any that still run.
class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  ~Children() {
    for (const auto& [pid, rank] : running_) kill(pid, SIGKILL);
    for (const auto& [pid, rank] : running_) waitpid(pid, nullptr, 0);
  }

  // `overrides` holds NAME=VALUE entries, which hide inherited ones.
  void Start(int rank, char** argv, std::vector<std::string> overrides) {
    // This process may have other threads, so the child must not allocate
    // between fork and exec. Everything is prepared first.
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::vector<char*> variables;
    variables.reserve(overrides.size());
    for (std::string& entry : overrides) variables.push_back(entry.data());
    for (char** entry = environ; *entry != nullptr; ++entry) {
      variables.push_back(*entry);
    }
    variables.push_back(nullptr);

    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) ThrowErrno("cannot start a rank");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      // The parent may have died before prctl took effect.
      if (getppid() != parent) _exit(kExitFailure);
      execve(program.c_str(), argv, variables.data());
      constexpr std::string_view kMessage = "coterie: cannot run itself\n";
      [[maybe_unused]] const ssize_t written =
          write(STDERR_FILENO, kMessage.data(), kMessage.size());
      _exit(kExitFailure);
    }
    running_[pid] = rank;
  }

  // The job's exit status, once a child has failed or all have succeeded.
  std::optional<int> Reap() {
    while (!running_.empty()) {
      int wait_status = 0;
      const pid_t pid = waitpid(-1, &wait_status, WNOHANG);
      if (pid <= 0) return std::nullopt;
      const auto child = running_.extract(pid);
      if (child.empty()) continue;
      const int status = ExitStatusOf(child.mapped(), wait_status);
      if (status != kExitSuccess) return status;
    }
    return kExitSuccess;
  }

 private:
  std::map<pid_t, int> running_;  // Ranks, by process id.
};

}  // namespace

int RunRanksAsProcesses(int num_ranks, char** argv) {
  StartForwardingSignals();
  int signal = 0;
  {
    const std::string store_path = GetVariable("COTERIE_STORE_DIRECTORY")
                                       .value_or(client::TemporaryRoot());
    const std::string job_id =
        absl::StrCat("coterie ", getpid(), " ", std::random_device()());
    const absl::Cleanup clean_store = [&] { RemoveLeftovers(store_path); };
    Children children;
    for (int rank = 0; rank < num_ranks; ++rank) {
      children.Start(rank, argv,
                     {absl::StrCat(kOwnRankVariable, "=", rank),
                      absl::StrCat(kOwnSizeVariable, "=", num_ranks),
                      "COTERIE_STORE_DIRECTORY=" + store_path,
                      "COTERIE_JOB_ID=" + job_id});
    }
    while ((signal = AwaitSignal()) == SIGCHLD) {
      if (const auto status = children.Reap()) return *status;
    }
  }
  // Dying of the signal tells a shell to stop its loop or script too.
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  return kExitFailure;
}

}  // namespace coterie::cli
