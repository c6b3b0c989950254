#include "clients/cli/diagnose/divergence.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace coterie::cli {
namespace {

using Finding = std::optional<Divergence>;
using Ranks = std::set<int>;

// Calls that every rank must make in the same order.
struct Series {
  const char* noun;
  Calls RankRecord::* calls;
};
constexpr Series kCollectives = {"collective", &RankRecord::collectives};
constexpr Series kMeetings = {"meeting", &RankRecord::meetings};

// A call that some ranks have made, and that cannot end without others.
struct Wait {
  Ranks waiting;
  Ranks missing;
  std::string call;
  bool is_transfer = false;
};

const Calls& CallsWith(const std::map<int, Calls>& by_peer, int peer) {
  static const Calls& none = *new Calls;
  const auto found = by_peer.find(peer);
  return found != by_peer.end() ? found->second : none;
}

// Nothing if they may all have dropped out of the ring.
std::optional<uint64_t> NumMade(const RankRecord& rank, const Calls& calls) {
  if (&calls == &rank.collectives) return rank.num_collectives;
  if (!calls.empty()) return calls.rbegin()->first;
  return rank.has_lost_calls ? std::nullopt : std::optional<uint64_t>(0);
}

std::string DescribeLastCall(const CliqueRecord& clique, const Ranks& ranks) {
  const RankRecord& first = clique.ranks.at(*ranks.begin());
  const std::string who =
      ranks.size() == 1 ? "it" : FormatRanks({*ranks.begin()});
  if (!first.last_call.empty()) {
    return absl::StrCat(who, " last made ", first.last_call);
  }
  return who + " made no call";
}

// `sides` has the ranks that made each form of the call.
Divergence DescribeSides(const Series& series, uint64_t number,
                         const std::map<std::string, Ranks>& sides) {
  std::vector<std::pair<Ranks, std::string>> parties;
  parties.reserve(sides.size());
  for (const auto& [call, ranks] : sides) parties.emplace_back(ranks, call);
  std::ranges::sort(parties);
  std::ranges::stable_sort(parties, std::greater(), [](const auto& party) {
    return party.first.size();
  });
  const bool has_majority = parties[0].first.size() > parties[1].first.size();

  Ranks odd;
  std::vector<std::string> clauses;
  for (const auto& [ranks, call] : parties) {
    if (!has_majority || !clauses.empty())
      odd.insert(ranks.begin(), ranks.end());
    clauses.push_back(absl::StrCat(FormatRanks(ranks), " made ", call));
  }
  return {absl::StrCat("different_", series.noun), odd,
          absl::StrCat(FormatRanks(odd),
                       has_majority ? " diverged at " : " disagree about ",
                       series.noun, " ", number, ": ",
                       absl::StrJoin(clauses, "; "))};
}

Finding FindDifferentCall(const CliqueRecord& clique, const Series& series) {
  std::map<uint64_t, std::map<std::string, Ranks>> sides_by_number;
  for (const auto& [rank, record] : clique.ranks) {
    for (const auto& [number, call] : record.*series.calls) {
      sides_by_number[number][call].insert(rank);
    }
  }
  for (const auto& [number, sides] : sides_by_number) {
    if (sides.size() > 1) return DescribeSides(series, number, sides);
  }
  return std::nullopt;
}

Finding FindDifferentTransfer(const CliqueRecord& clique) {
  for (const auto& [sender, record] : clique.ranks) {
    for (const auto& [receiver, sends] : record.sends) {
      if (!clique.ranks.contains(receiver)) continue;
      const Calls& receives =
          CallsWith(clique.ranks.at(receiver).receives, sender);
      for (const auto& [number, sent] : sends) {
        const auto received = receives.find(number);
        if (received == receives.end() || received->second == sent) continue;
        return Divergence{
            "different_transfer",
            {sender, receiver},
            absl::StrCat(FormatRanks({sender, receiver}),
                         " disagree about transfer ", number, ": rank ", sender,
                         " sends ", sent, "; rank ", receiver, " receives ",
                         received->second)};
      }
    }
  }
  return std::nullopt;
}

Finding FindDeath(const CliqueRecord& clique) {
  Ranks dead;
  for (const auto& [rank, record] : clique.ranks) {
    // A rank that is not blamed died after the failure, perhaps of it.
    if (record.is_dead &&
        (!clique.failure || clique.failure->ranks_at_fault.contains(rank))) {
      dead.insert(rank);
    }
  }
  if (dead.empty()) return std::nullopt;
  return Divergence{"died", dead,
                    absl::StrCat(FormatRanks(dead), " died; ",
                                 DescribeLastCall(clique, dead))};
}

// What a machine that has gone down looks like from the others.
Finding FindBlamedWithoutRecord(const CliqueRecord& clique) {
  if (!clique.failure) return std::nullopt;
  Ranks silent = clique.failure->ranks_at_fault;
  std::erase_if(silent, [&](int rank) { return clique.ranks.contains(rank); });
  if (silent.empty()) return std::nullopt;
  return Divergence{
      "no_record", silent,
      FormatRanks(silent) + ", which the failure blames, left no record"};
}

// The first call of the series that some rank has yet to make.
void AddWait(const CliqueRecord& clique, const Series& series,
             std::vector<Wait>& waits) {
  std::map<uint64_t, Ranks> by_count;
  for (const auto& [rank, record] : clique.ranks) {
    if (const auto count = NumMade(record, record.*series.calls)) {
      by_count[*count].insert(rank);
    }
  }
  if (by_count.size() < 2) return;
  auto slowest = by_count.extract(by_count.begin());
  const uint64_t number = slowest.key() + 1;
  Wait wait = {.missing = std::move(slowest.mapped()),
               .call = absl::StrCat(series.noun, " ", number)};
  for (auto& [count, ranks] : by_count) wait.waiting.merge(ranks);
  for (const int rank : wait.waiting) {
    const Calls& calls = clique.ranks.at(rank).*series.calls;
    if (!calls.contains(number)) continue;
    wait.call += ", " + calls.at(number);
    break;
  }
  waits.push_back(std::move(wait));
}

// The first of `rank`'s sends, or receives, that each peer has yet to match.
void AddTransferWaits(const CliqueRecord& clique, int rank, bool sends,
                      std::vector<Wait>& waits) {
  const RankRecord& own = clique.ranks.at(rank);
  for (const auto& [peer, calls] : sends ? own.sends : own.receives) {
    if (!clique.ranks.contains(peer)) continue;
    const RankRecord& other = clique.ranks.at(peer);
    const auto matched =
        NumMade(other, CallsWith(sends ? other.receives : other.sends, rank));
    if (!matched || *matched >= calls.rbegin()->first) continue;
    const uint64_t number = *matched + 1;
    waits.push_back(
        {{rank},
         {peer},
         absl::StrCat(sends ? "send " : "receive ", number,
                      sends ? " to rank " : " from rank ", peer,
                      calls.contains(number) ? " " + calls.at(number) : ""),
         /*is_transfer=*/true});
  }
}

std::vector<Wait> FindWaits(const CliqueRecord& clique) {
  std::vector<Wait> waits;
  AddWait(clique, kCollectives, waits);
  AddWait(clique, kMeetings, waits);
  for (const auto& [rank, record] : clique.ranks) {
    AddTransferWaits(clique, rank, /*sends=*/true, waits);
    AddTransferWaits(clique, rank, /*sends=*/false, waits);
  }
  return waits;
}

Divergence DescribeStop(const CliqueRecord& clique, const Wait& wait,
                        const Ranks& idle) {
  const bool have_left = std::ranges::all_of(
      idle, [&](int rank) { return clique.ranks.at(rank).has_left; });
  return {wait.is_transfer ? "unmatched_transfer" : "stopped_short", idle,
          absl::StrCat(FormatRanks(idle),
                       have_left ? " left the clique" : " stopped",
                       wait.is_transfer ? " without matching " : " short of ",
                       wait.call, ", which ", FormatRanks(wait.waiting),
                       " made; ", DescribeLastCall(clique, idle))};
}

// Every rank that is waited for is waiting too, so following them must loop.
Divergence DescribeDeadlock(const std::vector<Wait>& waits) {
  std::vector<const Wait*> path;
  const Wait* next = &waits.front();
  while (std::ranges::find(path, next) == path.end()) {
    path.push_back(next);
    next = &*std::ranges::find_if(waits, [&](const Wait& wait) {
      return wait.waiting.contains(*path.back()->missing.begin());
    });
  }
  path.erase(path.begin(), std::ranges::find(path, next));

  Ranks ranks;
  std::vector<std::string> clauses;
  for (const Wait* wait : path) {
    ranks.insert(wait->missing.begin(), wait->missing.end());
    clauses.push_back(
        absl::StrCat(FormatRanks(wait->waiting), " in ", wait->call));
  }
  return {"deadlock", ranks,
          absl::StrCat(FormatRanks(ranks),
                       " wait for each other: ", absl::StrJoin(clauses, "; "))};
}

// Ranks that wait for a stopped one inside a call have made as few calls as it
// has, and only the failure tells them apart.
Ranks NarrowToBlamed(const CliqueRecord& clique, const Ranks& idle) {
  Ranks blamed = clique.failure ? clique.failure->ranks_at_fault : Ranks();
  std::erase_if(blamed, [&](int rank) { return !idle.contains(rank); });
  return blamed.empty() ? idle : blamed;
}

// No rank of the clique is at fault, whatever calls its ranks have made.
Finding FindCauseOutside(const CliqueRecord& clique) {
  if (!clique.failure || !clique.failure->ranks_at_fault.empty())
    return std::nullopt;
  const std::set<int64_t>& devices = clique.failure->devices_at_fault;
  if (devices.empty()) return std::nullopt;
  return Divergence{
      "other_clique",
      {},
      absl::StrCat("its ranks were held up in another clique, by ",
                   devices.size() == 1 ? "device " : "devices ",
                   absl::StrJoin(devices, ", "))};
}

// At a deadline the plugin saw which ranks were really waiting. The records
// show only their calls, and a send that has no receive may have ended all the
// same.
Finding FindTracedStall(const CliqueRecord& clique) {
  if (!clique.failure || !clique.failure->has_traced_blame ||
      clique.failure->code != "DEADLINE_EXCEEDED")
    return std::nullopt;
  const Ranks& blamed = clique.failure->ranks_at_fault;
  if (blamed.empty()) return std::nullopt;
  const std::vector<Wait> waits = FindWaits(clique);
  const auto misses_blamed = [&](const Wait& wait) {
    return std::ranges::any_of(wait.missing,
                               [&](int rank) { return blamed.contains(rank); });
  };
  if (clique.failure->is_deadlock) {
    std::vector<std::string> clauses;
    for (const int rank : blamed) {
      const auto own = std::ranges::find_if(waits, [&](const Wait& wait) {
        return wait.waiting.contains(rank) && misses_blamed(wait);
      });
      if (own != waits.end())
        clauses.push_back(absl::StrCat("rank ", rank, " in ", own->call));
    }
    return Divergence{
        "deadlock", blamed,
        absl::StrCat(
            FormatRanks(blamed),
            blamed.size() == 1
                ? " waits in another clique, for ranks that wait for it"
                : " wait for each other",
            clauses.empty() ? "" : ": ", absl::StrJoin(clauses, "; "))};
  }
  const auto missed = std::ranges::find_if(waits, misses_blamed);
  if (missed != waits.end()) return DescribeStop(clique, *missed, blamed);
  return Divergence{"stopped_short", blamed,
                    absl::StrCat(FormatRanks(blamed), " did not arrive; ",
                                 DescribeLastCall(clique, blamed))};
}

Finding FindStall(const CliqueRecord& clique) {
  const std::vector<Wait> waits = FindWaits(clique);
  if (waits.empty()) return std::nullopt;
  Ranks held_up;
  for (const Wait& wait : waits) {
    held_up.insert(wait.waiting.begin(), wait.waiting.end());
  }
  for (const Wait& wait : waits) {
    Ranks idle = wait.missing;
    std::erase_if(idle, [&](int rank) { return held_up.contains(rank); });
    if (!idle.empty())
      return DescribeStop(clique, wait, NarrowToBlamed(clique, idle));
  }
  return DescribeDeadlock(waits);
}

}  // namespace

