#include "tests/fault/chaos/worker.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <list>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/fault/chaos/callback_store.h"
#include "tests/fault/chaos/command.h"
#include "tests/fault/chaos/fault_injector.h"
#include "tests/fault/chaos/workload.h"
#include "tests/support/channel.h"
#include "tests/support/machines.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::chaos {
namespace {

using test::Cat;
using test::Message;

Coterie_CliqueKey KeyOf(std::span<const int64_t> devices) {
  return {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
          .num_devices = devices.size(),
          .devices = devices.data()};
}

int32_t RankOf(int64_t device, const Devices& devices) {
  return static_cast<int32_t>(std::ranges::find(devices, device) -
                              devices.begin());
}

class Worker {
 public:
  Worker(const std::string& backend, int device)
      : backend_(backend),
        device_(device),
        workload_(backend, device, injector_) {}
  ~Worker() { workload_.Release(); }

  // Throws on wrong bits.
  Report Obey(const Command& command) {
    Report report;
    injector_.Arm(command.fault);
    try {
      CarryOut(command);
    } catch (const client::Error& error) {
      report = {error.code(), error.what()};
      const Devices devices =
          command.action == Command::kCreate ? command.devices : Members();
      for (const int32_t rank : error.ranks_at_fault())
        report.at_fault.push_back(devices.at(rank));
      std::ranges::sort(report.at_fault);
    }
    try {
      workload_.Synchronize();
    } catch (const client::Error&) {
      // CUDA shuts down during an exit.
      injector_.YieldToExit();
      throw;
    }
    injector_.Finish();
    report.members = Members();
    if (!memberships_.empty())
      report.clique_id = client::Clique_GetInfo({.clique = clique()}).id;
    return report;
  }

 private:
  void CarryOut(const Command& command) {
    switch (command.action) {
      case Command::kOpen:
        return Open(command);
      case Command::kCreate:
        return Create(command.devices);
      case Command::kSplit:
        return Split(command.devices, command.number);
      case Command::kRegroup:
        return Regroup(command.devices);
      case Command::kSum:
        return workload_.Sum(memberships_.back(), command.seed);
      case Command::kBroadcast:
        return workload_.Broadcast(memberships_.back(), command.seed);
      case Command::kShift:
        return workload_.Shift(memberships_.back(), command.seed);
      case Command::kSend:
      case Command::kRecv:
        return Workload::Transfer(memberships_.back(),
                                  command.action == Command::kSend,
                                  static_cast<int>(command.number));
      case Command::kNorm:
        return workload_.Norm(memberships_.back(), command.seed);
      case Command::kMakeSignals:
        return workload_.MakeSignals(memberships_.back());
      case Command::kWaitSignal:
        return workload_.WaitSignal(memberships_.back(),
                                    static_cast<int>(command.number));
      case Command::kWork:
        return workload_.RunRandomCalls(memberships_.back(), command.seed);
      case Command::kCapture:
        return workload_.CaptureSum(memberships_.back(), command.seed);
      case Command::kReplay:
        return workload_.Replay(memberships_.back());
      case Command::kCheckHealth:
        client::Clique_CheckHealth({.clique = clique()});
        return;
      case Command::kAwaitPoison:
        for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
          client::Clique_CheckHealth({.clique = clique()});
      case Command::kAbort:
        client::Clique_Abort({.clique = clique()});
        return;
      case Command::kExit:
        std::exit(static_cast<int>(command.number));
    }
  }

  void Open(const Command& command) {
    workload_.Release();
    memberships_.clear();
    // Failures are what these tests are made of, so the log would be all noise.
    const auto ignore = [](Coterie_LogLevel, const char*, void*) {};
    const std::string timeout = Cat(command.timeout_ms, "ms");
    std::vector<Coterie_Option> options = {{"backend", backend_.c_str()},
                                           {"timeout", timeout.c_str()}};
    const Coterie_Store* store = nullptr;
    if (command.uses_callback_store) {
      store =
          stores_.emplace_back(command.store_directory, injector_).callbacks();
    } else {
      options.push_back({"store_directory", command.store_directory.c_str()});
    }
    client_.reset(client::Client_Create({.options = options.data(),
                                         .num_options = options.size(),
                                         .store = store,
                                         .log = ignore})
                      .client);
  }

  void Create(const Devices& devices) {
    const Coterie_CliqueKey key = KeyOf(devices);
    const int32_t rank = RankOf(device_, devices);
    const int32_t ordinal = workload_.device_ordinal();
    Enter(client::Clique_Create({.client = client_.get(),
                                 .key = &key,
                                 .local_ranks = &rank,
                                 .num_local_ranks = 1,
                                 .device_ordinals = &ordinal})
              .clique);
  }

  void Split(std::span<const int64_t> devices, size_t first_size) {
    const Coterie_CliqueKey first = KeyOf(devices.first(first_size));
    const Coterie_CliqueKey second = KeyOf(devices.subspan(first_size));
    const std::array keys = {&first, &second};
    std::array<Coterie_Clique*, 2> children{};
    client::Clique_Split({.clique = clique(),
                          .keys = keys.data(),
                          .num_keys = keys.size(),
                          .children = children.data()});
    Enter(children[0] != nullptr ? children[0] : children[1]);
  }

  void Regroup(const Devices& excluded) {
    std::vector<int32_t> ranks;
    ranks.reserve(excluded.size());
    for (const int64_t device : excluded)
      ranks.push_back(RankOf(device, Members()));
    Enter(client::Clique_Regroup({.clique = clique(),
                                  .excluded_ranks = ranks.data(),
                                  .num_excluded_ranks = ranks.size()})
              .new_clique);
  }

  void Enter(Coterie_Clique* formed) {
    Membership& added = memberships_.emplace_back(client::Clique(formed));
    added.communicator =
        client::GetCommunicator(added.clique, RankOf(device_, Members()));
  }

  Coterie_Clique* clique() const { return memberships_.back().clique.get(); }

  Devices Members() const {
    if (memberships_.empty()) return {};
    const Coterie_CliqueKey& key =
        *client::Clique_GetInfo({.clique = clique()}).key;
    return {key.devices, key.devices + key.num_devices};
  }

  const std::string backend_;
  const int device_;
  FaultInjector injector_;
  // All are kept, since a clique may outlast its handles by a moment.
  std::list<CallbackStore> stores_;
  Workload workload_;
  client::Client client_;
  std::vector<Membership> memberships_;
};

}  // namespace

bool ServeIfWorker(std::span<char*> arguments) {
  if (arguments.size() != 6 || std::string_view(arguments[1]) != kWorkerFlag)
    return false;
  // A test run that is killed must not leave a stopped process behind.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int device = std::stoi(arguments[3]);
  if (test::HostPerProcess())
    setenv("NCCL_HOSTID", Cat("host", device).c_str(), 1);
  if (const std::string_view machines = arguments[5]; !machines.empty())
    test::EnterMachine(machines.at(device) - 'a');
  // A killed process cannot clean up after itself.
  setenv("TMPDIR", arguments[4], 1);

  const test::Channel channel(STDIN_FILENO);
  try {
    Worker worker(arguments[2], device);
    for (Message command = channel.Receive(); command.kind == Message::kRun;
         command = channel.Receive()) {
      channel.Send(
          {Message::kPassed, Encode(worker.Obey(DecodeOrder(command.text)))});
    }
  } catch (const std::exception& failure) {
    channel.Send({Message::kFailed, failure.what()});
  }
  return true;
}

}  // namespace coterie::chaos
