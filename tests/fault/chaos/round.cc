#include "tests/fault/chaos/round.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "tests/fault/chaos/random.h"
#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

using test::Cat;

// Rounds in which a deadline may pass are slow, so few are like that.
constexpr int kRoundsPerDeadline = 25;

enum class Disruption : uint8_t {
  kNone,
  kKill,
  kDelay,
  kPause,   // Stopped for a moment.
  kFreeze,  // Stopped until the others have reported.
};

// The processes that hold one clique.
struct CliqueState {
  Devices living() const { return Without(members, dead); }

  Devices members;
  Devices dead;
};

// What became of one command.
struct Outcome {
  Reports reports;  // Of the processes that neither died nor froze.
  Devices frozen;   // One or none, and still stopped.

  bool has_failure() const {
    return !std::ranges::all_of(
        reports, [](const auto& entry) { return entry.second.ok(); });
  }
};

bool Contains(const Devices& whole, const Devices& part) {
  return Without(part, whole).empty();
}

void Expect(bool holds, int64_t device, const char* problem) {
  if (!holds) throw std::runtime_error(Cat("device ", device, " ", problem));
}

class Round {
 public:
  Round(WorkerPool& workers, uint64_t seed, Tally& tally)
      : workers_(workers), random_(seed), tally_(tally) {}

  void Play() {
    Devices devices(2 + random_.Below(kMostProcesses - 1));
    std::iota(devices.begin(), devices.end(), 0);
    random_.Shuffle(devices);
    workers_.Open(devices,
                  has_deadline_ ? workers_.short_timeout() : WorkerPool::kNever,
                  has_checkpoints_in_store_);
    Continue(Create(devices), 1 + random_.Below(4));
  }

 private:
  // After a failure, a new process takes the victim's place under the same key.
  CliqueState Create(const Devices& devices) {
    const Command command = {.action = Command::kCreate, .devices = devices};
    CliqueState clique = {devices};
    const Outcome outcome = RunWithFault(clique, command);
    CheckErrors(clique, outcome);
    CheckUnanimous(outcome);
    if (!outcome.has_failure()) {
      Thaw(clique, outcome);
      return clique;
    }
    ++tally_["failed creations"];
    for (const int64_t device : outcome.frozen) workers_.Kill(device);
    for (const Devices& gone : {clique.dead, outcome.frozen}) {
      for (const int64_t device : gone) workers_.Replace(device);
    }
    workers_.RunWell(devices, command);
    return {devices};
  }

  void Continue(CliqueState clique, int64_t num_steps) {
    for (; num_steps > 0; --num_steps) {
      if (clique.members.size() > 1 && random_.OneIn(4)) {
        if (Split(clique, num_steps - 1)) return;
      } else if (random_.OneIn(8)) {
        Regroup(clique, {});
      } else {
        const Outcome outcome = RunWithFault(
            clique, {.action = Command::kWork, .seed = random_.NextSeed()});
        CheckErrors(clique, outcome);
        Recover(clique, outcome);
      }
    }
    // However the round went, those that are left must be able to work.
    while (!clique.dead.empty()) {
      CheckErrors(clique, {workers_.Run(clique.living(),
                                        {.action = Command::kAwaitPoison})});
      Regroup(clique, {});
    }
    workers_.RunWell(clique.members,
                     {.action = Command::kSum, .seed = random_.NextSeed()});
  }

  // Returns whether it succeeded, and so has played the rest of the round. The
  // second child plays after the first, whose deaths it must not notice.
  bool Split(CliqueState& clique, int64_t num_steps) {
    Devices devices = clique.members;
    random_.Shuffle(devices);
    const int64_t first_size = 1 + random_.Below(std::ssize(devices) - 1);
    const Outcome outcome = RunWithFault(
        clique,
        {.action = Command::kSplit, .devices = devices, .number = first_size});
    CheckErrors(clique, outcome);
    CheckUnanimous(outcome);
    Recover(clique, outcome);
    if (outcome.has_failure()) return false;

    ++tally_["splits"];
    const auto middle = devices.begin() + first_size;
    for (const Devices& child :
         {Devices(devices.begin(), middle), Devices(middle, devices.end())}) {
      for (const auto& [device, report] : outcome.reports) {
        Expect(!Contains(child, {device}) || report.members == child, device,
               "is in the wrong child");
      }
      const Devices living = Without(child, clique.dead);
      if (!living.empty()) Continue({child, Without(child, living)}, num_steps);
    }
    return true;
  }

  void Recover(CliqueState& clique, const Outcome& outcome) {
    Thaw(clique, outcome);
    if (outcome.has_failure()) Regroup(clique, outcome.frozen);
  }

  // A rank that was frozen may fail only if the others have, and like them.
  void Thaw(const CliqueState& clique, const Outcome& outcome) {
    for (const int64_t device : outcome.frozen) {
      workers_.Resume(device);
      const Reports reports = workers_.Await({device});
      Expect(reports.at(device).ok() || outcome.has_failure() ||
                 !clique.dead.empty(),
             device, "failed alone, having only been stopped");
      CheckErrors(clique, {reports, outcome.frozen});
    }
  }

