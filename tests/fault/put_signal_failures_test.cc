// How waits for signals fail, and what a rank sends after that.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tests/support/checked_norm.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/put_ring.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(SignalFailures);

bool IsSignalFaultTarget(const Target& target) {
  return HasThreeRanks(target) && !target.processes && !target.reproducible;
}

// Rank 1 raises the wrong signal. Rank 2 waits for it, and rank 0 for rank 2.
RANK_TEST(SignalWaitNamesTheRankAtTheEndOfTheChain,
          IsSignalFaultTarget(target)) {
  rank.Rejoin(Patient());
  const PutRing ring(rank, kPage);
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 500});
  rank.Barrier();
  RequireBlame(
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"a wait for signal 2"},
                   [&] {
                     if (rank.index() == 1) {
                       client::Communicator_Signal(ring.SignalArgs(1));
                     } else {
                       // Rank 0's deadline comes first.
                       if (rank.index() == 2) LetAWaitBegin();
                       client::Communicator_WaitSignal(ring.WaitArgs(2));
                     }
                     AwaitFailure(rank.clique());
                   }),
      {1});
  rank.device().Synchronize();
  rank.Barrier();
}

// Rank 0 queues a put behind its wait. The wait stands for the acknowledgement
// without which the put would overwrite data that is in use.
RANK_TEST(SignalWaitPoisonsItsOutputAndStopsLaterPuts,
          IsSignalFaultTarget(target)) {
  constexpr size_t kSize = 32 * kPage;
  rank.Rejoin(Patient());
  const PutRing ring(rank, kSize);
  const GuardedBuffer source(rank, Bytes(kSize, 1));
  rank.Barrier();
  if (rank.index() == 0) {
    const Coterie_Launch launch = {.stream = rank.side_stream()};
    auto wait = ring.WaitArgs();
    wait.recv = PartOf(ring.buffer.range, 3, 100);
    wait.launch = launch;
    client::Communicator_WaitSignal(wait);
    for (const size_t size : {size_t{8}, kSize}) {
      auto put = ring.PutArgs({source.data(), size}, 0);
      put.launch = launch;
      client::Communicator_Put(put);
    }
  }
  rank.Barrier();
  if (rank.index() == 2) {
    LetAWaitBegin();
    client::Clique_Cancel({.clique = rank.clique()});
  }
  client::Stream_Synchronize({.stream = rank.side_stream()});
  rank.Barrier();
  Bytes expected(kSize);
  if (rank.index() == 0) std::fill_n(&expected[3], 100, 0xff);
  REQUIRE(ring.Contents() == expected);
  const Bytes counts =
      Read(rank, ring.KernelSignals().counts[rank.index()], sizeof(uint64_t));
  REQUIRE(counts == Bytes(sizeof(uint64_t)));
  rank.Barrier();
}

// Rank 0 queues a put of a collective's output, and rank 1 never comes to the
// collective. The poison must not reach rank 1 as data.
RANK_TEST(PutDoesNotPassOnTheOutputOfAFailedCollective,
          IsSignalFaultTarget(target)) {
  rank.Rejoin(Patient());
  const PutRing ring(rank, kPage);
  const CheckedNorm checked(rank, {.tokens = 4, .hidden = 64});
  // NCCL connects ranks at the first call, and waits for them on the host.
  checked.Launch();
  checked.Verify();
  rank.Barrier();
  if (rank.index() == 0) {
    auto norm = checked.args();
    auto put = ring.PutArgs({norm.normed.data, norm.normed.size}, 0);
    norm.launch = put.launch = {.stream = rank.side_stream()};
    client::Communicator_AllReduceRmsNorm(norm);
    client::Communicator_Put(put);
  }
  rank.Barrier();
  if (rank.index() == 1) {
    LetAWaitBegin();
    client::Clique_Cancel({.clique = rank.clique()});
  }
  client::Stream_Synchronize({.stream = rank.side_stream()});
  rank.Barrier();
  REQUIRE(ring.Contents() == Bytes(kPage));
  rank.Barrier();
}

// Collective. Only rank 1 runs the kernel, which must fail.
void RunFailingPutKernel(Rank& rank, uint64_t offset, bool sends) {
  const PutRing ring(rank, kPage);
  const Launcher<PutSignalKernel> launcher(rank);
  const GuardedBuffer source(rank, Bytes(8, 1));
  const GuardedBuffer succeeded(rank, {1});
  Coterie_KernelSignals signals = ring.KernelSignals();
  signals.timeout_ns = 200'000'000;
  rank.Barrier();
  if (rank.index() == 1) {
    launcher.Launch({signals, ArgumentOf(ring.memory),
                     reinterpret_cast<unsigned char*>(source.data()), 8, offset,
                     reinterpret_cast<unsigned char*>(succeeded.data()), 2,
                     sends, true});
    succeeded.RequireHolds({0});
  }
  rank.Barrier();
  REQUIRE(ring.Contents() == Bytes(kPage));
  rank.Barrier();
}

RANK_TEST(SignalWaitInAKernelHasADeadline,
          IsSignalFaultTarget(target) && !target.may_use_nccl()) {
  rank.Rejoin(Patient());
  RunFailingPutKernel(rank, 0, /*sends=*/false);
  RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                            {"200ms in a wait for signal 2"},
                            [&] { AwaitFailure(rank.clique()); }),
               {0});
}

RANK_TEST(PutInAKernelStaysInItsWindow,
          IsSignalFaultTarget(target) && !target.may_use_nccl()) {
  rank.Rejoin(Patient());
  RunFailingPutKernel(rank, kPage - 7, /*sends=*/true);
  RequireBlame(
      RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"outside its window"},
                   [&] { AwaitFailure(rank.clique()); }),
      {1});
}

RANK_TEST(PutAndSignalsSayThatTheyNeedOneMachine,
          target.Name() == "nccl_processes_3") {
  rank.Rejoin(AcrossMachines(rank));
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"one machine"},
               [&] { MakeSignals(rank, 1); });
  const SharedBuffer buffer(rank, kPage);
  const client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"one machine"}, [&] {
    client::Communicator_Put({.communicator = rank.communicator(),
                              .element_type = COTERIE_TYPE_U8,
                              .peer = (rank.index() + 1) % rank.size(),
                              .symmetric_memory = memory.get(),
                              .launch = rank.device().launch()});
  });
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
