// Collectives whose ranks use symmetric memory differently. Going ahead would
// give wrong data and no error.
#include <array>
#include <cstddef>
#include <functional>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

// A small call that would be staged, and one that would not.
constexpr std::array<size_t, 2> kSizes = {4096, size_t{1} << 20};
constexpr size_t kRegisteredSize = 4 * kSizes.back();

// Two registrations that differ in nothing but identity, as a pool's do.
struct Pool {
  explicit Pool(const Rank& rank)
      : first(rank, kRegisteredSize),
        second(rank, kRegisteredSize),
        first_memory(MakeSymmetricMemory(rank, {.range = first.range})),
        second_memory(MakeSymmetricMemory(rank, {.range = second.range})) {}

  SharedBuffer first;
  SharedBuffer second;
  client::SymmetricMemory first_memory;
  client::SymmetricMemory second_memory;
};

// Makes `operation` in place at the start of `space`, and waits for its end.
void Finish(const Rank& rank, Operation operation, Coterie_Buffer space,
            size_t size) {
  const bool gathers = operation == Operation::kAllGather;
  const Coterie_Buffer send =
      PartOf(space, gathers ? rank.index() * size : 0, size);
  Coterie_Event* event = nullptr;
  Coterie_Launch launch = rank.device().launch();
  launch.event = &event;
  Submit(rank, {.operation = operation, .count = size / sizeof(float)},
         {send.data, size}, space, launch);
  const client::Event owner(event);
  client::Event_Await({.event = event});
}

// The last rank uses `stray`, where the others use the pool's first buffer.
void RequireStrayIsNoticed(Rank& rank,
                           const std::function<Coterie_Buffer(Pool&)>& stray) {
  for (const size_t size : kSizes) {
    rank.Rejoin(rank.target().backend == "nccl"
                    ? client::Options{{"check_calls", "true"}}
                    : client::Options{});
    Pool pool(rank);
    const Coterie_Buffer space =
        rank.index() == 2 ? stray(pool) : pool.first.range;
    const Operation operation = rank.NextSeed() % 2 == 0
                                    ? Operation::kAllReduce
                                    : Operation::kAllGather;
    const client::Error error =
        RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"symmetric"},
                     [&] { Finish(rank, operation, space, size); });
    RequireError(error.code(), {error.what()}, [&] {
      client::Clique_CheckHealth({.clique = rank.clique()});
    });
    rank.Barrier();
  }
}

RANK_TEST(RanksMustUseOneRegistration, HasThreeRanks(target)) {
  RequireStrayIsNoticed(rank, [](Pool& pool) { return pool.second.range; });
}

RANK_TEST(RanksMustUseOneOffset, HasThreeRanks(target)) {
  RequireStrayIsNoticed(rank, [](Pool& pool) {
    return PartOf(pool.first.range, 16, kRegisteredSize - 16);
  });
}

RANK_TEST(RanksMustNotMixSymmetricAndOrdinaryBuffers, HasThreeRanks(target)) {
  const client::Device::Memory ordinary = rank.Allocate(kRegisteredSize);
  RequireStrayIsNoticed(rank, [&](Pool& /*pool*/) {
    return Coterie_Buffer{ordinary.get(), kRegisteredSize};
  });
}

RANK_TEST(RanksMustNotUseARegistrationThatOneHasDestroyed,
          HasThreeRanks(target)) {
  RequireStrayIsNoticed(rank, [](Pool& pool) {
    pool.first_memory.reset();
    return pool.first.range;
  });
}

RANK_TEST(ADirectCallNamesAbsentRanks, HasThreeRanks(target) &&
                                           !target.may_use_nccl() &&
                                           !target.processes) {
  rank.Rejoin(Impatient(rank.target()));
  const Pool pool(rank);
  if (!IsAbsent(rank.index())) {
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                              [&] {
                                Finish(rank, Operation::kAllReduce,
                                       pool.first.range, kSizes.back());
                              }),
                 AbsentRanks(rank.size()));
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