  // The dead are not excluded, since the plugin must know them by itself.
  void Regroup(CliqueState& clique, const Devices& excluded) {
    ++tally_["regroupings"];
    const Devices candidates = Without(clique.living(), excluded);
    CliqueState callers = {candidates};
    const Outcome outcome = RunWithFault(
        callers, {.action = Command::kRegroup, .devices = excluded});
    const Report& first = outcome.reports.begin()->second;
    const auto expect_like_first = [&](int64_t device, const Report& report) {
      Expect(report.ok(), device, "could not regroup");
      Expect(report.members == first.members &&
                 report.clique_id == first.clique_id,
             device, "has regrouped into another clique than the rest");
    };
    for (const auto& [device, report] : outcome.reports) {
      expect_like_first(device, report);
      Expect(report.members ==
                 Without(candidates, Without(candidates, report.members)),
             device, "has a member too many, or members out of order");
    }
    for (const int64_t device : outcome.frozen) {
      workers_.Resume(device);
      const Report report = workers_.Await({device}).at(device);
      if (Contains(first.members, {device})) {
        expect_like_first(device, report);
      } else {
        Expect(report.code == COTERIE_CODE_ABORTED &&
                   report.at_fault == Devices{device},
               device, "was not told that it had been left out");
      }
    }
    clique = {first.members, Without(first.members, callers.living())};
  }

  Disruption ChooseDisruption(const CliqueState& clique,
                              const Command& command) {
    // Somebody must be left to report.
    if (clique.living().size() < 2 || random_.OneIn(has_deadline_ ? 4 : 2))
      return Disruption::kNone;
    if (has_deadline_)
      return random_.OneIn(3) ? Disruption::kKill : Disruption::kFreeze;
    const Disruption disruption =
        random_.Pick(std::array{Disruption::kKill, Disruption::kKill,
                                Disruption::kDelay, Disruption::kPause});
    // Machines cannot see each other's deaths before they have connected.
    const bool may_need_deadline =
        command.action == Command::kCreate && disruption == Disruption::kKill &&
        (!has_checkpoints_in_store_ || workers_.target().spans_machines());
    return may_need_deadline ? Disruption::kPause : disruption;
  }

  Fault ChooseFault(Disruption disruption, const Command& command) {
    constexpr std::array kKinds = {Fault::kNone, Fault::kKill, Fault::kDelay,
                                   Fault::kStop, Fault::kStop};
    Fault fault = {.kind = kKinds.at(static_cast<size_t>(disruption)),
                   .delay_us = random_.OfAnyScale(15)};
    const bool is_work = command.action == Command::kWork;
    if (command.action == Command::kCreate && disruption == Disruption::kKill &&
        !has_deadline_) {
      fault.when = kFirstCheckpointAfterHandshake + random_.OfAnyScale(6);
    } else if (disruption == Disruption::kDelay ||
               ((is_work || has_checkpoints_in_store_) && random_.OneIn(2))) {
      fault.when = is_work ? random_.Below(5) : random_.OfAnyScale(6);
    } else {
      fault.trigger = Fault::kAfterMicroseconds;
      fault.when =
          random_.Below(int64_t{256} << random_.Below(is_work ? 5 : 8));
    }
    return fault;
  }

  // Gives the command to the living, with a fault for perhaps one of them.
  Outcome RunWithFault(CliqueState& clique, Command command) {
    const Disruption disruption = ChooseDisruption(clique, command);
    if (disruption == Disruption::kNone)
      return {workers_.Run(clique.living(), command)};
    const int64_t victim = random_.Pick(clique.living());
    workers_.Send(Without(clique.living(), {victim}), command);
    command.fault = ChooseFault(disruption, command);
    workers_.Send({victim}, command);

    constexpr std::array kNames = {"", "kills", "delays", "pauses", "freezes"};
    ++tally_[kNames.at(static_cast<size_t>(disruption))];
    if (command.fault.kind == Fault::kStop) workers_.AwaitStopped(victim);
    if (disruption == Disruption::kFreeze)
      return {workers_.Await(Without(clique.living(), {victim})), {victim}};
    if (disruption == Disruption::kPause) {
      std::this_thread::sleep_for(
          std::chrono::microseconds(command.fault.delay_us));
      workers_.Resume(victim);
    }
    if (disruption == Disruption::kKill) {
      workers_.AwaitKilled(victim);
      clique.dead.push_back(victim);
    }
    return {workers_.Await(clique.living())};
  }

  // Only the dead may be called dead, and only they and the frozen late.
  void CheckErrors(const CliqueState& clique, const Outcome& outcome) {
    for (const auto& [device, report] : outcome.reports) {
      if (report.ok()) continue;
      const bool is_death = report.code == COTERIE_CODE_UNAVAILABLE;
      Expect(is_death || report.code == COTERIE_CODE_DEADLINE_EXCEEDED, device,
             "got an error that no fault explains");
      ++tally_[is_death ? "errors that name the dead"
                        : "errors at the deadline"];
      const Devices unexplained = Without(report.at_fault, clique.dead);
      Expect(!report.at_fault.empty() &&
                 Contains(is_death ? Devices() : outcome.frozen, unexplained),
             device, "got an error that does not name the right rank");
    }
  }

  static void CheckUnanimous(const Outcome& outcome) {
    for (const auto& [device, report] : outcome.reports) {
      Expect(!report.ok() || !outcome.has_failure(), device,
             "succeeded where another failed");
    }
  }

  WorkerPool& workers_;
  Random random_;
  Tally& tally_;
  const bool has_deadline_ = random_.OneIn(kRoundsPerDeadline);
  const bool has_checkpoints_in_store_ = random_.OneIn(2);
};

}  // namespace

void PlayRound(WorkerPool& workers, uint64_t seed, Tally& tally) {
  Round(workers, seed, tally).Play();
  ++tally["rounds"];
}

}  // namespace coterie::chaos
