// Puts and signals in a clique of CPUs on several machines.
#include "coterie/kernel.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/put_ring.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

// In the ring, only the step from rank 0 to rank 1 stays on one machine.
RANK_TEST(PutsAndSignalsReachOnlyTheirOwnMachine, target.machines == "aab") {
  rank.Rejoin(Patient());
  const PutRing ring(rank, kPage);
  const GuardedBuffer source(rank, Bytes(kPage, 7));
  const auto put = [&] {
    client::Communicator_Put(ring.PutArgs(source.send(), 0));
  };
  const auto wait = [&] { client::Communicator_WaitSignal(ring.WaitArgs()); };
  const auto require_refusal = [](const auto& call) {
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"its own machine"}, call);
  };
  if (rank.index() == 0) LetAWaitBegin();
  rank.index() == 0 ? put() : require_refusal(put);
  rank.index() == 1 ? wait() : require_refusal(wait);
  REQUIRE(ring.Contents() == Bytes(kPage, rank.index() == 1 ? 7 : 0));

  // Rank 0 raises no further signal.
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 300});
  rank.Barrier();
  RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"signal 0"},
                            [&] {
                              if (rank.index() == 1) wait();
                              AwaitFailure(rank.clique());
                            }),
               {0});
  rank.Barrier();
}

RANK_TEST(AKernelCannotPutToAnotherMachine, target.machines == "aab") {
  rank.Rejoin(Patient());
  const PutRing ring(rank, kPage);
  if (const char byte = 1; rank.index() == 1) {
    REQUIRE(!kernel::Put(ring.KernelSignals(), ArgumentOf(ring.memory),
                         ring.next, 0, &byte, 1));
  }
  RequireBlame(RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"cannot address"},
                            [&] { AwaitFailure(rank.clique()); }),
               {1});
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
