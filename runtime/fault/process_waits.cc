// Keeps the process's table of cliques, and computes each device's blockers.
#include "runtime/fault/process_waits.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/base/blame.h"
#include "runtime/base/per_process.h"
#include "runtime/fault/blame_analysis.h"
#include "runtime/fault/wait_graph.h"

namespace coterie {
namespace {

using Blockers = std::vector<Blocker>;
// The clock that the flight recorders use.
using WallClock = std::chrono::system_clock;

// The longest chain of cliques that is followed.
constexpr int kMaxBlockerHops = 64;

// A placeholder for the cause of a wait inside NCCL that no rank explains.
constexpr Blocker kUnknownBlocker = {std::numeric_limits<int64_t>::min(), 0, 0,
                                     /*is_certain=*/false};

// Keeps one entry for each device, and no more than a WaitState holds. Entries
// that are certain come first, and then those with the fewest hops.
Blockers KeepBestBlockers(Blockers blockers) {
  std::ranges::sort(blockers, {}, [](const Blocker& blocker) {
    return std::tuple(!blocker.is_certain, blocker.num_hops, blocker.device,
                      blocker.process);
  });
  std::set<int64_t> seen;
  Blockers best;
  for (const Blocker& blocker : blockers) {
    if (best.size() < WaitState::kMaxBlockers &&
        blocker.num_hops <= kMaxBlockerHops &&
        seen.insert(blocker.device).second)
      best.push_back(blocker);
  }
  return best;
}

// The states of a clique's ranks on this machine. They are read when first
// needed, and only once, since a process may ask about dozens of ranks.
class MachineStates {
 public:
  explicit MachineStates(const CliqueView& clique) : clique_(clique) {}

  // With `checks_for_stopped`, which is slow, the ranks of a process that a
  // signal has stopped count as not waiting.
  const std::vector<RankState>& Get(bool checks_for_stopped) {
    std::vector<RankState>& states = checks_for_stopped ? checked_ : quick_;
    if (states.empty()) {
      states = ReadStates(
          clique_, clique_.node_state->ranks(),
          checks_for_stopped ? clique_.find_stopped() : std::vector<int>());
    }
    return states;
  }

 private:
  const CliqueView& clique_;
  std::vector<RankState> quick_;
  std::vector<RankState> checked_;
};

// Returns the devices at which the waits of `rank` end. A rank that is not
// waiting is its own blocker.
Blockers FindBlockersOf(const CliqueView& clique, int rank,
                        const std::vector<RankState>& states) {
  // No blocker from another clique is mapped to a rank of this clique, so that
  // each stays in `trace.outside` with its count of hops.
  const WaitTrace trace =
      TraceWaits(states, clique.num_ranks(), {rank},
                 [](const Blocker&) { return std::optional<int>(); });
  Blockers blockers = trace.outside;
  for (Blocker& blocker : blockers) ++blocker.num_hops;
  for (const std::vector<int>* ranks : {&trace.late, &trace.unseen}) {
    for (const int each : *ranks) blockers.push_back(clique.BlockerFor(each));
  }
  for (const int each : trace.unseen_candidates) {
    blockers.push_back(clique.BlockerFor(
        each, /*is_certain=*/trace.unseen_candidates.size() == 1));
  }
  if (!std::ranges::binary_search(trace.deadlocked, rank)) {
    for (const int each : trace.deadlocked) {
      const auto state = std::ranges::find(states, each, &RankState::rank);
      // A cycle through other cliques may include `rank` without showing it.
      if (!state->blockers.has_value())
        blockers.push_back(clique.BlockerFor(each));
    }
  }
  if (blockers.empty() && trace.deadlocked.empty())
    blockers.push_back(kUnknownBlocker);
  return blockers;
}

// Returns the blockers of the local `rank`, or nullopt unless it is waiting for
// another rank in this clique.
std::optional<Blockers> FindWaitIn(const CliqueView& clique, int rank,
                                   MachineStates& states) {
  if (!clique.node_state->waits(rank).is_waiting_in_this_clique())
    return std::nullopt;
  Blockers blockers =
      FindBlockersOf(clique, rank, states.Get(/*checks_for_stopped=*/false));
  // An empty list suggests a deadlock. But a process that a signal has stopped
  // may still show a wait that has since been satisfied. Checking for stopped
  // processes is slow, so it is done only in this case.
  if (blockers.empty())
    blockers =
        FindBlockersOf(clique, rank, states.Get(/*checks_for_stopped=*/true));
  // The rank is making progress in a host call, or its wait has just ended.
  if (blockers == Blockers{clique.BlockerFor(rank)}) return std::nullopt;
  std::erase_if(blockers, [&](const Blocker& blocker) {
    return clique.RankOf(blocker) == rank;
  });
  return blockers;
}

// All the cliques of this process, including those still being created.
class ProcessWaits {
 public:
  struct Tracked {
    std::shared_ptr<const CliqueView> clique;
    WallClock::time_point creation_time = WallClock::now();
    // Set when the clique's waits move to `failed_waits_`.
    // NodeState::has_failure will not do: it turns true a moment earlier, and
    // the waits would then be found in neither place.
    bool has_failed = false;
  };
  using Position = std::list<Tracked>::iterator;

