// Puts, signals and waits for signals. Each test keeps its own copy of what the
// rank's memory must hold, and compares every byte.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/checked_call.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/put_ring.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(Signals);

bool IsPutTarget(const Target& target) {
  return !target.reproducible && (HasThreeRanks(target) ||
                                  (target.num_ranks <= 2 && !target.processes &&
                                   !target.may_use_nccl()));
}

// Collective. Puts fresh bytes to the next rank and awaits the previous rank's.
void CheckOnePut(Rank& rank, const PutRing& ring, size_t size, size_t offset,
                 size_t misalignment, Bytes& expected) {
  const uint64_t seed = rank.NextSeed();
  const Bytes sent = PutPattern(seed, rank.index(), size);
  const GuardedBuffer source(rank, sent, misalignment);
  rank.Barrier();
  client::Communicator_Put(ring.PutArgs(source.send(), offset));
  client::Communicator_WaitSignal(ring.WaitArgs());
  std::ranges::copy(PutPattern(seed, ring.previous, size),
                    expected.data() + offset);
  if (ring.Contents() != expected)
    Fail(Cat("a put of ", size, " bytes to ", offset, " is wrong"));
  source.RequireHolds(sent);
}

RANK_TEST(PutTakesAnySizeAndAlignment, IsPutTarget(target)) {
  constexpr size_t kSize = 64 * kPage;
  const PutRing ring(rank, kSize);
  Bytes expected(kSize);
  struct Range {
    size_t size;
    size_t offset;
    size_t misalignment;
  };
  for (const auto [size, offset, misalignment] :
       std::vector<Range>{{0, kSize, 0},
                          {1, kSize - 1, 0},
                          {16, 32, 0},
                          {1001, 16, 0},
                          {1001, 4, 8},
                          {4099, 3, 1},
                          {65536, 0, 0},
                          {65537, 16, 0},
                          {70001, 5, 4},
                          {kSize, 0, 0}}) {
    CheckOnePut(rank, ring, size, offset, misalignment, expected);
  }
  REQUIRE(rank.LastAlgorithm().ends_with("/one_sided"));
  rank.Barrier();
}

// Rank 1 makes no call until the puts have ended.
RANK_TEST(PutNeedsNoCallOfItsTarget,
          IsPutTarget(target) && target.num_ranks > 1) {
  const PutRing ring(rank, kPage);
  const Bytes bytes = PutPattern(rank.NextSeed(), 0, kPage);
  const GuardedBuffer source(rank, bytes);
  if (rank.index() == 0) {
    auto put = ring.PutArgs(source.send(), 0);
    put.signals = nullptr;
    put.element_type = COTERIE_TYPE_F32;
    put.count = kPage / 4;
    client::Communicator_Put(put);
    rank.device().Synchronize();
  }
  rank.Barrier();
  REQUIRE(ring.Contents() == (rank.index() == 1 ? bytes : Bytes(kPage)));
  rank.Barrier();
}

// A wait that counted other signals, other senders or raises that were consumed
// would end before the late put.
RANK_TEST(SignalWaitsCountOnlyTheirOwnRaises,
          IsPutTarget(target) && target.num_ranks > 1) {
  const PutRing ring(rank, kPage);
  const Bytes bytes = PutPattern(rank.NextSeed(), 0, kPage);
  const GuardedBuffer source(rank, bytes);
  auto raise = ring.SignalArgs(2);
  raise.peer = 1;
  for (int i = 0; i < 3; ++i) client::Communicator_Signal(raise);
  raise.signal = 1;
  client::Communicator_Signal(raise);
  rank.device().Synchronize();
  rank.Barrier();
  if (rank.index() == 0) {
    LetAWaitBegin();
    client::Communicator_Put(ring.PutArgs(source.send(), 0, 2));
  } else if (rank.index() == 1) {
    auto wait = ring.WaitArgs(2);
    wait.num_raises = 2;
    client::Communicator_WaitSignal(wait);
    client::Communicator_WaitSignal(wait);
    REQUIRE(ring.Contents() == bytes);
  }
  rank.device().Synchronize();
  rank.Barrier();
}

// The counts start just short of their wrap. In each step a rank puts twelve
// pieces with one signal at the end, copies what it got, and acknowledges it.
RANK_TEST(PutRunsInGroupsAndGraphsWhileItsCountsWrap, IsPutTarget(target)) {
  constexpr size_t kNumPieces = 12;
  constexpr size_t kPiece = 100;
  constexpr size_t kSize = kNumPieces * kPiece;
  PutRing ring(rank, kPage);
  const std::vector<Coterie_KernelSignalCounts> counts(
      PutRing::kNumSignals * rank.size(),
      {.num_received = ~1ULL, .num_sent = ~1ULL, .num_consumed = ~1ULL});
  rank.device().Upload(ring.KernelSignals().counts[rank.index()], counts.data(),
                       counts.size() * sizeof counts[0]);
  GuardedBuffer source(rank, Bytes(kSize));
  const GuardedBuffer copy(rank, Bytes(kSize));
  CheckedCall sum(rank, {.type = COTERIE_TYPE_S32, .count = 100});
  const auto step = [&] {
    BeginGroup(rank);
    client::Communicator_WaitSignal(ring.WaitArgs());
    for (size_t at = 0; at < kSize; at += kPiece) {
      auto put = ring.PutArgs({source.data() + at, kPiece}, at);
      put.signals = nullptr;
      client::Communicator_Put(put);
    }
    client::Communicator_Signal(ring.SignalArgs());
    sum.Launch();
    EndGroup(rank);
    rank.device().Copy(copy.data(), ring.buffer.range.data, kSize);
    auto acknowledge = ring.SignalArgs(1);
    auto await_acknowledgement = ring.WaitArgs(1);
    std::swap(acknowledge.peer, await_acknowledgement.peer);
    client::Communicator_Signal(acknowledge);
    client::Communicator_WaitSignal(await_acknowledgement);
  };
  const auto check = [&](const auto& run) {
    const uint64_t seed = rank.NextSeed();
    source.Write(PutPattern(seed, rank.index(), kSize));
    if (rank.index() == 0) LetAWaitBegin();
    run();
    copy.RequireHolds(PutPattern(seed, ring.previous, kSize));
    sum.Verify();
    sum.Refill();
  };
  rank.Barrier();
  check(step);
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture(step);
  rank.Barrier();
  check(replay);
  check(step);
  // On a GPU the graph keeps the signals alive.
  if (rank.target().on_gpu()) ring.signals.reset();
  rank.Barrier();
  check(replay);
  rank.Barrier();
}

