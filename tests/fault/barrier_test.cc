// Barriers in users' kernels that cannot complete.
#include <functional>
#include <thread>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/kernels/exchange.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(KernelBarriers);

bool RunsOurKernels(const Target& target) {
  return HasThreeRanks(target) && target.backend != "nccl";
}

RANK_TEST(ABadBarrierIndexPoisonsTheClique, RunsOurKernels(target)) {
  for (const bool is_negative : {false, true}) {
    rank.Rejoin(Patient());
    const Exchange exchange(rank);
    if (rank.index() == 0) {
      exchange.Launch(
          {.first_barrier = is_negative ? -2 : exchange.barrier_count()});
      exchange.Verify(/*rounds=*/0, /*failures=*/1);
      RequireError(COTERIE_CODE_INVALID_ARGUMENT,
                   {"barrier", "lsa_barrier_count"},
                   [&] { CheckHealth(rank.clique()); });
    }
    rank.Barrier();
  }
}

RANK_TEST(ABarrierNamesAbsentRanks,
          RunsOurKernels(target) && !target.may_use_nccl()) {
  rank.Rejoin(Impatient(rank.target()));
  const Exchange exchange(rank);
  exchange.Launch({.rounds = 2});
  exchange.Verify(2);
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    exchange.Launch({});
    exchange.Verify(/*rounds=*/2, /*failures=*/1);
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"barrier"},
                              [&] { CheckHealth(rank.clique()); }),
                 AbsentRanks(rank.size()));
  }
  rank.Barrier();
}

// Rank 0 enters a barrier that the others never do, and `cancel` must end that.
void RequireBarrierIsCancelled(Rank& rank, const std::function<void()>& cancel,
                               Coterie_Code code = COTERIE_CODE_CANCELLED) {
  rank.Rejoin(Patient());
  const Exchange exchange(rank, /*num_blocks=*/2);
  rank.Barrier();
  if (rank.index() == 0) {
    const std::jthread canceller([&] {
      LetAWaitBegin();
      cancel();
    });
    exchange.Launch({});
    exchange.Verify(/*rounds=*/0, /*failures=*/1);
    // The ranks that had not come are not to blame for a cancellation.
    RequireError(code, {}, [&] { CheckHealth(rank.clique()); });
    exchange.Launch({});
    exchange.Verify(/*rounds=*/0, /*failures=*/2);
  }
  rank.Barrier();
}

RANK_TEST(CancellingTheCliqueEndsABarrier, RunsOurKernels(target)) {
  RequireBarrierIsCancelled(
      rank, [&] { client::Clique_Cancel({.clique = rank.clique()}); });
}

RANK_TEST(AbortingEndsABarrier, RunsOurKernels(target)) {
  RequireBarrierIsCancelled(
      rank, [&] { client::Clique_Abort({.clique = rank.clique()}); },
      COTERIE_CODE_ABORTED);
}

RANK_TEST(CancellingTheClientEndsABarrier, RunsOurKernels(target)) {
  RequireBarrierIsCancelled(
      rank, [&] { client::Client_Cancel({.client = rank.client()}); });
}

}  // namespace
}  // namespace coterie::test
