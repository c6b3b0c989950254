// Calls that cannot complete: absent ranks, ranks that disagree, cancellation.
#include <atomic>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Throws the call's failure, whether the launch or the event reports it.
void Finish(const Rank& rank, const CheckedCall& checked) {
  const client::Event event = checked.LaunchWithEvent(rank.device().launch());
  client::Event_Await({.event = event.get()});
}

void RequirePoisonedBy(Rank& rank, const client::Error& cause) {
  RequireError(cause.code(), {cause.what()},
               [&] { client::Clique_CheckHealth({.clique = rank.clique()}); });
  const CheckedCall later(rank, {.count = 10});
  RequireError(cause.code(), {cause.what()}, [&] { later.Launch(); });
  later.VerifyUntouched();
}

// Sends from rank 1 to rank 0, and waits until that has finished.
void Transfer(const Rank& rank, const GuardedBuffer& buffer) {
  Coterie_Event* event = nullptr;
  Coterie_Launch launch = rank.device().launch();
  launch.event = &event;
  if (rank.index() == 0) {
    client::Communicator_Recv({.communicator = rank.communicator(),
                               .recv = buffer.recv(),
                               .count = buffer.recv().size,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = 1,
                               .launch = launch});
  } else {
    client::Communicator_Send({.communicator = rank.communicator(),
                               .send = buffer.send(),
                               .count = buffer.send().size,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = 0,
                               .launch = launch});
  }
  const client::Event owner(event);
  client::Event_Await({.event = event});
}

RANK_TEST(ACallNamesAbsentRanks,
          HasThreeRanks(target) ||
              (target.num_ranks == 4 && !target.may_use_nccl())) {
  rank.Rejoin(Impatient(rank.target()));
  CheckedCall checked(rank, {.count = 10});
  checked.Launch();
  checked.Verify();
  rank.Barrier();
  if (IsAbsent(rank.index())) return;

  const client::Error error =
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                   // Across machines, a rank sees only those that it waits for.
                   {rank.target().spans_machines() ? "rank 1 did not arrive"
                                                   : "ranks 0, 2 arrived",
                    ": collective 1, all_reduce(f32",
                    "ranks 0, 2 (alive): collective 2, all_reduce(f32"},
                   [&] { Finish(rank, checked); });
  RequireBlame(error, AbsentRanks(rank.size()));
  RequirePoisonedBy(rank, error);
}

RANK_TEST(ARecvNamesItsAbsentSender, HasThreeRanks(target)) {
  rank.Rejoin(Impatient(rank.target()));
  if (rank.index() != 0) return;
  const GuardedBuffer buffer(rank, Bytes(10));
  const client::Error error = RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                                           [&] { Transfer(rank, buffer); });
  RequireBlame(error, {1});
  RequirePoisonedBy(rank, error);
}

struct Disagreement {
  Call majority;
  Call last_rank;
  std::vector<std::string> sides;  // What the error must show.
};

