// Turns the ranks' states into a failure's blame and its message.
#include "runtime/fault/blame_analysis.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "runtime/base/blame.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

template <typename Condition>
std::vector<int> RanksWhere(absl::Span<const RankState> states,
                            Condition holds) {
  std::vector<int> ranks;
  for (const RankState& state : states) {
    if (holds(state)) ranks.push_back(state.rank);
  }
  return ranks;
}

// Returns `status` with `suffix` after its message, and the same blame.
absl::Status Append(const absl::Status& status, absl::string_view suffix) {
  absl::Status longer(status.code(), absl::StrCat(status.message(), suffix));
  status.ForEachPayload([&](absl::string_view name, const absl::Cord& bytes) {
    longer.SetPayload(name, bytes);
  });
  return longer;
}

// Describes the cause that `trace` has found. The text ends with ": ", and goes
// before the message of the wait that timed out.
std::string DescribeCause(const WaitTrace& trace,
                          absl::Span<const int64_t> outside) {
  std::string text;
  if (trace.deadlocked.size() == 1) {
    text = absl::StrCat(FormatRanks(trace.deadlocked),
                        " waits in another clique, in what looks like a "
                        "deadlock: ");
  } else if (!trace.deadlocked.empty()) {
    text = absl::StrCat(FormatRanks(trace.deadlocked),
                        " are in a deadlock, waiting for each other: ");
  }
  if (!outside.empty()) {
    absl::StrAppend(&text, FormatDevices(outside),
                    " did not arrive in another clique: ");
  }
  if (!trace.late.empty()) text += DescribeAbsence(trace.late);
  if (text.empty() && !trace.outside.empty())
    text = "a device on another machine did not arrive in another clique: ";
  return text;
}

// Traces the missed deadline `absence` to the ranks at which the waits end.
absl::Status FollowWaits(const absl::Status& absence, const CliqueView& clique,
                         std::vector<RankState>& states) {
  std::vector<int> first = RanksAtFault(absence);
  const bool names_nobody = first.empty();
  const std::optional<int> waiter = WaiterOf(absence);
  // The error is more recent than the waiting rank's state, so its ranks
  // replace those in the state. An error from NCCL lists all the peers of a
  // launch, some of which may have done their part, so they only become
  // partners.
  if (waiter.has_value() && !first.empty()) {
    RankState& state = states[*waiter];
    (state.is_in_nccl && state.awaited.empty() ? state.partners
                                               : state.awaited) = first;
  }
  if (waiter.has_value() && (!first.empty() || states[*waiter].is_in_nccl))
    first = {*waiter};

  WaitTrace trace = TraceWaits(
      states, clique.num_ranks(), first,
      [&](const Blocker& blocker) { return clique.RankOf(blocker); });
  std::vector<int> arrived;
  if (names_nobody) {
    arrived = RanksWhere(states, [](const RankState& state) {
      return state.is_in_nccl && state.partners.empty();
    });
  }
  std::erase_if(trace.held_up, [&](int rank) {
    return rank == waiter || std::ranges::binary_search(arrived, rank);
  });
  return BlameCause(
      arrived.empty()
          ? absence
          : Append(absence, "; " + FormatRanks(arrived) + " arrived"),
      trace, clique.devices);
}

// For each machine, the machines that have stopped hearing from it over the
// network, although its ranks answer through the store.
using Silences = std::map<int, std::set<int>>;

Silences FindSilences(const CliqueView& clique,
                      absl::Span<const RankState> states) {
  Silences silences;
  for (const RankState& state : states) {
    for (const int other : state.unanswered)
      silences[clique.machines[other]].insert(clique.machines[state.rank]);
  }
  return silences;
}

// The message of a wait that has timed out, less the ranks that it waited for.
std::string WithoutBlame(const absl::Status& absence) {
  return absl::StrReplaceAll(absence.message(),
                             {{DescribeAbsence(RanksAtFault(absence)), ""}});
}

// A link is cut if the machines at its ends miss each other. This blames the
// end that more machines miss, or else the later one. So a machine that has
// lost its network is blamed, and the others can regroup without it. Returns OK
// if no link is cut.
absl::Status BlameCutLinks(const absl::Status& absence,
                           const CliqueView& clique, const Silences& silences) {
  std::set<int> cut_off;
  std::set<int> others;
  for (const auto& [low, missed_by] : silences) {
    for (const int high : missed_by) {
      const auto far_end = silences.find(high);
      if (high < low || far_end == silences.end() ||
          !far_end->second.contains(low))
        continue;
      const bool blames_low = missed_by.size() > far_end->second.size();
      cut_off.insert(blames_low ? low : high);
      others.insert(blames_low ? high : low);
    }
  }
  if (cut_off.empty()) return absl::OkStatus();
  const auto ranks_of = [&](const std::set<int>& machines) {
    std::vector<int> ranks;
    for (int rank = 0; rank < clique.num_ranks(); ++rank) {
      if (machines.contains(clique.machines[rank])) ranks.push_back(rank);
    }
    return ranks;
  };
  return Blame(
      absl::DeadlineExceededError(absl::StrCat(
          "the network link between ", FormatRanks(ranks_of(cut_off)), " and ",
          FormatRanks(ranks_of(others)), " is cut: ", WithoutBlame(absence))),
      ranks_of(cut_off));
}

