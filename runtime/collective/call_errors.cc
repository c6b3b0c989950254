// Composes the error messages of failed calls.
#include "runtime/collective/call_errors.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"

namespace coterie {

std::string ToString(const Signature& signature) {
  if (MovesNoData(signature.operation)) return NameOf(signature.operation);
  std::string text =
      absl::StrCat(NameOf(signature.operation), "(", NameOf(signature.type));
  if (HasSharedCounts(signature.operation)) {
    absl::StrAppend(&text, ", counts with sum ", signature.count,
                    " and digest ", static_cast<uint32_t>(signature.root));
  } else if (!IsPairwise(signature.operation) ||
             signature.operation == Operation::kTransfer) {
    // An uneven all-to-all has no single count to show, but a send or a receive
    // has.
    absl::StrAppend(&text, ", count ", signature.count);
  }
  if (Normalizes(signature.operation))
    absl::StrAppend(&text, " in rows of ", signature.root);
  if (Reduces(signature.operation)) {
    absl::StrAppend(&text, ", ", NameOf(signature.reduction));
  }
  if (HasRoot(signature.operation)) {
    absl::StrAppend(&text, ", root ", signature.root);
  }
  for (const auto& [name, placement] :
       {std::pair{"send", signature.send}, {"recv", signature.recv}}) {
    if (placement == Placement::RegisteredByGraph())
      absl::StrAppend(&text, ", ", name, " registered by a graph");
    if (placement.window() == 0) continue;
    absl::StrAppend(&text, ", ", name, " in symmetric memory ",
                    placement.window(), " at offset ", placement.offset());
  }
  return text + ")";
}

absl::Status DisagreementError(absl::string_view subject,
                               absl::Span<const std::string> sides) {
  std::map<absl::string_view, std::vector<int>> ranks_by_side;
  size_t num_unknown = 0;
  for (size_t rank = 0; rank < sides.size(); ++rank) {
    if (sides[rank].empty()) {
      ++num_unknown;
      continue;
    }
    ranks_by_side[sides[rank]].push_back(static_cast<int>(rank));
  }
  std::vector<std::vector<int>> parties;
  parties.reserve(ranks_by_side.size());
  for (auto& [side, ranks] : ranks_by_side) parties.push_back(std::move(ranks));
  // The ranks of a party have the same side. The largest party comes first, and
  // a tie goes to the party with the lowest rank.
  std::ranges::sort(parties, [](const auto& a, const auto& b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });

  std::string message = absl::StrCat("ranks disagree about ", subject, ": ");
  std::vector<int> at_fault;
  for (const std::vector<int>& party : parties) {
    if (&party != parties.data()) {
      message += "; ";
      at_fault.insert(at_fault.end(), party.begin(), party.end());
    }
    absl::StrAppend(&message, FormatRanks(party),
                    party.size() == 1 ? " has " : " have ", sides[party[0]]);
  }
  if (num_unknown != 0 && parties.size() > 1 &&
      parties[0].size() <= parties[1].size() + num_unknown) {
    return absl::FailedPreconditionError(
        message +
        "; too few ranks have come to this call to tell which side is wrong");
  }
  return Blame(absl::FailedPreconditionError(message), std::move(at_fault));
}

absl::Status MismatchError(uint64_t sequence,
                           absl::Span<const Signature> calls) {
  std::vector<std::string> sides;
  sides.reserve(calls.size());
  for (const Signature& call : calls) sides.push_back(ToString(call));
  return DisagreementError(absl::StrCat("collective ", sequence), sides);
}

absl::Status TransferMismatchError(int sender, const Signature& sent,
                                   int receiver, const Signature& expected) {
  return Blame(absl::FailedPreconditionError(
                   absl::StrCat("ranks disagree about a transfer: rank ",
                                sender, " sends ", ToString(sent), "; rank ",
                                receiver, " receives ", ToString(expected))),
               {sender, receiver});
}

absl::Status AbsenceError(int rank, absl::string_view activity,
                          Duration timeout, std::vector<int> absent,
                          int num_ranks) {
  std::string message = absl::StrCat("rank ", rank, " waited ",
                                     ToString(timeout), " in ", activity);
  if (absent.empty())
    return WithWaiter(absl::DeadlineExceededError(message), rank);
  std::ranges::sort(absent);
  absent.erase(std::ranges::unique(absent).begin(), absent.end());
  std::vector<int> arrived;
  for (int each = 0; each < num_ranks; ++each) {
    if (!std::ranges::binary_search(absent, each)) arrived.push_back(each);
  }
  message = DescribeAbsence(absent) + message;
  if (!arrived.empty())
    absl::StrAppend(&message, "; ", FormatRanks(arrived), " arrived");
  return WithWaiter(
      Blame(absl::DeadlineExceededError(message), std::move(absent)), rank);
}

absl::Status LateSignalError(int rank, int peer, int signal, Duration timeout) {
  return AbsenceError(rank, absl::StrCat("a wait for signal ", signal), timeout,
                      {peer});
}

std::string DescribeAbsence(absl::Span<const int> absent) {
  return FormatRanks(absent) + " did not arrive: ";
}

absl::Status DeathError(std::vector<int> dead) {
  const std::string who = FormatRanks(dead);
  return Blame(
      absl::UnavailableError(absl::StrCat("the process of ", who, " has died")),
      std::move(dead));
}

absl::Status DepartureError(int rank, int caller) {
  return Blame(
      absl::UnavailableError(absl::StrCat(
          "rank ", rank, " has exited or destroyed the clique, but rank ",
          caller, " has made a call that needs it")),
      {rank});
}

absl::Status UnreachableError(int rank, absl::string_view reason) {
  return Blame(
      absl::UnavailableError(absl::StrCat(
          "rank ", rank, " cannot be reached over the network: ",
          reason.empty() ? "it has died, has left the clique, or is cut off"
                         : reason)),
      {rank});
}

absl::Status BlameStopped(const absl::Status& failure,
                          std::vector<int> stopped) {
  if (stopped.empty() || !absl::IsDeadlineExceeded(failure)) return failure;
  const std::string finding =
      absl::StrCat("the process of ", FormatRanks(stopped), " is stopped");
  const absl::Status named = absl::StartsWith(failure.message(), finding)
                                 ? failure
                                 : Annotate(failure, finding);
  return Blame({named.code(), named.message()}, std::move(stopped));
}

std::string DescribeCollective(uint64_t sequence, const Signature& signature) {
  return absl::StrCat("collective ", sequence, ", ", ToString(signature));
}

}  // namespace coterie
