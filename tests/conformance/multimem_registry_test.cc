// The registry, which builds a run's multimems and keeps them for later runs.

#include "coterie/coterie.hpp"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(Registries);

// Collective. The multimem that each rank gets for its `range` must join them.
void RequireBuilt(Rank& rank, const Registry& registry, Coterie_Buffer range,
                  Coterie_Communicator* communicator = nullptr,
                  Location location = Location::current()) {
  const client::Multimem multimem = registry.Get(range, communicator);
  RequireEqual(InfoOf(multimem).size, range.size, location);
  RequireReach(rank, range, ArgumentOf(multimem).peer_addresses, location);
}

void RequireNotBuilt(const Registry& registry, Coterie_Buffer range,
                     Coterie_Communicator* communicator = nullptr,
                     Location location = Location::current()) {
  RequireError(
      COTERIE_CODE_NOT_FOUND, {}, [&] { registry.Get(range, communicator); },
      location);
}

RANK_TEST(ARegistryGivesExactlyWhatWasBuilt, IsRepresentative(target)) {
  const SharedBuffer buffer(rank, 4 * kPage);
  const Coterie_Buffer whole = buffer.range;
  const Coterie_Buffer start = PartOf(whole, 0, kPage);
  const Registry registry(rank, COTERIE_MULTIMEM_NEED_SOFTWARE);
  registry.Request(whole);
  registry.Request(start);
  RequireNotBuilt(registry, whole);
  registry.Build();

  RequireBuilt(rank, registry, whole);
  RequireBuilt(rank, registry, start);
  RequireEqual(InfoOf(registry.Get(whole)).kind,
               COTERIE_MULTIMEM_KIND_SOFTWARE);
  RequireNotBuilt(registry, PartOf(whole, 0, 2 * kPage));
  RequireNotBuilt(registry, PartOf(whole, kPage, kPage));

  // With the requests forgotten, a Build involves no other rank.
  if (rank.index() == 0) registry.Build();
  RequireBuilt(rank, registry, whole);
}

RANK_TEST(ARegistryRefusesANullOrEmptyRangeAtOnce, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  const Registry registry(rank);
  if (rank.index() == 1) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"null"},
                 [&] { registry.Request({nullptr, kPage}); });
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"size is 0"},
                 [&] { registry.Request({buffer.range.data, 0}); });
  }
  registry.Request(buffer.range);
  registry.Build();
  RequireBuilt(rank, registry, buffer.range);
}

RANK_TEST(AskingARegistryTwiceIsAskingOnce, HasThreeRanks(target)) {
  const SharedBuffer first(rank, kPage);
  const SharedBuffer second(rank, 2 * kPage);
  const Registry registry(rank);
  // Another handle to the same communicator makes the same request.
  const client::Communicator alias(
      client::Clique_GetCommunicator(
          {.clique = rank.clique(), .rank = rank.index()})
          .communicator);
  registry.Request(first.range);
  registry.Request(second.range);
  if (rank.index() == 1) registry.Request(first.range);
  if (rank.index() == 2) registry.Request(second.range, alias.get());
  registry.Build();
  RequireBuilt(rank, registry, first.range, alias.get());
  RequireBuilt(rank, registry, second.range);
}

RANK_TEST(ARegistryKeepsMultimemsAcrossRuns, HasThreeRanks(target)) {
  const SharedBuffer old_buffer(rank, kPage);
  const SharedBuffer new_buffer(rank, kPage);
  const Registry registry(rank);
  registry.Request(old_buffer.range);
  registry.Build();
  const client::Multimem before = registry.Get(old_buffer.range);

  registry.Request(new_buffer.range);
  registry.Request(old_buffer.range);
  registry.Build();
  // One object has one packed argument.
  RequireEqual(InfoOf(registry.Get(old_buffer.range)).kernel_argument.data,
               InfoOf(before).kernel_argument.data);
  RequireBuilt(rank, registry, old_buffer.range);
  RequireBuilt(rank, registry, new_buffer.range);
}

// The other ranks ask for the same as ever, yet what they kept leads astray.
RANK_TEST(ARegistryFollowsOneRanksChangingRange, HasThreeRanks(target)) {
  const SharedBuffer home(rank, kPage);
  const SharedBuffer away(rank, kPage);
  const Registry registry(rank);
  for (const bool is_away : {false, true, false, false}) {
    const Coterie_Buffer range =
        is_away && rank.index() == 1 ? away.range : home.range;
    registry.Request(range);
    registry.Build();
    RequireBuilt(rank, registry, range);
  }
}

// Every rank has kept a multimem for each request, but not the same one.
RANK_TEST(ARegistryFollowsRangesThatChangePartners, HasThreeRanks(target)) {
  const SharedBuffer left(rank, kPage);
  const SharedBuffer right(rank, kPage);
  const Registry registry(rank);
  for (const bool swapped : {false, rank.index() == 2}) {
    const Coterie_Buffer first = swapped ? right.range : left.range;
    const Coterie_Buffer second = swapped ? left.range : right.range;
    registry.Request(first);
    registry.Request(second);
    registry.Build();
    RequireBuilt(rank, registry, first);
    RequireBuilt(rank, registry, second);
  }
}

RANK_TEST(ARegistryTellsCliquesApart, HasThreeRanks(target)) {
  const OwnClique other(rank);
  Coterie_Communicator* const elsewhere = other.communicator.get();
  const SharedBuffer in_both(rank, kPage);
  const SharedBuffer in_one(rank, 2 * kPage);
  const Registry registry(rank);
  registry.Request(in_both.range, elsewhere);
  registry.Request(in_both.range);
  registry.Request(in_one.range, elsewhere);
  registry.Build();

  RequireNotBuilt(registry, in_one.range);
  RequireBuilt(rank, registry, in_one.range, elsewhere);
  RequireBuilt(rank, registry, in_both.range, elsewhere);
  RequireBuilt(rank, registry, in_both.range);
}

}  // namespace
}  // namespace coterie::test
