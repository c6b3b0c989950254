#ifndef COTERIE_TESTS_FAULT_CHAOS_WORKER_POOL_H_
#define COTERIE_TESTS_FAULT_CHAOS_WORKER_POOL_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "clients/common/temporary_directory.h"
#include "tests/fault/chaos/command.h"
#include "tests/support/channel.h"
#include "tests/support/target.h"

namespace coterie::chaos {

using Reports = std::map<int64_t, Report>;  // By device.

// Rank processes, as the thread that runs a test sees them. Each is this
// program started anew, because CUDA does not survive a fork.
//
// Every wait has a watchdog. It throws, as do wrong bits and a death that
// nobody asked for. For one thread, which must outlive the processes.
class WorkerPool {
 public:
  // The plugin's deadline, in a test that must not need it.
  static constexpr std::chrono::hours kNever{1};

  explicit WorkerPool(const std::string& backend);
  // Kills those that are left.
  ~WorkerPool();

  // A deadline that is worth waiting for, and that no healthy rank misses.
  std::chrono::milliseconds short_timeout() const { return short_timeout_; }

  // Gives each of `devices` a new client, on a new store, and no clique. Starts
  // the processes that are missing.
  void Open(const Devices& devices, std::chrono::milliseconds timeout,
            bool uses_callback_store = true);
  // Starts a process in place of one that has ended, on the same store.
  void Replace(int64_t device);

  void Send(const Devices& devices, const Command& command);
  Reports Await(const Devices& devices);
  Reports Run(const Devices& devices, const Command& command);
  // Throws unless all succeed.
  Reports RunWell(const Devices& devices, const Command& command);

  // Each waits for its effect.
  void Kill(int64_t device);
  void Stop(int64_t device);
  void Resume(int64_t device);

  // For faults that the process injects into itself.
  void AwaitKilled(int64_t device);
  void AwaitStopped(int64_t device);
  int AwaitExitStatus(int64_t device);

  bool HasReport(int64_t device) const;
  test::Target target() const;
  const std::string& store_directory() const {
    return opening_.store_directory;
  }
  pid_t pid(int64_t device) const { return processes_.at(device).id; }

  // All that has happened since Open, a line for each event.
  const std::string& history() const { return history_; }

 private:
  struct Process {
    pid_t id;
    test::Channel channel;
  };

  void Start(int64_t device);
  Report AwaitReport(int64_t device);
  bool Poll(int64_t device, std::chrono::milliseconds timeout) const;
  // Gives waitpid's status, and forgets a process that has ended.
  int AwaitChange(int64_t device, int options);
  void Note(const Devices& devices, const std::string& event);
  [[noreturn]] void Fail(int64_t device, const std::string& problem) const;

  const std::string backend_;
  const std::chrono::milliseconds short_timeout_;
  const std::chrono::milliseconds watchdog_;
  const client::TemporaryDirectory scratch_;
  std::optional<client::TemporaryDirectory> store_;
  Command opening_;
  std::map<int64_t, Process> processes_;
  std::string history_;
};

inline constexpr int kMostProcesses = 5;

test::Target TargetOf(const std::string& backend);

// `devices`, in their order, less `unwanted`.
Devices Without(Devices devices, const Devices& unwanted);

}  // namespace coterie::chaos

#endif  // COTERIE_TESTS_FAULT_CHAOS_WORKER_POOL_H_
