// Forks the worker, keeps its deadlines, and explains how it ended.
#include "clients/cli/check/supervisor.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/check/result.h"
#include "clients/cli/support/command_line.h"
#include "coterie/coterie.hpp"

namespace coterie::cli::check {
namespace {

using Clock = Progress::Clock;

static_assert(std::atomic<Clock::duration>::is_always_lock_free,
              "two processes share it");

double InSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Whether the error only repeats the failure of another rank.
bool BlamesOthers(const std::exception& error, int rank) {
  const auto* own = dynamic_cast<const client::Error*>(&error);
  return own != nullptr && !own->ranks_at_fault().empty() &&
         !std::ranges::binary_search(own->ranks_at_fault(), rank);
}

}  // namespace

// The worker's own deadline leaves a margin before the time limit. The process
// that starts the ranks has a supervisor too, which knows no check's name, and
// so must be the last to give up.
Progress::Progress(Clock::duration time_limit, bool json)
    : time_limit_(time_limit), json_(json), deadline_(time_limit * 99 / 100) {}

void Progress::BeginRank(int rank, Clock::duration stall_limit) {
  rank_ = rank;
  stall_limit_ = stall_limit;
  Advance();
}

void Progress::Enter(const std::string& check) {
  check_[check.copy(check_.data(), check_.size() - 1)] = '\0';
  check_start_ = Clock::now();
  Advance();
}

void Progress::Advance() {
  if (has_failed_) return;
  deadline_ =
      std::min(Clock::now() - start_ + stall_limit_, time_limit_ * 97 / 100);
}

void Progress::ReportError(const std::exception& error) {
  if (has_failed_.exchange(true)) return;
  // A thousand ranks must not print one error. Rank 1 prints it as well as
  // rank 0, which may be the rank that is dead or stuck.
  if (rank_ > 1 && BlamesOthers(error, rank_)) {
    // A launcher kills all ranks when one exits, so let the others print first.
    std::this_thread::sleep_for(std::chrono::seconds(1));
  } else {
    PrintFailure(error.what());
  }
  deadline_ = std::min<Clock::duration>(
      deadline_, Clock::now() - start_ + std::chrono::seconds(5));
}

double Progress::SecondsOfRun() const {
  return InSeconds(Clock::now() - start_);
}

double Progress::SecondsOfCheck() const {
  return InSeconds(Clock::now() - check_start_);
}

// The rest is for the step that is under way, which may be the creation of a
// large clique, and for the exit.
bool Progress::IsShortOfTime() const {
  return Clock::now() - start_ > time_limit_ * 7 / 10;
}

void Progress::PrintFailure(const std::string& detail) const {
  Result result = {.status = Result::kFailed, .detail = detail};
  if (rank_ != kNoRank) result.fields["reported_by"] = rank_.load();
  if (rank_ > 0)
    result.detail = absl::StrCat("rank ", rank_.load(), ": ", detail);
  PrintResult(check_.data(), result, SecondsOfCheck(), json_);
}

class Supervisor {
 public:
  // Blocks the signals that the supervisor will wait for.
  explicit Supervisor(Progress& progress) : progress_(progress) {
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGCHLD);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      // A signal that nohup or the shell ignores stays ignored.
      struct sigaction action = {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&signals_, signal);
    }
    sigprocmask(SIG_BLOCK, &signals_, &old_mask_);
  }

  int Run(const std::function<int(Progress&)>& work) {
    const pid_t parent = getpid();
    worker_ = fork();
    if (worker_ < 0)
      throw std::system_error(errno, std::generic_category(), "fork");
    if (worker_ > 0) return Watch();

    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // The parent may have died before prctl took effect.
    if (getppid() != parent) _exit(kExitFailure);
    const absl::Cleanup note = [this] { progress_.has_returned_ = true; };
    return work(progress_);
  }

 private:
  int Watch() {
    while (true) {
      constexpr timespec kPeriod = {.tv_nsec = 100'000'000};
      const int signal = sigtimedwait(&signals_, nullptr, &kPeriod);
      if (signal > 0 && signal != SIGCHLD) return DieOf(signal);
      if (const auto status = Reap()) return Explain(*status);
      const Clock::duration deadline = progress_.deadline_;
      if (Clock::now() - progress_.start_ > deadline) return EndStall(deadline);
    }
  }

  // Returns the worker's wait status, if it has ended.
  std::optional<int> Reap() const {
    int status = 0;
    if (waitpid(worker_, &status, WNOHANG) != worker_) return std::nullopt;
    return status;
  }

  // The wait is bounded, because a process that is stuck in a driver may not
  // even die.
  void EndWorker(int signal) const {
    kill(worker_, signal);
    for (int i = 0; i < 100 && !Reap(); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  int Explain(int status) const {
    if (WIFSIGNALED(status)) {
      // A closed pipe only means that the reader has seen enough.
      if (WTERMSIG(status) == SIGPIPE) return kExitFailure;
      return Fail(
          absl::StrCat("the process died: ", strsignal(WTERMSIG(status))));
    }
    if (progress_.has_returned_) return WEXITSTATUS(status);
    return Fail(absl::StrCat("the process exited in mid-check, with status ",
                             WEXITSTATUS(status)));
  }

  int EndStall(Clock::duration deadline) const {
    EndWorker(SIGKILL);
    if (deadline >= progress_.time_limit_ * 97 / 100) {
      return Fail(absl::StrFormat(
          "stalled or too slow: it did not end within the run's limit of %g s",
          InSeconds(progress_.time_limit_)));
    }
    return Fail(absl::StrFormat(
        "stalled: nothing happened for %g s, and no deadline ended the wait",
        InSeconds(progress_.stall_limit_)));
  }

  // Dying of the signal tells a shell to stop its loop or script too.
  int DieOf(int signal) const {
    EndWorker(signal);
    if (progress_.rank_ == 0)
      Fail(absl::StrCat("ended by a signal: ", strsignal(signal)));
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
    std::raise(signal);
    return kExitFailure;
  }

  int Fail(const std::string& detail) const {
    if (!progress_.has_failed_) progress_.PrintFailure(detail);
    return kExitFailure;
  }

  Progress& progress_;
  sigset_t signals_ = {};
  sigset_t old_mask_ = {};
  pid_t worker_ = 0;
};

int Supervise(Clock::duration time_limit, bool json,
              const std::function<int(Progress&)>& work) {
  void* memory = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "mmap");
  const absl::Cleanup unmap = [memory] { munmap(memory, sizeof(Progress)); };
  Progress* progress =
      std::construct_at(static_cast<Progress*>(memory), time_limit, json);
  return Supervisor(*progress).Run(work);
}

}  // namespace coterie::cli::check