  Position Add(std::shared_ptr<const CliqueView> clique) {
    const std::scoped_lock lock(mutex_);
    for (const int rank : clique->local_ranks)
      healthy_states_.push_back(&clique->node_state->waits(rank));
    return cliques_.insert(cliques_.end(), {std::move(clique)});
  }

  void Remove(Position position) {
    // Declared before the lock, so that it is destroyed outside it.
    std::list<Tracked> removed;
    const std::scoped_lock lock(mutex_);
    ForgetStatesOf(*position->clique);
    removed.splice(removed.end(), cliques_, position);
  }

  void Add(const CreationWait* creation) {
    const std::scoped_lock lock(mutex_);
    creations_.insert(creation);
  }

  void Remove(const CreationWait* creation) {
    const std::scoped_lock lock(mutex_);
    creations_.erase(creation);
  }

  void NoteFailure(Position position, const absl::Status& cause) {
    const std::scoped_lock lock(mutex_);
    position->has_failed = true;
    const CliqueView& clique = *position->clique;
    ForgetStatesOf(clique);
    MachineStates states(clique);
    for (const int rank : clique.local_ranks) {
      if (!clique.node_state->waits(rank).is_waiting_in_this_clique()) continue;
      // A missed deadline has been attributed already, with the help of other
      // machines too, so its blame is better than a new trace.
      Blockers blockers =
          absl::IsDeadlineExceeded(cause)
              ? BlockersAtFault(cause)
              : FindWaitIn(clique, rank, states).value_or(Blockers());
      NoteFailedWait(clique.devices[rank], std::move(blockers));
    }
  }

  absl::Status NoteFailure(const CreationWait& creation,
                           const absl::Status& failure) {
    const std::scoped_lock lock(mutex_);
    absl::Status cause =
        BlameDevices(absl::IsDeadlineExceeded(failure)
                         ? BlamePastWaitingRanks(creation, failure)
                         : failure,
                     creation.devices());
    Blockers blockers = BlockersAtFault(cause);
    // A caller may cancel a creation because a deadline of its own has passed.
    // The error then blames the caller, which was in fact waiting.
    if (absl::IsCancelled(cause)) blockers = FindWaitOf(creation);
    for (const int rank : creation.local_ranks())
      NoteFailedWait(creation.devices()[rank], blockers);
    return cause;
  }

  // Writes each local rank's blockers into its WaitState. Returns whether any
  // of them have changed.
  bool Publish() {
    const std::scoped_lock lock(mutex_);
    if (!may_have_blockers_ && creations_.empty() &&
        std::ranges::none_of(healthy_states_,
                             &WaitState::is_waiting_in_this_clique))
      return false;
    const Waits waits = FindWaits();
    may_have_blockers_ = false;
    bool has_changed = false;
    for (const Tracked& tracked : cliques_) {
      const CliqueView& clique = *tracked.clique;
      for (const int rank : clique.local_ranks) {
        const std::optional<Blockers> blockers =
            BlockersOutside(tracked, rank, waits);
        if (blockers.has_value()) may_have_blockers_ = true;
        WaitState& state = clique.node_state->waits(rank);
        if (state.blockers() == blockers) continue;
        state.set_blockers(blockers);
        has_changed = true;
      }
    }
    return has_changed;
  }

 private:
  struct Wait {
    const CliqueView* clique;  // Null if the clique is being created.
    Blockers blockers;
  };
  using Waits = std::multimap<int64_t, Wait>;  // By local device.

  // A wait that was cut short because its clique failed.
  struct FailedWait {
    Blockers blockers;
    WallClock::time_point time;
  };

