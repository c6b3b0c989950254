// Tagged transfers that cannot end well. Kills and exits are in
// tests/abi/tagged_exit_test.cc.
#include <cstdint>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace coterie::test {
namespace {

bool IsHostTrio(const Target& target) {
  return !target.on_gpu() && HasThreeRanks(target);
}

void Shorten(Coterie_Clique* clique, int64_t timeout_ms = 200) {
  client::Clique_SetTimeout({.clique = clique, .timeout_ms = timeout_ms});
}

// Rank 0 leaves, and a collective that needs it poisons the clique.
void LoseRankZero(Rank& rank, OwnClique& own) {
  if (rank.index() == 0) {
    own.communicator.reset();
    own.clique.reset();
  } else {
    RequireError(COTERIE_CODE_UNAVAILABLE, {"rank 0"},
                 [&] { RequireSums(rank, own.clique); });
  }
  rank.Barrier();
}

RANK_TEST(ATaggedMismatchShowsBothSidesAndSparesTheClique, IsHostTrio(target)) {
  struct Case {
    size_t sent;
    size_t expected;
    Coterie_ElementType type;
  };
  for (const Case& each : {Case{3, 3, COTERIE_TYPE_F32},
                           {3, 4, COTERIE_TYPE_S32},
                           {3, 0, COTERIE_TYPE_S32},
                           {kLongCount, kLongCount, COTERIE_TYPE_F32},
                           {kLongCount, 3, COTERIE_TYPE_S32}}) {
    if (rank.index() == 2) continue;
    const Tagged transfer =
        rank.index() == 0 ? Tagged::Send(rank.communicator(), 1, 9, each.sent)
                          : Tagged::Receive(rank.communicator(), 0, 9,
                                            each.expected, each.type);
    if (rank.index() == 0 && each.sent != kLongCount) {
      transfer.Await();
      continue;
    }
    const client::Error error = RequireError(
        COTERIE_CODE_FAILED_PRECONDITION,
        {"tag 9", Cat("s32, count ", each.sent, "); rank 1 receives"),
         Cat(each.type == COTERIE_TYPE_F32 ? "f32" : "s32", ", count ",
             each.expected, ")")},
        [&] { transfer.Await(); });
    REQUIRE(error.ranks_at_fault() == std::vector{0, 1});
  }
  if (rank.index() == 0) Tagged::Send(rank.communicator(), 1, 9).Await();
  if (rank.index() == 1) Tagged::Receive(rank.communicator(), 0, 9).Expect();
  Sum(rank, rank.clique()).Finish();
}

RANK_TEST(ATaggedDeadlineRunsOnlyDuringWaits, IsHostTrio(target)) {
  const OwnClique own(rank);
  Shorten(own.clique.get(), 100);
  Tagged early;
  if (rank.index() == 0) {
    early = Tagged::Receive(own.communicator.get(), 1, 0);
    for (int i = 0; i < 5; ++i) {
      REQUIRE(!early.IsReady());
      LetAWaitBegin();
    }
  }
  rank.Barrier();
  if (rank.index() == 1) Tagged::Send(own.communicator.get(), 0, 0).Await();
  rank.Barrier();
  if (rank.index() == 0) {
    early.Expect();
    // Short waits add up.
    const Tagged late = Tagged::Receive(own.communicator.get(), 2, 5);
    const auto wait = [&] { late.Await(/*timeout_ms=*/5); };
    Eventually([&] {
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, wait);
      return late.IsReady();
    });
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                     {"100ms", "receive from rank 2 with tag 5"}, wait),
        {2});
  }
  rank.Barrier();
  // The news takes a moment to reach another machine.
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"tag 5"},
               [&] { AwaitFailure(own.clique.get()); });
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"tag 5"},
               [&] { Tagged::Send(own.communicator.get(), 0, 0); });
  rank.Barrier();
}

RANK_TEST(AContinuationWaitsForATaggedTransfer, IsHostTrio(target)) {
  const OwnClique own(rank);
  Shorten(own.clique.get(), 50);
  if (rank.index() == 0) {
    const Tagged send = Tagged::Send(own.communicator.get(), 1, 0, kLongCount);
    client::Event_OnReady(
        {.event = send.event.get(),
         .callback = [](Coterie_Error* error,
                        void*) { client::Error_Destroy({.error = error}); },
         .may_wait = true});
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"send to rank 1"},
                     [&] { AwaitFailure(own.clique.get()); }),
        {1});
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, [&] { send.Await(); });
  }
  rank.Barrier();
}

