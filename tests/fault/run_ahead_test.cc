// Broadcasts and reduces on `host` whose senders run ahead of their receivers.
// The harness's barriers decide which rank comes first.
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(SendersThatRunAhead);

constexpr std::array kRootedOperations = {Operation::kBroadcast,
                                          Operation::kReduce};
// The payloads go beside the stamp, in the rest of the cell, and in a slot.
constexpr std::array<size_t, 3> kEagerCounts = {2, 60, 1000};

bool HasHostRanks(const Target& target, int num_ranks) {
  return !target.on_gpu() && target.num_ranks == num_ranks;
}
bool HasFewHostRanks(const Target& target) {
  return HasHostRanks(target, 2) || HasHostRanks(target, 3);
}

bool OnlySends(const Rank& rank, const Call& call) {
  return (rank.index() == call.root) ==
         (call.operation == Operation::kBroadcast);
}

// The ranks that pass true have finished `step` before the others begin it.
void InTwoWaves(const Rank& rank, bool is_first,
                const std::function<void()>& step) {
  if (is_first) step();
  rank.Barrier();
  if (!is_first) step();
}

RANK_TEST(SendersFinishBeforeTheirReceiversBegin, HasFewHostRanks(target)) {
  rank.Rejoin(Impatient(rank.target()));
  for (const Operation operation : kRootedOperations) {
    Call call = {.operation = operation, .root = 1};
    std::vector<CheckedCall> calls;
    for (const size_t count : kEagerCounts) {
      call.count = count;
      calls.emplace_back(rank, call);
    }
    InTwoWaves(rank, OnlySends(rank, call), [&] {
      for (const CheckedCall& checked : calls) checked.Launch();
    });
    for (const CheckedCall& checked : calls) checked.Verify();
    RequireEqual(rank.LastAlgorithm(), "host/eager");
  }
}

// The senders fill their rings while the receivers are late. An all-reduce
// follows at each position in the ring, and must overwrite nothing either.
RANK_TEST(SendersOverwriteNothingUnread, HasFewHostRanks(target)) {
  for (const Operation operation : kRootedOperations) {
    for (const size_t count : kEagerCounts) {
      for (const int num_ahead : {7, 8, 9, 30, 31, 32, 33, 80}) {
        const Call call = {.operation = operation, .count = count};
        std::vector<CheckedCall> calls;
        calls.reserve(num_ahead + 1);
        for (int i = 0; i < num_ahead; ++i) calls.emplace_back(rank, call);
        calls.emplace_back(rank, Call{.count = count});
        rank.Barrier();
        if (!OnlySends(rank, call))
          std::this_thread::sleep_for(std::chrono::milliseconds(5));
        for (const CheckedCall& checked : calls) checked.Launch();
        for (const CheckedCall& checked : calls) checked.Verify();
      }
    }
  }
}

// The root reaches the second all-gather while the others still read the first,
// since the broadcast between them holds it back for nobody.
RANK_TEST(RunningAheadSparesTheSlotsOfOtherCalls, HasFewHostRanks(target)) {
  const Call gather = {.operation = Operation::kAllGather, .count = 30'000};
  for (int trial = 0; trial < (kSanitized ? 3 : 20); ++trial) {
    const std::array calls = {
        CheckedCall(rank, gather),
        CheckedCall(rank, {.operation = Operation::kBroadcast,
                           .count = 1,
                           .root = trial % rank.size()}),
        CheckedCall(rank, gather)};
    for (const CheckedCall& checked : calls) checked.Launch();
    for (const CheckedCall& checked : calls) checked.Verify();
  }
}

// Rank 2 makes three calls before the others make any. Only its second call
// differs from theirs.
RANK_TEST(NoReceiverAcceptsACallAfterAMismatch, HasHostRanks(target, 3)) {
  for (const Call& call :
       {Call{.operation = Operation::kBroadcast, .count = 60, .root = 2},
        Call{.operation = Operation::kReduce, .count = 1000, .root = 0}}) {
    rank.Rejoin();
    Call second = call;
    if (rank.index() == 2) second.type = COTERIE_TYPE_S32;
    const std::array calls = {CheckedCall(rank, call),
                              CheckedCall(rank, second),
                              CheckedCall(rank, call)};
    const CheckedCall sum(rank, {.count = 1});
    InTwoWaves(rank, rank.index() == 2, [&] {
      calls[0].Launch();
      if (rank.index() != 2) return;
      calls[1].Launch();
      calls[2].Launch();
    });
    calls[0].Verify();
    rank.Barrier();
    const bool only_sends = OnlySends(rank, call);
    RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                              {"collective 2", "rank 2 has", "s32", "f32"},
                              [&] {
                                if (rank.index() != 2) calls[1].Launch();
                                if (only_sends) sum.Launch();
                              }),
                 {2});
    if (!only_sends) calls[1].VerifyUntouched();
    sum.VerifyUntouched();
  }
}