  void ForgetStatesOf(const CliqueView& clique) {
    for (const int rank : clique.local_ranks)
      std::erase(healthy_states_, &clique.node_state->waits(rank));
  }

  static Blockers BlockersAtFault(const absl::Status& cause) {
    Blockers blockers;
    for (const int64_t device : DevicesAtFault(cause))
      blockers.push_back({.device = device, .is_certain = true});
    return blockers;
  }

  void NoteFailedWait(int64_t device, Blockers blockers) {
    if (blockers.empty() ||
        std::ranges::count(blockers, device, &Blocker::device) != 0)
      return;
    failed_waits_[device] = {std::move(blockers), WallClock::now()};
    may_have_blockers_ = true;
  }

  // Returns the blockers of `device`, or nullopt if no clique of this process
  // shows it waiting. With `may_be_slow`, it also checks for stopped processes.
  std::optional<Blockers> LookUp(int64_t device, bool may_be_slow) const {
    for (const Tracked& tracked : cliques_) {
      const CliqueView& clique = *tracked.clique;
      const std::optional<int> rank = clique.RankOf({.device = device});
      if (!rank.has_value() || tracked.has_failed ||
          !std::ranges::binary_search(clique.node_state->ranks(), *rank))
        continue;
      Blockers blockers =
          FindBlockersOf(clique, *rank, MachineStates(clique).Get(may_be_slow));
      if (std::ranges::count(blockers, device, &Blocker::device) != 0) break;
      return blockers;
    }
    return std::nullopt;
  }

  // Returns the blockers of a clique's creation. It is not known which of the
  // other ranks have arrived, so a blocker is certain only if there is just one
  // other rank.
  Blockers FindWaitOf(const CreationWait& creation) const {
    const std::vector<int64_t>& devices = creation.devices();
    const std::vector<int>& own = creation.local_ranks();
    const bool is_certain = devices.size() == own.size() + 1;
    Blockers blockers;
    for (int rank = 0; rank < std::ssize(devices) &&
                       blockers.size() < WaitState::kMaxBlockers;
         ++rank) {
      if (std::ranges::binary_search(own, rank)) continue;
      const auto further =
          is_certain ? LookUp(devices[rank], false) : std::nullopt;
      if (further.has_value()) return *further;
      blockers.push_back({.device = devices[rank], .is_certain = is_certain});
    }
    return blockers;
  }

  // Moves the blame for a creation's missed deadline from the absent ranks that
  // are only waiting in other cliques to the devices that they wait for.
  absl::Status BlamePastWaitingRanks(const CreationWait& creation,
                                     const absl::Status& absence) const {
    const std::vector<int64_t>& devices = creation.devices();
    const std::vector<int> absent = RanksAtFault(absence);
    std::set<int> late;
    WaitTrace trace;
    for (const int rank : absent) {
      // Checking for stopped processes reads a file for each process, so a
      // quick lookup comes first.
      const bool is_waiting = LookUp(devices[rank], false).has_value();
      bool is_only_waiting = false;
      for (const Blocker& blocker :
           (is_waiting ? LookUp(devices[rank], true) : std::nullopt)
               .value_or(Blockers())) {
        const auto other = static_cast<int>(
            std::ranges::find(devices, blocker.device) - devices.begin());
        if (!blocker.is_certain) continue;
        if (other == std::ssize(devices)) {
          trace.outside.push_back(blocker);
        } else if (std::ranges::binary_search(absent, other)) {
          late.insert(other);
        } else {
          continue;  // The blocker has arrived at this creation.
        }
        is_only_waiting = true;
      }
      if (!is_only_waiting) late.insert(rank);
    }
    trace.late.assign(late.begin(), late.end());
    std::ranges::set_difference(absent, late,
                                std::back_inserter(trace.held_up));
    return trace.held_up.empty() ? absence
                                 : BlameCause(absence, trace, devices);
  }

  Waits FindWaits() const {
    Waits waits;
    for (const CreationWait* creation : creations_) {
      const Blockers blockers = FindWaitOf(*creation);
      for (const int rank : creation->local_ranks())
        waits.insert({creation->devices()[rank], {nullptr, blockers}});
    }
    // With only one clique, there is no other clique to publish its waits in.
    if (cliques_.size() == 1) return waits;
    for (const Tracked& tracked : cliques_) {
      const CliqueView& clique = *tracked.clique;
      if (tracked.has_failed) continue;
      MachineStates states(clique);
      for (const int rank : clique.local_ranks) {
        if (auto blockers = FindWaitIn(clique, rank, states))
          waits.insert({clique.devices[rank], {&clique, *std::move(blockers)}});
      }
    }
    return waits;
  }

