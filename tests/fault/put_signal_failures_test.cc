// How waits for signals fail, and what a rank sends after that.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/support/checked_norm.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/put_ring.h"
#include "tests/support/rank_test.h"
#include "tests/support/scoped_variable.h"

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

bool CanPutAcrossMachines(const Target& target) {
  return target.Name() == "nccl_processes_3";
}

// Makes the emulated NCCL map the windows of `num_ranks` consecutive ranks for
// each other. The real NCCL sees one machine here, and so maps them all.
struct NvlinkFabric {
  explicit NvlinkFabric(const char* num_ranks)
      : size("FAKE_NCCL_LSA_SIZE", num_ranks) {}

  const ScopedVariable version{"FAKE_NCCL_VERSION", "23203"};
  const ScopedVariable size;
};

RANK_TEST(PutCrossesMachinesWhereNcclMapsThePeer,
          CanPutAcrossMachines(target)) {
  const NvlinkFabric fabric("3");
  rank.Rejoin(AcrossMachines(rank, Patient()));
  const PutRing ring(rank, kPage);
  const GuardedBuffer source(rank, Bytes(kPage, rank.index() + 1));
  client::Communicator_Put(ring.PutArgs(source.send(), 0));
  client::Communicator_WaitSignal(ring.WaitArgs());
  REQUIRE(ring.Contents() == Bytes(kPage, ring.previous + 1));

  // Rank 1 raises no further signal.
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 500});
  rank.Barrier();
  auto wait = ring.WaitArgs();
  wait.recv = ring.buffer.range;
  if (rank.index() == 2) client::Communicator_WaitSignal(wait);
  RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"signal 0"},
                            [&] { AwaitFailure(rank.clique()); }),
               {1});
  if (rank.index() == 2) REQUIRE(ring.Contents() == Bytes(kPage, 0xff));
  rank.Barrier();
}

// Ranks 0 and 1 share a fabric, and only a network leads to rank 2.
RANK_TEST(PutSaysWhatItNeedsToReachAPeer,
          CanPutAcrossMachines(target) && !target.on_real_gpu()) {
  const NvlinkFabric fabric("2");
  rank.Rejoin(AcrossMachines(rank));
  const PutRing ring(rank, kPage);
  const GuardedBuffer source(rank, Bytes(kPage, 7));
  const auto put = [&] {
    client::Communicator_Put(ring.PutArgs(source.send(), 0));
  };
  const auto signal = [&] { client::Communicator_Signal(ring.SignalArgs()); };
  const auto wait = [&] { client::Communicator_WaitSignal(ring.WaitArgs()); };
  const auto require_refusal = [](const auto& call) {
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"NCCL 2.29", "NVLink"}, call);
  };
  if (rank.index() == 0) {
    put();
  } else {
    require_refusal(put);
    require_refusal(signal);
  }
  rank.index() == 1 ? wait() : require_refusal(wait);
  REQUIRE(ring.Contents() == Bytes(kPage, rank.index() == 1 ? 7 : 0));
  rank.Barrier();
}

RANK_TEST(PutAcrossMachinesIsCapturedOnlyWithGraphMixing,
          CanPutAcrossMachines(target) && !target.on_real_gpu()) {
  const NvlinkFabric fabric("3");
  rank.Rejoin(AcrossMachines(rank, {{"graph_mixing", "false"}}));
  const PutRing ring(rank, kPage);
  rank.device().Capture([&] {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"graph_mixing"},
                 [&] { client::Communicator_Signal(ring.SignalArgs()); });
  });
  rank.Barrier();
}

RANK_TEST(PutIsProvedBeforeSignalsAreMade,
          CanPutAcrossMachines(target) && !target.on_real_gpu()) {
  const NvlinkFabric fabric("3");
  rank.Rejoin(AcrossMachines(rank));
  std::optional<ScopedVariable> loses;
  if (rank.index() == 1) loses.emplace("FAKE_NCCL_LSA_LOSES", "1");
  RequireError(COTERIE_CODE_DATA_LOSS, {"a write of rank 1 did not reach"},
               [&] { MakeSignals(rank, 1); });
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