// Rank 0 waits for rank 1, which waits in a transfer for rank 2.
RANK_TEST(BlamePassesThroughATaggedWait, IsHostTrio(target)) {
  const OwnClique own(rank);
  // Rank 0 sees the wait of rank 1 only on its own machine.
  const bool is_apart = rank.target().machines.starts_with("ab");
  Shorten(own.clique.get(), rank.index() != 0 ? 60'000 : is_apart ? 1000 : 20);
  if (rank.index() == 0 && !is_apart) {
    Eventually([&] {
      const auto record =
          client::Clique_GetFlightRecord({.clique = own.clique.get()});
      const client::Blob blob(record.blob);
      return std::string(record.json).find(R"("awaited_devices":[2])") !=
             std::string::npos;
    });
  }
  if (rank.index() != 2) {
    const Tagged receive =
        Tagged::Receive(own.communicator.get(), rank.index() + 1, 0);
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"rank 1 is only waiting"},
                     [&] { receive.Await(); }),
        {2});
  }
  rank.Barrier();
}

RANK_TEST(CancellingEndsEveryRanksTaggedTransfers, IsHostTrio(target)) {
  for (const bool is_after_loss : {false, true}) {
    for (const Coterie_Code code :
         {COTERIE_CODE_CANCELLED, COTERIE_CODE_ABORTED}) {
      OwnClique own(rank);
      if (is_after_loss) LoseRankZero(rank, own);
      Tagged transfers[2];
      if (rank.index() != 0) {
        const int peer = 3 - rank.index();
        transfers[0] = Tagged::Receive(own.communicator.get(), peer, 0);
        transfers[1] =
            Tagged::Send(own.communicator.get(), peer, 1, kLongCount);
      }
      rank.Barrier();
      if (rank.index() == 1 && code == COTERIE_CODE_CANCELLED)
        client::Clique_Cancel({.clique = own.clique.get()});
      if (rank.index() == 1 && code == COTERIE_CODE_ABORTED)
        REQUIRE(client::Clique_Abort({.clique = own.clique.get()}).is_idle);
      for (const Tagged& transfer : transfers) {
        if (rank.index() != 0)
          RequireBlame(RequireError(code, {}, [&] { transfer.Await(); }), {1});
      }
      rank.Barrier();
    }
  }
}

RANK_TEST(TaggedTransfersOutlastABystander, IsHostTrio(target)) {
  OwnClique own(rank);
  Coterie_Communicator* const communicator = own.communicator.get();
  Tagged last_words;
  if (rank.index() == 0) last_words = Tagged::Send(communicator, 1, 4);
  LoseRankZero(rank, own);
  if (rank.index() == 1) {
    Tagged::Receive(communicator, 0, 4).Expect();
    Tagged::Send(communicator, 2, 0, kLongCount).Await();
  }
  if (rank.index() == 2) {
    Tagged::Receive(communicator, COTERIE_ANY_SOURCE, 0, kLongCount).Expect();
    for (const Tagged& transfer : {Tagged::Receive(communicator, 0, 4),
                                   Tagged::Send(communicator, 0, 4)}) {
      RequireBlame(RequireError(COTERIE_CODE_UNAVAILABLE, {"destroyed"},
                                [&] { transfer.Await(); }),
                   {0});
    }
    // The deadline still runs, and names the rank that is late.
    Shorten(own.clique.get(), 20);
    RequireBlame(
        RequireError(
            COTERIE_CODE_DEADLINE_EXCEEDED, {"any rank"},
            [&] {
              Tagged::Receive(communicator, COTERIE_ANY_SOURCE, 0).Await();
            }),
        {1});
  }
  rank.Barrier();
}

RANK_TEST(DestroyingACliqueAbandonsOnlyItsReceives, IsHostTrio(target)) {
  OwnClique own(rank);
  Coterie_Communicator* const communicator = own.communicator.get();
  Tagged send;
  if (rank.index() != 1)
    send = Tagged::Send(communicator, rank.index() == 0 ? 1 : 0, 0, kLongCount);
  if (rank.index() == 0) {
    const Tagged receive = Tagged::Receive(communicator, 1, 0);
    own.communicator.reset();
    own.clique.reset();
    REQUIRE(receive.IsReady());
    RequireError(COTERIE_CODE_CANCELLED, {"destroyed"},
                 [&] { receive.Await(); });
  }
  if (rank.index() == 2) {
    RequireBlame(
        RequireError(COTERIE_CODE_UNAVAILABLE, {"without receiving tag 0"},
                     [&] { send.Await(); }),
        {0});
    own.communicator.reset();
    own.clique.reset();
  }
  rank.Barrier();
  if (rank.index() == 0) send.Await();
  if (rank.index() == 1) {
    Tagged::Receive(communicator, 0, 0, kLongCount).Expect();
    const Tagged any = Tagged::Receive(communicator, COTERIE_ANY_SOURCE, 0);
    RequireBlame(RequireError(COTERIE_CODE_UNAVAILABLE, {"no sender left"},
                              [&] { any.Await(); }),
                 {0, 2});
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"failed"},
                 [&] { any.Source(); });
  }
}

}  // namespace
}  // namespace coterie::test
