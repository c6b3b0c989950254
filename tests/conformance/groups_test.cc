#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

void EndAndAwait(const Rank& rank) {
  Coterie_Event* event = nullptr;
  EndGroup(rank, {.event = &event});
  const client::Event owner(event);
  client::Event_Await({.event = event});
}

// A small and a large call of every operation, which may take different routes.
std::vector<CheckedCall> MixedCheckedCalls(Rank& rank) {
  std::vector<CheckedCall> checked_calls;
  for (const Operation operation : kAllOperations) {
    checked_calls.emplace_back(rank, Call{.operation = operation, .count = 5});
    checked_calls.emplace_back(rank,
                               Call{.operation = operation, .count = 20'011});
  }
  return checked_calls;
}

RANK_TEST(NestedGroupsRunAtTheOutermostEnd, kEveryTarget) {
  const std::vector<CheckedCall> checked_calls = MixedCheckedCalls(rank);
  BeginGroup(rank);
  for (const CheckedCall& checked : checked_calls) {
    BeginGroup(rank);
    checked.Launch();
    EndGroup(rank);
  }
  for (const CheckedCall& checked : checked_calls) checked.VerifyUntouched();
  EndGroup(rank);
  for (const CheckedCall& checked : checked_calls) checked.Verify();
}

RANK_TEST(AGroupsEventCoversAllItsCalls, target.num_ranks <= 3) {
  Coterie_Stream* stream = rank.side_stream();
  const std::vector<CheckedCall> checked_calls = MixedCheckedCalls(rank);
  BeginGroup(rank);
  for (const CheckedCall& checked : checked_calls)
    checked.Launch({.stream = stream});
  EndAndAwait(rank);
  for (const CheckedCall& checked : checked_calls) checked.Verify();
}

RANK_TEST(AnOpenGroupKeepsItsStream,
          HasThreeRanks(target) && !target.on_gpu()) {
  const CheckedCall checked(rank, {.count = 10});
  client::Stream stream = rank.MakeStream();
  BeginGroup(rank);
  checked.Launch({.stream = stream.get()});
  stream.reset();
  EndAndAwait(rank);
  checked.Verify();
}

RANK_TEST(DiscardDropsOnlyTheInnermostGroup, kEveryTarget) {
  const CheckedCall before(rank, {.count = 10});
  const CheckedCall dropped(rank, {.count = 20});
  const CheckedCall after(rank, {.count = 30});
  BeginGroup(rank);
  before.Launch();
  if (rank.index() == 0) {  // The other ranks must never hear of it.
    BeginGroup(rank);
    dropped.Launch();
    EndGroup(rank, {.discard = true});
  }
  after.Launch();
  EndGroup(rank);
  before.Verify();
  dropped.VerifyUntouched();
  after.Verify();
}

RANK_TEST(DiscardDropsGroupsThatEndedInsideIt, kEveryTarget) {
  const CheckedCall checked(rank, {.count = 10});
  BeginGroup(rank);
  BeginGroup(rank);
  checked.Launch();
  EndGroup(rank);
  EndGroup(rank, {.discard = true});
  checked.VerifyUntouched();
  checked.Launch();
  checked.Verify();
}

RANK_TEST(AnEmptyGroupInvolvesNoOtherRank, kEveryTarget) {
  if (rank.index() == 0) {
    BeginGroup(rank);
    EndAndAwait(rank);
  }
  rank.Barrier();
  Check(rank, {.count = 10});
}

}  // namespace
}  // namespace coterie::test