// The all-reduces have one signature, but rank 2's is its second call.
RANK_TEST(AnExtraCallAheadIsNotSkipped, HasHostRanks(target, 3)) {
  rank.Rejoin();
  const CheckedCall extra(
      rank, {.operation = Operation::kBroadcast, .count = 2, .root = 2});
  const CheckedCall sum(rank, {.count = 2});
  if (rank.index() == 2) extra.Launch();
  RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                            {"collective 1", "rank 2 has broadcast"},
                            [&] { sum.Launch(); }),
               {2});
  sum.VerifyUntouched();
}

// No rank would wait for data, and no later call would show the mismatch.
RANK_TEST(TheLastOfRanksThatAllSendCompares, HasFewHostRanks(target)) {
  for (const Operation operation : kRootedOperations) {
    for (int first = 0; first < rank.size(); ++first) {
      rank.Rejoin();
      const int shift = operation == Operation::kReduce ? 1 : 0;
      const CheckedCall checked(rank,
                                {.operation = operation,
                                 .count = 2,
                                 .root = (rank.index() + shift) % rank.size()});
      // A rank whose own receiver has run ahead stays too, so only one rank can
      // be sure to finish first.
      const bool is_first = rank.index() == first;
      InTwoWaves(rank, is_first, [&] {
        try {
          checked.Launch();
        } catch (const client::Error&) {
          REQUIRE(!is_first);
        }
      });
      rank.Barrier();
      RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                   {"collective 1", "root 0", "root 1"}, [&] {
                     client::Clique_CheckHealth({.clique = rank.clique()});
                   });
    }
  }
}

RANK_TEST(ASenderThatMayNotRunAheadWaits, HasHostRanks(target, 2)) {
  client::Options options = Impatient(rank.target());
  options.emplace_back("run_ahead", "false");
  rank.Rejoin(options);
  for (const Operation operation : kRootedOperations) {
    for (const size_t count : kEagerCounts)
      Check(rank, {.operation = operation, .count = count});
  }
  const CheckedCall checked(rank,
                            {.operation = Operation::kBroadcast, .count = 2});
  if (rank.index() == 0) {
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"broadcast(f32"},
                 [&] { checked.Launch(); });
  }
  rank.Barrier();
}

RANK_TEST(ASenderWithAFullRingNamesAbsentRanks, HasHostRanks(target, 3)) {
  rank.Rejoin(Impatient(rank.target()));
  const CheckedCall checked(rank,
                            {.operation = Operation::kBroadcast, .count = 2});
  if (rank.index() != 0) return;
  RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                            {"in collective 31, broadcast(f32"},
                            [&] {
                              for (int i = 0; i < 100; ++i) checked.Launch();
                            }),
               {1, 2});
}

// Rank 1 broadcasts `sent_count` elements and destroys its clique. Only then do
// the others ask for one element, which this returns.
int32_t ReceiveFromADestroyedClique(const Rank& rank, size_t sent_count) {
  std::optional<OwnClique> own(rank);
  const bool is_root = rank.index() == 1;
  std::array<int32_t, 2> values = {is_root ? 7 : 0, 0};
  if (!is_root) {
    rank.Barrier();
    LetAWaitBegin();
  }
  client::Communicator_Broadcast({.communicator = own->communicator.get(),
                                  .send = {values.data(), sizeof values},
                                  .recv = {values.data(), sizeof values},
                                  .count = is_root ? sent_count : 1,
                                  .element_type = COTERIE_TYPE_S32,
                                  .root = 1});
  own.reset();
  if (is_root) rank.Barrier();
  return values[0];
}

RANK_TEST(DataOutlivesItsSendersClique, HasFewHostRanks(target)) {
  RequireEqual(ReceiveFromADestroyedClique(rank, 1), 7);
}

RANK_TEST(ASendersLastCallIsStillCompared, HasHostRanks(target, 3)) {
  const auto mismatch = [&] { ReceiveFromADestroyedClique(rank, 2); };
  if (rank.index() == 1) return mismatch();
  RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                            {"rank 1 has broadcast(s32, count 2"}, mismatch),
               {1});
}

}  // namespace
}  // namespace coterie::test
