#include "runtime/health/rank_state.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/blame.h"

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

// Those that have launched the least. Replays are not counted, so failing that,
// those whose streams are not waiting when another's is.
std::vector<int> FindLaggards(absl::Span<const RankState> states) {
  const uint64_t fewest =
      std::ranges::min(states, {}, &RankState::num_collectives).num_collectives;
  std::vector<int> laggards = RanksWhere(states, [&](const RankState& state) {
    return state.num_collectives == fewest;
  });
  if (laggards.size() == states.size())
    laggards = RanksWhere(
        states, [](const RankState& state) { return !state.is_waiting; });
  if (laggards.size() == states.size()) laggards.clear();
  return laggards;
}

absl::Status FindFault(const absl::Status& failure,
                       absl::Span<const RankState> states) {
  const std::vector<int> silent =
      RanksWhere(states, [](const RankState& state) {
        return state.presence == Presence::kSilent;
      });
  if (!silent.empty()) {
    return Blame(
        Annotate(failure, absl::StrCat("no answer from ", FormatRanks(silent),
                                       " (dead, stopped or cut off)")),
        silent);
  }
  const std::vector<int> absent = FindLaggards(states);
  if (!absl::IsDeadlineExceeded(failure) || absent.empty()) return failure;
  const std::vector<int> arrived =
      RanksWhere(states, [&](const RankState& state) {
        return state.is_waiting &&
               !std::ranges::binary_search(absent, state.rank);
      });
  return Blame(absl::DeadlineExceededError(absl::StrCat(
                   FormatRanks(absent), " did not arrive: ", failure.message(),
                   arrived.empty()
                       ? ""
                       : absl::StrCat("; ", FormatRanks(arrived), " arrived"))),
               absent);
}

// Ranks that are alike are listed together, and those at fault come first.
std::string ListLastCalls(absl::Span<const RankState> states,
                          const std::vector<int>& at_fault) {
  constexpr size_t kMostShown = 16;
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
    if (parts.size() == kMostShown)
      return absl::StrJoin(parts, "; ") + "; and more";
    parts.push_back(FormatRanks(ranks) + call.second);
  }
  return absl::StrJoin(parts, "; ");
}

}  // namespace

std::vector<RankState> ReadStates(const BulletinBoard& board,
                                  absl::Span<const int> ranks) {
  std::vector<RankState> states;
  for (const int rank : ranks) {
    const Logbook logbook = board.logbook(rank);
    // Two, since the rank may be writing one.
    const std::vector<FlightEntry> calls = logbook.calls().Latest(2);
    states.push_back({rank, board.presence(rank), logbook.num_collectives(),
                      logbook.is_waiting(),
                      calls.empty() ? "none" : calls.back().ToString()});
  }
  return states;
}

absl::Status Explain(const absl::Status& failure,
                     absl::Span<const RankState> states) {
  const absl::Status blamed =
      RanksAtFault(failure).empty() ? FindFault(failure, states) : failure;
  const std::vector<int> at_fault = RanksAtFault(blamed);
  return Blame({blamed.code(), absl::StrCat(blamed.message(), ". Last calls: ",
                                            ListLastCalls(states, at_fault))},
               at_fault);
}

}  // namespace coterie