Divergence FindDivergence(const CliqueRecord& clique) {
  // Causes come before what they may bring about.
  if (Finding found = FindDifferentCall(clique, kCollectives)) return *found;
  if (Finding found = FindDifferentCall(clique, kMeetings)) return *found;
  if (Finding found = FindDifferentTransfer(clique)) return *found;
  if (Finding found = FindDeath(clique)) return *found;
  if (Finding found = FindBlamedWithoutRecord(clique)) return *found;
  if (Finding found = FindCauseOutside(clique)) return *found;
  if (Finding found = FindTracedStall(clique)) return *found;
  if (Finding found = FindStall(clique)) return *found;
  return {"none", {}, "no rank diverged in the recorded calls"};
}

std::string FormatRanks(const std::set<int>& ranks) {
  // Shorter runs read better spelled out.
  constexpr int kShortestRange = 8;
  constexpr size_t kMostItems = 32;
  std::vector<std::string> items;
  auto next = ranks.begin();
  while (next != ranks.end() && items.size() < kMostItems) {
    int length = 1;
    while (ranks.contains(*next + length)) ++length;
    if (length < kShortestRange) length = 1;
    items.push_back(length == 1 ? absl::StrCat(*next)
                                : absl::StrCat(*next, "-", *next + length - 1));
    std::advance(next, length);
  }
  const auto num_left_out = std::distance(next, ranks.end());
  return absl::StrCat(
      ranks.size() == 1 ? "rank " : "ranks ", absl::StrJoin(items, ", "),
      num_left_out == 0 ? "" : absl::StrCat(" and ", num_left_out, " more"));
}

}  // namespace coterie::cli