// Nothing is known of a rank that did not answer, so any other rank may be
// waiting for it.
absl::Status BlameSilent(const absl::Status& failure,
                         const std::vector<int>& silent) {
  return Blame(
      {failure.code(), absl::StrCat("no answer from ", FormatRanks(silent),
                                    " (dead, stopped or cut off): ",
                                    RanksAtFault(failure) == silent
                                        ? std::string(failure.message())
                                        : WithoutBlame(failure))},
      silent);
}

absl::Status FindFault(const absl::Status& failure, const CliqueView& clique,
                       std::vector<RankState>& states) {
  const std::vector<int> silent =
      RanksWhere(states, [](const RankState& state) {
        return state.presence == Presence::kSilent;
      });
  if (silent.empty()) {
    if (!absl::IsDeadlineExceeded(failure)) return failure;
    absl::Status cut =
        BlameCutLinks(failure, clique, FindSilences(clique, states));
    return cut.ok() ? FollowWaits(failure, clique, states) : cut;
  }
  return BlameSilent(failure, silent);
}

// Lists each rank's last call. Ranks with the same presence and last call are
// grouped, and the ranks at fault come first.
std::string ListLastCalls(absl::Span<const RankState> states,
                          const std::vector<int>& at_fault) {
  constexpr size_t kMaxListed = 16;
  std::map<std::pair<bool, std::string>, std::vector<int>> ranks_by_call;
  for (const RankState& state : states) {
    if (state.presence == Presence::kSilent) continue;
    ranks_by_call[{!std::ranges::binary_search(at_fault, state.rank),
                   absl::StrCat(" (", NameOf(state.presence),
                                "): ", state.last_call)}]
        .push_back(state.rank);
  }
  std::vector<std::string> parts;
  for (const auto& [call, ranks] : ranks_by_call) {
    if (parts.size() == kMaxListed)
      return absl::StrJoin(parts, "; ") + "; and more";
    parts.push_back(FormatRanks(ranks) + call.second);
  }
  return absl::StrJoin(parts, "; ");
}

}  // namespace

absl::Status AttributeFailure(const absl::Status& failure,
                              const CliqueView& clique,
                              std::vector<RankState> states) {
  const absl::Status blamed = FindFault(failure, clique, states);
  return Append(blamed,
                ". Last calls: " + ListLastCalls(states, RanksAtFault(blamed)));
}

LocalBlame AttributeWithoutStore(const absl::Status& failure,
                                 const CliqueView& clique) {
  const std::vector<int> absent = RanksAtFault(failure);
  if (!absl::IsDeadlineExceeded(failure) || absent.empty()) return {failure};
  const std::vector<int> stopped = clique.find_stopped();
  const std::vector<RankState> states =
      ReadStates(clique, clique.node_state->ranks(), stopped);
  if (!stopped.empty()) return {BlameStopped(failure, stopped)};
  // NCCL does not say which ranks it waits for.
  if (std::ranges::any_of(states, &RankState::is_in_nccl)) return {failure};

  std::set<int> unanswered;
  for (const RankState& state : states)
    unanswered.insert(state.unanswered.begin(), state.unanswered.end());
  if (!unanswered.empty())
    return {BlameSilent(failure, {unanswered.begin(), unanswered.end()})};

  WaitTrace trace = TraceWaits(
      states, clique.num_ranks(), absent,
      [&](const Blocker& blocker) { return clique.RankOf(blocker); });
  const bool is_guess = trace.late.empty() && !trace.unseen.empty();
  if (is_guess) trace.late = trace.unseen;
  if (trace.late.empty()) return {failure};
  return {BlameCause(failure, trace, clique.devices), is_guess};
}

absl::Status BlameCause(const absl::Status& absence, const WaitTrace& trace,
                        absl::Span<const int64_t> devices) {
  std::vector<int> ranks;
  std::ranges::merge(trace.late, trace.deadlocked, std::back_inserter(ranks));
  std::set<int64_t> certain;
  for (const Blocker& blocker : trace.outside) {
    if (blocker.is_certain) certain.insert(blocker.device);
  }
  std::vector<int64_t> at_fault(certain.begin(), certain.end());

  std::string message(absence.message());
  if (const std::vector<int> absent = RanksAtFault(absence);
      absent != ranks || !trace.deadlocked.empty() || !at_fault.empty()) {
    message = DescribeCause(trace, at_fault) +
              absl::StrReplaceAll(message, {{DescribeAbsence(absent), ""}});
  }
  if (!trace.held_up.empty()) {
    absl::StrAppend(&message, "; ", FormatRanks(trace.held_up),
                    trace.held_up.size() == 1 ? " is" : " are",
                    " only waiting");
  }
  for (const int rank : ranks) at_fault.push_back(devices[rank]);
  const absl::Status blamed = WithDevicesAtFault(
      Blame(absl::DeadlineExceededError(message), std::move(ranks)),
      std::move(at_fault));
  return trace.deadlocked.empty() ? blamed : MarkAsDeadlock(blamed);
}

}  // namespace coterie