std::vector<Disagreement> Disagreements() {
  constexpr Operation kBroadcast = Operation::kBroadcast;
  return {
      {{.count = 60},
       {.operation = Operation::kAllGather, .count = 60},
       {"all_reduce", "all_gather"}},
      {{.count = 60}, {.type = COTERIE_TYPE_U32, .count = 60}, {"f32", "u32"}},
      {{.count = 60},
       {.reduction = COTERIE_REDUCTION_MAX, .count = 60},
       {"sum", "max"}},
      {{.count = 409'600}, {.count = 409'598}, {"409600", "409598"}},
      // The sides pick different algorithms, or none at all.
      {{.count = 61}, {.count = 500'000}, {"61", "500000"}},
      {{.count = 61}, {.count = 0}, {"61"}},
      {{.operation = kBroadcast, .count = 60, .root = 0},
       {.operation = kBroadcast, .count = 60, .root = 2},
       {"root 0", "root 2"}},
      {{.operation = Operation::kReduce, .count = 60, .root = 0},
       {.operation = Operation::kReduce, .count = 60, .root = 1},
       {"root 0", "root 1"}},
      {{.operation = Operation::kBarrier},
       {.count = 0},
       {"barrier", "all_reduce"}},
      // The counts are 2, 0, 3 and 3, 1, 2.
      {{.operation = Operation::kAllGatherV, .count = 3, .root = 0},
       {.operation = Operation::kAllGatherV, .count = 3, .root = 2},
       {"counts with sum 5", "counts with sum 6"}},
      {{.operation = Operation::kAllToAllV, .count = 60},
       {.operation = Operation::kAllToAll, .count = 60},
       {"all_to_all_v(f32)", "all_to_all(f32"}},
      {{.count = 60},
       {.operation = kBroadcast, .count = 60},
       {"all_reduce", "broadcast"}},
      // No rank takes itself for the root, so each only sends.
      {{.operation = Operation::kGather, .count = 60, .root = 2},
       {.operation = Operation::kGather, .count = 60, .root = 0},
       {"gather(f32, count 60, root 2)", "gather(f32, count 60, root 0)"}},
      {{.operation = Operation::kScatter,
        .type = COTERIE_TYPE_F8E4M3FNUZ,
        .count = 60},
       {.operation = Operation::kScatter,
        .type = COTERIE_TYPE_F8E5M2FNUZ,
        .count = 0},
       {"scatter(f8e4m3fnuz, count 60", "scatter(f8e5m2fnuz, count 0"}},
      {{.type = COTERIE_TYPE_S32,
        .reduction = COTERIE_REDUCTION_AND,
        .count = 60},
       {.type = COTERIE_TYPE_S32,
        .reduction = COTERIE_REDUCTION_OR,
        .count = 60},
       {"count 60, and)", "count 60, or)"}},
  };
}

// A rank that only sends may learn at a later call.
void RequireAllLearn(Rank& rank, const client::Options& options,
                     const Disagreement& calls) {
  rank.Rejoin(options);
  const Call& call = rank.index() == 2 ? calls.last_rank : calls.majority;
  const CheckedCall checked(rank, call);
  const CheckedCall next(rank, {.count = 1});
  const bool only_sends =
      call.root == rank.index()
          ? call.operation == Operation::kBroadcast
          : call.operation == Operation::kReduce && !rank.target().on_gpu();
  const client::Error error =
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, calls.sides, [&] {
        Finish(rank, checked);
        if (only_sends) Finish(rank, next);
      });
  RequireBlame(error, {2});
  RequirePoisonedBy(rank, error);
}

void RequireRecvRefusesAnotherSize(Rank& rank, const client::Options& options) {
  rank.Rejoin(options);
  const Bytes contents(100 + rank.index(), rank.index());
  const GuardedBuffer buffer(rank, contents);
  const CheckedCall next(rank, {.count = 1});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION,
               {"rank 1 sends send_recv(u8, count 101)",
                "rank 0 receives send_recv(u8, count 100)"},
               [&] {
                 if (rank.index() < 2) Transfer(rank, buffer);
                 if (rank.index() > 0) Finish(rank, next);
               });
  if (!rank.target().on_gpu()) buffer.RequireHolds(contents);
}

RANK_TEST(EveryRankLearnsOfADisagreement, HasThreeRanks(target)) {
  for (const Disagreement& calls : Disagreements())
    RequireAllLearn(rank, {}, calls);
  rank.Rejoin();
  for (const Operation operation : kAllOperations)
    Check(rank, {.operation = operation, .count = 10});
}

RANK_TEST(ChecksTellAGatherFromAScatter, HasThreeRanks(target)) {
  RequireAllLearn(rank, {},
                  {{.operation = Operation::kGather, .count = 60},
                   {.operation = Operation::kScatter, .count = 60},
                   {"ranks 0, 1 have gather(f32, count 60, root 0)",
                    "rank 2 has scatter(f32, count 60, root 0)"}});
}

RANK_TEST(ADisagreementShowsTheSequenceNumberAndWholeCalls,
          target.num_ranks == 8 && !target.processes &&
              !target.may_use_nccl()) {
  rank.Rejoin();
  Check(rank, {.count = 1});
  const CheckedCall checked(rank,
                            {.count = rank.index() == 0 ? 409'600U : 409'598U});
  RequireBlame(
      RequireError(
          COTERIE_CODE_FAILED_PRECONDITION,
          {"collective 2", "rank 0 has all_reduce(f32, count 409600, sum)",
           "ranks 1, 2, 3, 4, 5, 6, 7 have all_reduce(f32, count 409598, sum)"},
          [&] { Finish(rank, checked); }),
      {0});
}

RANK_TEST(ARecvRefusesASendOfAnotherSize, HasThreeRanks(target)) {
  RequireRecvRefusesAnotherSize(rank, {});
}

RANK_TEST(APairOfAnUnevenAllToAllMustAgree, HasThreeRanks(target)) {
  rank.Rejoin();
  const CheckedCall checked(rank, {.operation = Operation::kAllToAllV,
                                   .count = rank.index() == 2 ? 33U : 30U});
  const CheckedCall next(rank, {.count = 1});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION,
               {"disagree about a transfer", "rank 2"}, [&] {
                 Finish(rank, checked);
                 Finish(rank, next);
               });
}

// Only peer, which fuses a group, depends on that. It must not run the calls
// that the groups have in common as if all were well.
RANK_TEST(RanksMustGroupAlike,
          HasThreeRanks(target) && target.backend == "peer") {
  rank.Rejoin();
  const CheckedCall first(rank, {.count = 1});
  const CheckedCall second(rank, {.count = 2});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION,
               {"which calls are in the group"}, [&] {
                 if (rank.index() != 2) BeginGroup(rank);
                 first.Launch();
                 second.Launch();
                 if (rank.index() != 2) EndGroup(rank);
                 rank.device().Synchronize();
                 client::Clique_CheckHealth({.clique = rank.clique()});
               });
}