  // Whether the wait `failed` still explains why `rank` is absent from the
  // clique `tracked`. It does for one timeout, unless the clique was created
  // after the wait failed, or the rank has made a call in it since.
  static bool StillExplains(const FailedWait& failed, const Tracked& tracked,
                            int rank) {
    const CliqueView& clique = *tracked.clique;
    if (failed.time < tracked.creation_time ||
        WallClock::now() - failed.time > clique.timeout.get())
      return false;
    const auto calls = clique.node_state->recorder(rank).calls().Latest(1);
    return calls.empty() || std::chrono::nanoseconds(calls[0].unix_time_ns) <
                                failed.time.time_since_epoch();
  }

  // Merges the blockers that the device of `rank` has in all the other cliques.
  std::optional<Blockers> BlockersOutside(const Tracked& tracked, int rank,
                                          const Waits& waits) const {
    const int64_t device = tracked.clique->devices[rank];
    std::optional<Blockers> all;
    const auto add = [&](const Blockers& blockers) {
      if (!all.has_value()) all.emplace();
      all->insert(all->end(), blockers.begin(), blockers.end());
    };
    for (auto [next, end] = waits.equal_range(device); next != end; ++next) {
      if (next->second.clique != tracked.clique.get())
        add(next->second.blockers);
    }
    if (const auto failed = failed_waits_.find(device);
        failed != failed_waits_.end() &&
        StillExplains(failed->second, tracked, rank))
      add(failed->second.blockers);
    if (all.has_value()) all = KeepBestBlockers(*std::move(all));
    return all;
  }

  std::mutex mutex_;
  std::list<Tracked> cliques_;
  std::set<const CreationWait*> creations_;
  std::map<int64_t, FailedWait> failed_waits_;  // Each device's latest.
  // These two let Publish return quickly in a process that waits for nothing.
  // The states are those of the local ranks in cliques that have not failed.
  std::vector<const WaitState*> healthy_states_;
  bool may_have_blockers_ = false;
};

}  // namespace

Subscription TrackWaits(std::shared_ptr<const CliqueView> clique,
                        const CancellationToken& token) {
  ProcessWaits& waits = PerProcess<ProcessWaits>();
  const auto position = waits.Add(std::move(clique));
  Subscription on_failure =
      token.Subscribe([&waits, position](const absl::Status& cause) {
        waits.NoteFailure(position, cause);
      });
  return Subscription(
      [&waits, position, on_failure = std::move(on_failure)]() mutable {
        on_failure.Reset();
        waits.Remove(position);
      });
}

void PublishProcessWaits() { PerProcess<ProcessWaits>().Publish(); }

void SettleProcessWaits() {
  // A stale blocker goes round a cycle of cliques until it has used up its
  // hops.
  for (int round = 0; round < 2 * kMaxBlockerHops; ++round) {
    if (!PerProcess<ProcessWaits>().Publish()) return;
  }
}

std::vector<int64_t> FindAwaitedDevices(const CliqueView& clique, int rank) {
  const WaitState& waits = clique.node_state->waits(rank);
  if (!waits.is_waiting_in_this_clique() && !waits.blockers().has_value())
    return {};
  std::set<int64_t> devices;
  const std::vector<RankState> states =
      ReadStates(clique, clique.node_state->ranks());
  for (const Blocker& blocker : FindBlockersOf(clique, rank, states)) {
    if (blocker.is_certain && clique.RankOf(blocker) != rank)
      devices.insert(blocker.device);
  }
  return {devices.begin(), devices.end()};
}

CreationWait::CreationWait(std::vector<int64_t> devices,
                           std::vector<int> local_ranks)
    : devices_(std::move(devices)), local_ranks_(std::move(local_ranks)) {
  if (local_ranks_.size() < devices_.size())
    PerProcess<ProcessWaits>().Add(this);
}

CreationWait::~CreationWait() { PerProcess<ProcessWaits>().Remove(this); }

absl::Status CreationWait::End(const absl::Status& outcome) {
  ProcessWaits& waits = PerProcess<ProcessWaits>();
  if (absl::IsDeadlineExceeded(outcome)) SettleProcessWaits();
  absl::Status cause =
      outcome.ok() ? outcome : waits.NoteFailure(*this, outcome);
  waits.Remove(this);
  return cause;
}

}  // namespace coterie
