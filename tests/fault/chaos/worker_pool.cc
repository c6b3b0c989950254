#include "tests/fault/chaos/worker_pool.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/fault/chaos/worker.h"
#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using test::Cat;
using test::Message;

milliseconds ShortTimeoutFor(const std::string& backend) {
  // The one deadline also covers creation, in which real NCCL takes seconds.
  if (TargetOf(backend).on_real_gpu()) return seconds(10);
  return seconds(test::kSanitized ? 5 : 2);
}

std::string DescribeStatus(int status) {
  if (WIFSTOPPED(status)) return "stopped";
  return WIFSIGNALED(status) ? Cat("ended by signal ", WTERMSIG(status))
                             : Cat("exited with ", WEXITSTATUS(status));
}

}  // namespace

test::Target TargetOf(const std::string& backend) {
  if (backend == "network") {
    return {.backend = "host",
            .processes = true,
            .num_ranks = kMostProcesses,
            .machines = "abacb"};
  }
  return {.backend = backend, .processes = true, .num_ranks = kMostProcesses};
}

Devices Without(Devices devices, const Devices& unwanted) {
  for (const int64_t device : unwanted) std::erase(devices, device);
  return devices;
}

WorkerPool::WorkerPool(const std::string& backend)
    : backend_(backend),
      short_timeout_(ShortTimeoutFor(backend)),
      // A regrouping may sit out several deadlines in a row.
      watchdog_(seconds(20) + 5 * short_timeout_) {}

WorkerPool::~WorkerPool() {
  for (const auto& [device, process] : processes_) kill(process.id, SIGKILL);
  for (const auto& [device, process] : processes_)
    TEMP_FAILURE_RETRY(waitpid(process.id, nullptr, 0));
}

test::Target WorkerPool::target() const { return TargetOf(backend_); }

void WorkerPool::Start(int64_t device) {
  auto [ours, theirs] = test::Channel::MakePair();
  std::array<std::string, 6> words = {"/proc/self/exe", kWorkerFlag,
                                      target().backend, Cat(device),
                                      scratch_.path(),  target().machines};
  std::array<char*, words.size() + 1> arguments{};
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.socket(), STDIN_FILENO);
  // A group of its own, since one that has a stopped process is sent SIGHUP if
  // the shell that started it exits.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t id = 0;
  const int error = posix_spawn(&id, arguments[0], &actions, &attributes,
                                arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  test::RequireEqual(error, 0);
  processes_.emplace(device, Process{id, std::move(ours)});
}

void WorkerPool::Open(const Devices& devices, milliseconds timeout,
                      bool uses_callback_store) {
  history_.clear();
  for (const int64_t device : devices) {
    if (!processes_.contains(device)) Start(device);
  }
  opening_ = {.action = Command::kOpen,
              .timeout_ms = timeout.count(),
              .store_directory = store_.emplace().path(),
              .uses_callback_store = uses_callback_store};
  RunWell(devices, opening_);
}

void WorkerPool::Replace(int64_t device) {
  REQUIRE(!processes_.contains(device));
  Start(device);
  RunWell({device}, opening_);
}

void WorkerPool::Send(const Devices& devices, const Command& command) {
  if (!devices.empty()) Note(devices, "told to " + Describe(command));
  for (const int64_t device : devices)
    processes_.at(device).channel.Send({Message::kRun, Encode(command)});
}

Reports WorkerPool::Await(const Devices& devices) {
  Reports reports;
  for (const int64_t device : devices) reports[device] = AwaitReport(device);
  return reports;
}

Reports WorkerPool::Run(const Devices& devices, const Command& command) {
  Send(devices, command);
  return Await(devices);
}

Reports WorkerPool::RunWell(const Devices& devices, const Command& command) {
  Reports reports = Run(devices, command);
  for (const auto& [device, report] : reports) {
    if (!report.ok()) Fail(device, "failed with no cause");
  }
  return reports;
}

Report WorkerPool::AwaitReport(int64_t device) {
  if (!Poll(device, watchdog_)) Fail(device, "hangs");
  const Message message = processes_.at(device).channel.Receive();
  if (message.kind == Message::kClosed)
    Fail(device, DescribeStatus(AwaitChange(device, 0)));
  if (message.kind == Message::kFailed) Fail(device, "says " + message.text);
  Report report = DecodeReport(message.text);
  Note({device}, Describe(report));
  return report;
}

bool WorkerPool::HasReport(int64_t device) const {
  return Poll(device, milliseconds(0));
}

bool WorkerPool::Poll(int64_t device, milliseconds timeout) const {
  pollfd line = {processes_.at(device).channel.socket(), POLLIN};
  return TEMP_FAILURE_RETRY(poll(&line, 1, static_cast<int>(timeout.count()))) >
         0;
}

void WorkerPool::Kill(int64_t device) {
  REQUIRE(kill(pid(device), SIGKILL) == 0);
  AwaitKilled(device);
}

void WorkerPool::Stop(int64_t device) {
  REQUIRE(kill(pid(device), SIGSTOP) == 0);
  AwaitStopped(device);
}

void WorkerPool::Resume(int64_t device) {
  REQUIRE(kill(pid(device), SIGCONT) == 0);
  Note({device}, "resumed");
}

void WorkerPool::AwaitKilled(int64_t device) {
  const int status = AwaitChange(device, 0);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
    Fail(device, DescribeStatus(status));
}

void WorkerPool::AwaitStopped(int64_t device) {
  const int status = AwaitChange(device, WUNTRACED);
  if (!WIFSTOPPED(status)) Fail(device, DescribeStatus(status));
}

int WorkerPool::AwaitExitStatus(int64_t device) {
  const int status = AwaitChange(device, 0);
  if (!WIFEXITED(status)) Fail(device, DescribeStatus(status));
  return WEXITSTATUS(status);
}

int WorkerPool::AwaitChange(int64_t device, int options) {
  const auto deadline = std::chrono::steady_clock::now() + watchdog_;
  int status = 0;
  while (waitpid(pid(device), &status, options | WNOHANG) <= 0) {
    if (std::chrono::steady_clock::now() > deadline) Fail(device, "hangs");
    std::this_thread::sleep_for(milliseconds(1));
  }
  Note({device}, DescribeStatus(status));
  if (WIFSTOPPED(status)) return status;
  const Message last =
      HasReport(device) ? processes_.at(device).channel.Receive() : Message();
  processes_.erase(device);
  if (last.kind == Message::kFailed) Fail(device, "says " + last.text);
  return status;
}

void WorkerPool::Note(const Devices& devices, const std::string& event) {
  history_ += Cat("  ", Describe(devices), " ", event, "\n");
}

void WorkerPool::Fail(int64_t device, const std::string& problem) const {
  throw std::runtime_error(Cat("the process of device ", device, " ", problem));
}

}  // namespace coterie::chaos