RANK_TEST(DisagreementsAreFoundAcrossMachines,
          target.Name() == "nccl_processes_3") {
  const client::Options options = AcrossMachines(rank);
  RequireAllLearn(rank, options, Disagreements().front());
  RequireRecvRefusesAnotherSize(rank, options);
  rank.Rejoin(options);
  for (const Operation operation : kAllOperations)
    Check(rank, {.operation = operation, .count = 10});
}

// The host sees a captured transfer once, however often it runs.
RANK_TEST(AReplayedTransferMayMeetEagerOnes,
          HasThreeRanks(target) && target.backend == "cuda") {
  rank.Rejoin();
  Check(rank, {.operation = Operation::kSendRecv, .count = 5});
  CheckedCall checked(rank, {.operation = Operation::kSendRecv, .count = 10});
  rank.Barrier();
  client::Device::Graph exchange = [&] { checked.Launch(); };
  if (rank.index() == 0) exchange = rank.device().Capture(exchange);
  rank.Barrier();
  for (int round = 0; round < 3; ++round) {
    checked.Refill();
    exchange();
    checked.Verify();
  }
  Check(rank, {.operation = Operation::kSendRecv, .count = 20});
  rank.Barrier();
}

// Ranks 0 and 2 wait in a call for rank 1. Rank 0's `cancel` must end both
// waits, and neither as a success.
void RequireWaitIsCancelled(Rank& rank, const std::function<void()>& cancel) {
  rank.Rejoin(Patient());
  const CheckedCall checked(rank, {.count = 10});
  checked.Launch();
  checked.Verify();
  rank.Barrier();
  if (IsAbsent(rank.index())) return;

  const std::jthread canceller([&] {
    LetAWaitBegin();
    if (rank.index() == 0) cancel();
  });
  RequirePoisonedBy(rank, RequireError(COTERIE_CODE_CANCELLED, {},
                                       [&] { Finish(rank, checked); }));
}

RANK_TEST(CancellingTheCliqueEndsAWait, HasThreeRanks(target)) {
  RequireWaitIsCancelled(
      rank, [&] { client::Clique_Cancel({.clique = rank.clique()}); });
}

RANK_TEST(CancellingTheClientEndsAWait, HasThreeRanks(target)) {
  RequireWaitIsCancelled(
      rank, [&] { client::Client_Cancel({.client = rank.client()}); });
}

RANK_TEST(QueuedCallsFailWithTheOneAhead,
          HasThreeRanks(target) && !target.may_use_nccl()) {
  rank.Rejoin(Patient());
  Coterie_Stream* stream = rank.side_stream();
  if (rank.index() != 0) return;
  const CheckedCall checked(rank, {.count = 10});
  const client::Event ahead = checked.LaunchWithEvent({.stream = stream});
  const client::Event behind = checked.LaunchWithEvent({.stream = stream});
  client::Clique_Cancel({.clique = rank.clique()});
  // Synchronizing succeeds: it does not say how the work ended.
  client::Stream_Synchronize({.stream = stream});
  for (Coterie_Event* event : {ahead.get(), behind.get()}) {
    RequireError(COTERIE_CODE_CANCELLED, {},
                 [&] { client::Event_Await({.event = event}); });
  }
}

RANK_TEST(FinishedWorkIsNotCancelledAfterTheFact, HasThreeRanks(target)) {
  rank.Rejoin();
  const CheckedCall checked(rank, {.count = 10});
  const client::Event event = checked.LaunchWithEvent(rank.device().launch());
  checked.Verify();
  if (rank.target().processes) client::Event_Await({.event = event.get()});
  rank.Barrier();
  client::Clique_Cancel({.clique = rank.clique()});
  client::Event_Await({.event = event.get()});
}

// Only on `host` does a call stay inside the plugin for as long as we like.
RANK_TEST(ACallThatMeetsAnotherThreadsIsRefused,
          HasThreeRanks(target) && !target.on_gpu()) {
  const CheckedCall checked(rank, {.count = 10});
  if (rank.index() == 0) {
    // One thread gets in and waits for the other ranks, which come only once
    // the second thread has been turned away.
    std::atomic<int> refusals = 0;
    const auto contend = [&] {
      try {
        checked.Launch();
      } catch (const client::Error& error) {
        RequireEqual(error.code(), COTERIE_CODE_FAILED_PRECONDITION);
        if (++refusals == 1) rank.Barrier();
      }
    };
    auto contender = std::async(std::launch::async, contend);
    contend();
    contender.get();
    RequireEqual(refusals.load(), 1);
  } else {
    rank.Barrier();
    checked.Launch();
  }
  checked.Verify();
}

}  // namespace
}  // namespace coterie::test