RANK_TEST(PutInAKernelMeetsTheCallsOfTheAbi,
          IsPutTarget(target) && target.backend != "nccl") {
  constexpr size_t kSize = 777;
  const PutRing ring(rank, kPage);
  const Launcher<PutSignalKernel> launcher(rank);
  GuardedBuffer source(rank, Bytes(kSize), /*misalignment=*/1);
  const GuardedBuffer succeeded(rank, {0});
  Bytes expected(kPage);
  for (const int use : {1, 2, 3}) {
    const bool sends = (use & 1) != 0;
    const bool waits = (use & 2) != 0;
    const uint64_t seed = rank.NextSeed();
    source.Write(PutPattern(seed, rank.index(), kSize));
    rank.Barrier();
    if (rank.index() == 0) LetAWaitBegin();
    if (!sends) client::Communicator_Put(ring.PutArgs(source.send(), 3, 1));
    launcher.Launch({ring.KernelSignals(), ArgumentOf(ring.memory),
                     reinterpret_cast<unsigned char*>(source.data()), kSize, 3,
                     reinterpret_cast<unsigned char*>(succeeded.data()), 1,
                     sends, waits});
    if (!waits) client::Communicator_WaitSignal(ring.WaitArgs(1));
    std::ranges::copy(PutPattern(seed, ring.previous, kSize), &expected[3]);
    REQUIRE(ring.Contents() == expected);
    succeeded.RequireHolds({1});
  }
  rank.Barrier();
}

RANK_TEST(PutRefusesBadArgumentsAndWritesNothing,
          HasThreeRanks(target) && !target.processes) {
  const PutRing ring(rank, kPage);
  const GuardedBuffer source(rank, Bytes(16, 1));
  const auto refuses = [](const std::string& mention, auto function, auto args,
                          const auto& spoil) {
    spoil(args);
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {mention},
                 [&] { function(args); });
  };
  const auto refuses_put = [&](const std::string& mention, const auto& spoil) {
    refuses(mention, client::Communicator_Put, ring.PutArgs(source.send(), 0),
            spoil);
  };
  refuses_put("lie outside", [](auto& a) { a.offset = kPage - 15; });
  refuses_put("lie outside", [](auto& a) { a.offset = UINT64_MAX - 7; });
  refuses_put("peer is 3", [](auto& a) { a.peer = 3; });
  refuses_put("signal is 3", [](auto& a) { a.signal = 3; });
  refuses_put("send.size", [](auto& a) { a.count = 17; });
  refuses_put("symmetric_memory is null",
              [](auto& a) { a.symmetric_memory = nullptr; });
  refuses_put("signals is null", [](auto& a) {
    a.signals = nullptr;
    a.signal = 1;
  });
  refuses_put("overlaps", [&](auto& a) {
    a.peer = rank.index();
    a.send.data = PartOf(ring.buffer.range, 8, 16).data;
  });
  const auto wait = client::Communicator_WaitSignal;
  refuses("signal is -1", client::Communicator_Signal, ring.SignalArgs(),
          [](auto& a) { a.signal = -1; });
  refuses("peer is -1", wait, ring.WaitArgs(), [](auto& a) { a.peer = -1; });
  refuses("recv.data is null", wait, ring.WaitArgs(),
          [](auto& a) { a.recv.size = 1; });

  BeginGroup(rank);
  auto guarded = ring.WaitArgs();
  guarded.recv = ring.buffer.range;
  wait(guarded);
  client::Communicator_Put(ring.PutArgs({ring.buffer.range.data, 8}, 0));
  RequireError(COTERIE_CODE_INVALID_ARGUMENT,
               {"put overlaps the output of its wait_signal"},
               [&] { EndGroup(rank); });

  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"num_signals is 1025"},
               [&] { MakeSignals(rank, 1025); });
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"1 signals", "2 signals"},
               [&] { MakeSignals(rank, rank.index() == 1 ? 2 : 1); });
  if (!rank.target().may_use_nccl()) {
    const OwnClique other(rank);
    refuses_put("symmetric_memory belongs to another",
                [&](auto& a) { a.communicator = other.communicator.get(); });
    const client::Signals foreign(
        client::Signals_Create(
            {.communicator = other.communicator.get(), .num_signals = 1})
            .signals);
    refuses_put("signals belongs to another",
                [&](auto& a) { a.signals = foreign.get(); });
    rank.Barrier();
  }
  rank.device().Synchronize();
  rank.Barrier();
  REQUIRE(ring.Contents() == Bytes(kPage));
}

}  // namespace
}  // namespace coterie::test
