// Aborting a clique, and regrouping what is left of it.
#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

Coterie_Clique_Abort_Args Abort(Coterie_Clique* clique) {
  return client::Clique_Abort({.clique = clique});
}

Coterie_Clique_Abort_Args AbortUntilIdle(Coterie_Clique* clique) {
  while (true) {
    const auto remains = Abort(clique);
    if (remains.is_idle) return remains;
  }
}

// Aborts on a thread of its own, once a wait has had time to begin.
std::jthread AbortSoonOnRankZero(const Rank& rank, Coterie_Clique* clique) {
  return std::jthread([&rank, clique] {
    LetAWaitBegin();
    if (rank.index() == 0) Abort(clique);
  });
}

void RequireDeviceStillWorks(Rank& rank) {
  rank.Rejoin();
  Check(rank, {.count = 1000});
}

RANK_TEST(AbortEndsAWaitAndCanBeRepeated, HasThreeRanks(target)) {
  {
    const client::Client client = rank.MakeClient(Patient());
    const client::Clique clique = Form(rank, client);
    const Sum sum(rank, clique.get());
    sum.Finish();
    rank.Barrier();
    if (!IsAbsent(rank.index())) {
      const std::jthread aborter = AbortSoonOnRankZero(rank, clique.get());
      RequireBlame(
          RequireError(COTERIE_CODE_ABORTED, {}, [&] { sum.Finish(); }), {0});
    }
    rank.Barrier();

    // The first cause stands, whatever comes after it.
    auto contender = std::async(std::launch::async, Abort, clique.get());
    client::Clique_Cancel({.clique = clique.get()});
    RequireEqual(AbortUntilIdle(clique.get()).num_bytes_held_back, 0U);
    contender.get();
    REQUIRE(IsCancelled(clique));
    RequireBlame(RequireError(COTERIE_CODE_ABORTED, {}, [&] { sum.Launch(); }),
                 {0});
  }
  RequireDeviceStillWorks(rank);
}

RANK_TEST(AbortEndsAReplayAndLaterOnesFailSafely,
          HasThreeRanks(target) && target.on_gpu()) {
  {
    const client::Client client = rank.MakeClient(Patient());
    client::Clique clique = Form(rank, client);
    std::optional<Sum> sum(std::in_place, rank, clique.get());
    sum->Finish();
    rank.Barrier();
    client::Device::Graph replay =
        rank.device().Capture([&] { sum->Launch(); });
    rank.Barrier();
    if (!IsAbsent(rank.index())) {
      const std::jthread aborter = AbortSoonOnRankZero(rank, clique.get());
      replay();
      rank.device().Synchronize();
      RequireBlame(RequireError(COTERIE_CODE_ABORTED, {},
                                [&] { CheckHealth(clique.get()); }),
                   {0});
    }
    rank.Barrier();
    REQUIRE(!Abort(clique.get()).is_idle);

    // Rank 0 lets go of its clique first, and the others of their graphs.
    if (rank.index() == 0) {
      clique.reset();
      sum.reset();
    }
    replay();
    rank.device().Synchronize();
    rank.Barrier();
    replay = nullptr;
    rank.Barrier();
    if (clique != nullptr) AbortUntilIdle(clique.get());
  }
  RequireDeviceStillWorks(rank);
}

RANK_TEST(AbortReportsMemoryThatAPeerMayStillTouch, HasThreeRanks(target)) {
  rank.Rejoin();
  const SharedBuffer buffer(rank, 4 * kPage);
  const client::SymmetricMemory window =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  rank.Barrier();
  // One holder of all the ranks knows that none is at work.
  RequireEqual(AbortUntilIdle(rank.clique()).num_bytes_held_back,
               rank.target().processes ? 4 * kPage : 0);
  rank.Barrier();
}

RANK_TEST(SurvivorsRegroupWithoutARankThatLeft, HasThreeRanks(target)) {
  const client::Client client = rank.MakeClient(Patient());
  client::Clique old = Form(rank, client);
  RequireSums(rank, old);
  rank.Barrier();
  if (rank.index() == 1) {
    old.reset();
  } else {
    RequireBlame(RequireError(COTERIE_CODE_UNAVAILABLE, {},
                              [&] { RequireSums(rank, old); }),
                 {1});
  }
  rank.Barrier();

  client::Clique fresh;
  const uint64_t incarnation = 50 - rank.index();
  if (old != nullptr) fresh = Regroup(old.get(), {}, &incarnation);
  rank.Barrier();
  if (fresh != nullptr) {
    REQUIRE(DevicesOf(fresh) == Devices{0, 2});
    const auto info = InfoOf(fresh);
    RequireEqual(info.local_ranks[0], rank.index() / 2);
    RequireEqual(info.parent_id, IdOf(old));
    REQUIRE(std::vector(info.key->incarnations,
                        info.key->incarnations + info.key->num_incarnations) ==
            std::vector<uint64_t>{48, 50});
    old.reset();
    RequireSums(rank, fresh);
  }
  rank.Barrier();
}

RANK_TEST(RegroupingKeepsAllWhoComeUnlessExcluded, HasThreeRanks(target)) {
  const OwnClique own(rank);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"excluded_ranks[1]"},
               [&] { Regroup(own.clique.get(), {0, 3}); });
  RequireSums(rank, own.clique);
  rank.Barrier();
  const client::Clique all = Regroup(own.clique.get());
  rank.Barrier();
  REQUIRE(IsCancelled(own.clique) && DevicesOf(all) == AllDevices(rank));
  RequireSums(rank, all);
  rank.Barrier();

  // The leader is excluded, on the word of one rank.
  client::Clique rest;
  if (rank.index() == 0) {
    RequireBlame(
        RequireError(COTERIE_CODE_ABORTED, {}, [&] { Regroup(all.get()); }),
        {0});
  } else {
    rest = Regroup(all.get(), std::vector<int32_t>(rank.index() - 1, 0));
  }
  rank.Barrier();
  if (rest != nullptr) {
    REQUIRE(DevicesOf(rest) == Devices{1, 2});
    RequireSums(rank, rest);
  }
  rank.Barrier();
}

