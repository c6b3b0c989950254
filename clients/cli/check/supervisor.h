// Watches the checks from another process, which can report what the checks
// themselves cannot: a stall that no deadline ends, and a crash.
#ifndef COTERIE_CLIENTS_CLI_CHECK_SUPERVISOR_H_
#define COTERIE_CLIENTS_CLI_CHECK_SUPERVISOR_H_

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <string>

namespace coterie::cli::check {

// What a worker process tells its supervisor, through memory that they share.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  Progress(Clock::duration time_limit, bool json);

  // `rank` is the process's first rank. From here on, the worker counts as
  // stalled once it has gone `stall_limit` without calling Advance.
  void BeginRank(int rank, Clock::duration stall_limit);

  // Names the check that is starting, and advances.
  void Enter(const std::string& check);

  // Notes that the worker has not stalled. Thread-safe.
  void Advance();

  // Prints the error as the current check's failure, and leaves the worker a
  // few seconds to exit. Only the first call counts. Thread-safe.
  void ReportError(const std::exception& error);

  double SecondsOfRun() const;
  double SecondsOfCheck() const;

  // Whether too little of the time limit is left to start further work.
  bool IsShortOfTime() const;

 private:
  friend class Supervisor;

  static constexpr int kNoRank = -1;

  void PrintFailure(const std::string& detail) const;

  const Clock::time_point start_ = Clock::now();
  const Clock::duration time_limit_;
  const bool json_;
  // The supervisor reads these three only after it has ended the worker.
  Clock::duration stall_limit_ = {};
  Clock::time_point check_start_ = start_;
  std::array<char, 64> check_ = {"start"};

  std::atomic<int> rank_ = kNoRank;
  std::atomic<Clock::duration> deadline_;  // Counted from `start_`.
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> has_returned_ = false;
};

// Forks, and calls `work` in the child, which is the worker. Both processes
// return an exit status. If the worker stalls, dies or outlasts `time_limit`,
// the parent prints that as the failure of the worker's current check. The
// worker never outlives the parent. Call it before any thread starts.
int Supervise(Progress::Clock::duration time_limit, bool json,
              const std::function<int(Progress&)>& work);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_SUPERVISOR_H_
