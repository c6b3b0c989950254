#include "tests/support/rank_pool.h"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

#include "coterie/coterie.hpp"
#include "tests/support/machines.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// A rank's process is started as: PROGRAM --rank INDEX TARGET STORE_DIRECTORY,
// with its channel as standard input.
constexpr std::string_view kRankFlag = "--rank";

// The first failure to be reported may be an echo of another rank's, so the
// others get this long to report too.
constexpr int kGraceMs = 2000;

// A rank's whole life: it runs the tests it is told to, until the line closes.
void Serve(Process& process, int index, const Channel& channel) {
  std::optional<Rank> rank;
  for (Message order = channel.Receive(); order.kind == Message::kRun;
       order = channel.Receive()) {
    try {
      if (!rank) rank.emplace(process, index, channel);
      const auto test =
          std::ranges::find(RankTests(), order.text, &RankTest::name);
      rank->RunTest(test->name, test->body);
      channel.Send({Message::kPassed});
    } catch (const Skip& skip) {
      channel.Send({Message::kSkipped, skip.what()});
    } catch (const std::exception& failure) {
      channel.Send({Message::kFailed, failure.what()});
      // Frees the ranks that wait for this one inside the plugin.
      if (process.client) {
        client::Client_Cancel({.client = process.client.get()});
      }
    }
  }
}

}  // namespace

RankPool::RankPool(const Target& target)
    : process_{.target = target, .store_directory = store_directory_.path()} {
  for (int index = 0; index < target.num_ranks; ++index) {
    auto [ours, theirs] = Channel::MakePair();
    channels_.push_back(std::move(ours));
    if (target.processes) {
      StartProcess(index, theirs);
    } else {
      threads_.emplace_back(Serve, std::ref(process_), index,
                            std::move(theirs));
    }
  }
}

void RankPool::StartProcess(int index, const Channel& channel) {
  std::array<std::string, 5> words = {"/proc/self/exe", std::string(kRankFlag),
                                      Cat(index), process_.target.Name(),
                                      process_.store_directory};
  std::array<char*, words.size() + 1> arguments{};
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel.socket(), STDIN_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr,
                                arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  RequireEqual(error, 0);
  children_.push_back(child);
}

Message RankPool::Run(const std::string& test_name) {
  Message order = {Message::kRun, test_name};
  do {
    for (const Channel& channel : channels_) channel.Send(order);
    const std::vector<Message> reports = Gather();

    std::string failures;
    for (const Message& report : reports) {
      if (report.kind == Message::kFailed) failures += report.text + "\n";
    }
    if (!failures.empty()) return {Message::kFailed, failures};
    order = reports.front();
    if (std::ranges::count(reports, order.kind, &Message::kind) !=
        std::ssize(reports)) {
      return {Message::kFailed, "only some ranks skipped or reached a barrier"};
    }
  } while (order.kind == Message::kBarrier);
  return order;
}

std::vector<Message> RankPool::Gather() {
  std::vector<pollfd> lines;
  lines.reserve(channels_.size());
  for (const Channel& channel : channels_) {
    lines.push_back({.fd = channel.socket(), .events = POLLIN});
  }
  std::vector<Message> reports;
  int timeout_ms = -1;
  while (reports.size() < lines.size()) {
    if (TEMP_FAILURE_RETRY(poll(lines.data(), lines.size(), timeout_ms)) <= 0) {
      some_rank_is_stuck_ = true;
      break;
    }
    for (size_t index = 0; index < lines.size(); ++index) {
      if (lines[index].revents == 0) continue;
      lines[index].fd = -1;
      Message report = channels_[index].Receive();
      if (report.kind == Message::kClosed) report = {Message::kFailed, "died"};
      if (report.kind == Message::kFailed) {
        report.text = Cat("rank ", index, ": ", report.text);
        timeout_ms = kGraceMs;
      }
      reports.push_back(std::move(report));
    }
  }
  return reports;
}

std::string RankPool::Stop() {
  channels_.clear();
  threads_.clear();
  std::string trouble;
  for (size_t index = 0; index < children_.size(); ++index) {
    if (some_rank_is_stuck_) kill(children_[index], SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(children_[index], &status, 0));
    if (WIFSIGNALED(status)) {
      trouble += Cat("rank ", index, " got signal ", WTERMSIG(status), "\n");
    } else if (WEXITSTATUS(status) != 0) {
      trouble += Cat("rank ", index, " exited ", WEXITSTATUS(status), "\n");
    }
  }
  children_.clear();
  return trouble;
}

bool ServeIfRankProcess(std::span<char*> arguments) {
  if (arguments.size() != 5 || arguments[1] != kRankFlag) return false;
  // A test run that is killed must not leave a rank holding the GPU.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int index = std::stoi(arguments[2]);
  if (HostPerProcess()) setenv("NCCL_HOSTID", Cat("host", index).c_str(), 1);
  if (const char* variable = GpuPerProcessVariable())
    setenv(variable, Cat(index).c_str(), 1);

  const std::vector<Target> targets = AllTargets();
  Process process = {
      .target = *std::ranges::find(targets, arguments[3], &Target::Name),
      .store_directory = arguments[4]};
  if (process.target.spans_machines())
    EnterMachine(process.target.machines.at(index) - 'a');
  Serve(process, index, Channel(STDIN_FILENO));
  return true;
}

}  // namespace coterie::test