RANK_TEST(NewsOfARegroupingBlamesOnlyTheExcluded,
          target.Name() == "host_threads_3") {
  const OwnClique own(rank);
  std::vector<int32_t> excluded = {2};
  if (rank.index() == 1) {
    excluded =
        RequireError(COTERIE_CODE_ABORTED, {"rank 0 began to regroup"}, [&] {
          AwaitFailure(own.clique.get());
        }).ranks_at_fault();
  }
  if (rank.index() != 2)
    REQUIRE(DevicesOf(Regroup(own.clique.get(), excluded)) == Devices{0, 1});
  rank.Barrier();
}

RANK_TEST(OneHolderRegroupsWithoutOneOfItsThreads,
          HasThreeRanks(target) && !target.processes) {
  rank.Rejoin();
  static client::Clique rest;
  if (rank.index() == 0) rest = Regroup(rank.clique(), {1});
  rank.Barrier();
  REQUIRE(DevicesOf(rest) == Devices{0, 2});
  if (rank.index() != 1) RequireSums(rank, rest);
  rank.Barrier();
  if (rank.index() == 0) rest.reset();
}

RANK_TEST(ARankThatComesAfterTheDeadlineIsLeftOut,
          target.Name() == "host_threads_3") {
  const client::Client client = rank.MakeClient(Impatient(rank.target()));
  const client::Clique old = Form(rank, client);
  if (rank.index() != 0) {
    const client::Clique fresh = Regroup(old.get());
    REQUIRE(DevicesOf(fresh) == Devices{1, 2});
    RequireSums(rank, fresh);
  }
  rank.Barrier();
  if (rank.index() == 0)
    RequireError(COTERIE_CODE_ABORTED, {"late"}, [&] { Regroup(old.get()); });
}

RANK_TEST(CancellingTheClientEndsARegrouping,
          HasThreeRanks(target) && !target.on_gpu()) {
  const client::Client client = rank.MakeClient(Patient());
  const client::Clique old = Form(rank, client);
  if (rank.index() == 2) {
    auto regrouping =
        std::async(std::launch::async, [&] { Regroup(old.get()); });
    LetAWaitBegin();
    client::Client_Cancel({.client = client.get()});
    RequireError(COTERIE_CODE_CANCELLED, {}, [&] { regrouping.get(); });
  }
  rank.Barrier();
}

// Ranks 0 and 1 share a machine, and rank 2 has another.
client::Client MakeDistantClient(const Rank& rank, client::Options options) {
  if (!rank.HasPath("nccl")) throw Skip("only NCCL crosses machines");
  options.emplace_back("machine_name", Cat("machine ", rank.index() / 2));
  return rank.MakeClient(options);
}

// News takes up to half a second to cross, so two targets must do.
bool CrossesMachines(const Target& target) {
  return target.Name() == "cuda_threads_3" ||
         target.Name() == "nccl_processes_3";
}

RANK_TEST(CancellationCrossesMachines, CrossesMachines(target)) {
  const client::Client client = MakeDistantClient(rank, Patient());
  const client::Clique clique = Form(rank, client);
  REQUIRE(!InfoOf(clique).has_peer_access);
  const Sum sum(rank, clique.get());
  sum.Finish();
  rank.Barrier();
  if (rank.index() == 2) {
    LetAWaitBegin();
    client::Clique_Cancel({.clique = clique.get()});
  } else {
    RequireBlame(
        RequireError(COTERIE_CODE_CANCELLED, {}, [&] { sum.Finish(); }), {2});
  }
  rank.Barrier();
}

RANK_TEST(TheDeadlineNamesARankOnAnotherMachine, CrossesMachines(target)) {
  const client::Client client =
      MakeDistantClient(rank, Impatient(rank.target()));
  const client::Clique old = Form(rank, client);
  const Sum sum(rank, old.get());
  sum.Finish();
  rank.Barrier();
  const client::Error error =
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                   {"ranks 0, 1 arrived", "rank 2 (alive): collective 1,",
                    "ranks 0, 1 (alive): collective 2,"},
                   [&] {
                     if (rank.index() == 2) AwaitFailure(old.get());
                     sum.Finish();
                   });
  RequireBlame(error, {2});
  rank.Barrier();

  client::Clique fresh;
  if (rank.index() != 2) fresh = Regroup(old.get(), error.ranks_at_fault());
  rank.Barrier();
  if (fresh != nullptr) RequireSums(rank, fresh);
  rank.Barrier();
}

RANK_TEST(TheDeadlineNamesARankThatDidNotReplay,
          HasThreeRanks(target) && !target.processes &&
              (target.backend == "nccl" || target.backend == "peer")) {
  rank.Rejoin(Impatient(rank.target()));
  const Sum sum(rank, rank.clique());
  sum.Finish();
  rank.Barrier();
  const client::Device::Graph replay =
      rank.device().Capture([&] { sum.Launch(); });
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    replay();
    rank.device().Synchronize();
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                              {"ranks 0, 2 arrived", "Last calls"},
                              [&] { CheckHealth(rank.clique()); }),
                 {1});
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
