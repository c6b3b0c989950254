// What later work on a stream finds after a call on a GPU has failed: poison in
// place of whatever is not right, and a client that has been told.
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/fake_control.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

bool HasThreeGpuRanks(const Target& target) {
  return HasThreeRanks(target) && target.on_gpu();
}

bool HasThreeThreadsOnPeer(const Target& target) {
  return target.Name() == "peer_threads_3";
}

// What the failure callback has been told in this process.
class FailureLog {
 public:
  struct Notice {
    int64_t device;
    bool is_repeat;
    std::vector<int32_t> ranks_at_fault;
  };

  // It is slow, so a stream that did not wait for it would get ahead.
  static void Callback(Coterie_Failure_Args* args) {
    {
      const std::scoped_lock lock(Get().mutex_);
      ++Get().num_begun_[{args->clique_id, args->rank}];
      Get().has_begun_.notify_all();
    }
    LetAWaitBegin();
    const auto info = client::Error_GetInfo({.error = args->error});
    const std::span ranks(info.ranks_at_fault, info.num_ranks_at_fault);
    const std::scoped_lock lock(Get().mutex_);
    Get().by_rank_[{args->clique_id, args->rank}].push_back(
        {args->device, args->is_repeat, {ranks.begin(), ranks.end()}});
  }

  static std::vector<Notice> Of(Coterie_Clique* clique, int rank) {
    const char* id = client::Clique_GetInfo({.clique = clique}).id;
    const std::scoped_lock lock(Get().mutex_);
    return Get().by_rank_[{id, rank}];
  }
  static std::vector<Notice> Of(const Rank& rank) {
    return Of(rank.clique(), rank.index());
  }

  // Returns once `count` of the rank's callbacks have begun.
  static void AwaitBegun(const Rank& rank, int count) {
    const char* id = client::Clique_GetInfo({.clique = rank.clique()}).id;
    std::unique_lock lock(Get().mutex_);
    REQUIRE(Get().has_begun_.wait_for(lock, std::chrono::minutes(1), [&] {
      return Get().num_begun_[{id, rank.index()}] >= count;
    }));
  }

 private:
  static FailureLog& Get() {
    static auto& failure_log = *new FailureLog;
    return failure_log;
  }

  std::mutex mutex_;
  std::condition_variable has_begun_;
  std::map<std::pair<std::string, int>, int> num_begun_;
  std::map<std::pair<std::string, int>, std::vector<Notice>> by_rank_;
};

// Collective. Ranks 0 and 2 run `launch` and wait for rank 1, which cancels the
// clique instead of coming.
void FailForWantOfRankOne(Rank& rank, const std::function<void()>& launch) {
  rank.Barrier();
  if (!IsAbsent(rank.index())) launch();
  rank.Barrier();
  if (IsAbsent(rank.index())) {
    LetAWaitBegin();
    client::Clique_Cancel({.clique = rank.clique()});
  }
  rank.device().Synchronize();
}

// Collective. NCCL connects ranks at the first call of a kind, and waits for
// them on the host meanwhile. So each call succeeds once.
std::vector<CheckedCall> WarmCalls(Rank& rank, const std::vector<Call>& calls) {
  std::vector<CheckedCall> checked_calls;
  checked_calls.reserve(calls.size());
  for (const Call& call : calls) {
    CheckedCall& checked = checked_calls.emplace_back(rank, call);
    checked.Launch();
    checked.Verify();
    checked.Refill();
  }
  return checked_calls;
}

void LaunchAll(const std::vector<CheckedCall>& checked_calls) {
  for (const CheckedCall& checked : checked_calls) checked.Launch();
}

void RequireRightOrPoisoned(const Rank& rank,
                            const std::vector<CheckedCall>& checked_calls) {
  for (const CheckedCall& checked : checked_calls) {
    if (!IsAbsent(rank.index())) checked.VerifyRightOrPoisoned();
  }
  rank.Barrier();
}

// The absent rank is the root, so that no call can do without it.
std::vector<Call> EveryCall(const std::vector<size_t>& counts) {
  std::vector<Call> calls;
  for (const size_t count : counts) {
    for (const Operation operation : kAllOperations) {
      const Call call = {.operation = operation, .count = count, .root = 1};
      calls.push_back(call);
      calls.back().misaligned = count % 2 == 1;
      if (CanRunInPlace(operation)) calls.emplace_back(call).in_place = true;
    }
  }
  return calls;
}

RANK_TEST(PoisonFillsEveryCallThatWasQueued, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient());
  const auto checked_calls = WarmCalls(rank, EveryCall({64, 40'009}));
  FailForWantOfRankOne(rank, [&] { LaunchAll(checked_calls); });
  RequireRightOrPoisoned(rank, checked_calls);
}

// It has more outputs than the argument of one kernel can list.
RANK_TEST(PoisonFillsEveryCallOfAGroup, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient());
  std::vector<CheckedCall> checked_calls = WarmCalls(rank, EveryCall({5, 600}));
  const auto launch = [&] {
    BeginGroup(rank);
    LaunchAll(checked_calls);
    EndGroup(rank);
  };
  launch();
  rank.device().Synchronize();
  for (CheckedCall& checked : checked_calls) checked.Refill();
  FailForWantOfRankOne(rank, launch);
  RequireRightOrPoisoned(rank, checked_calls);
}

// Each algorithm fails while it waits, and then as a call that was queued.
RANK_TEST(PoisonComesFromEveryAlgorithm, HasThreeThreadsOnPeer(target)) {
  const SharedBuffer buffer(rank, 4 << 20);
  for (const std::string algorithm : {"packets", "two_shot_packets", "one_shot",
                                      "two_shot", "direct", "multimem"}) {
    rank.Rejoin({Patient().front(), {"algorithm", algorithm}});
    client::SymmetricMemory memory;
    std::optional<SymmetricArena> arena;
    if (algorithm == "direct" || algorithm == "multimem") {
      memory = MakeSymmetricMemory(rank, {.range = buffer.range});
      arena.emplace(rank, buffer.range);
    }
    std::vector<Call> calls = EveryCall({10'000});
    calls.push_back({.count = 30'000, .in_place = true});
    for (Call& call : calls) call.any_order = true;
    std::swap(calls.front(), calls.back());
    const auto checked_calls = WarmCalls(rank, calls);
    FailForWantOfRankOne(rank, [&] { LaunchAll(checked_calls); });
    RequireRightOrPoisoned(rank, checked_calls);
  }
}

RANK_TEST(PoisonFillsEveryLaterReplay, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient());
  std::vector<CheckedCall> checked_calls = WarmCalls(rank, EveryCall({2053}));
  rank.Barrier();
  const client::Device::Graph replay =
      rank.device().Capture([&] { LaunchAll(checked_calls); });
  FailForWantOfRankOne(rank, replay);
  for (int round = 0; round < 3; ++round) {
    RequireRightOrPoisoned(rank, checked_calls);
    for (CheckedCall& checked : checked_calls) checked.Refill();
    if (!IsAbsent(rank.index())) replay();
  }
  RequireRightOrPoisoned(rank, checked_calls);
}

// In each pair the two sides send each other data that would fit.
RANK_TEST(PoisonFillsCallsThatDisagree, HasThreeGpuRanks(target)) {
  const std::vector<std::pair<Call, Call>> pairs = {
      {{.count = 4096}, {.type = COTERIE_TYPE_U32, .count = 4096}},
      {{.count = 400'000}, {.count = 399'000}}};
  for (const auto& [majority, last_rank] : pairs) {
    rank.Rejoin();
    Check(rank, majority);
    const CheckedCall checked(rank, rank.index() == 2 ? last_rank : majority);
    rank.Barrier();
    client::Device::Graph replay =
        rank.device().Capture([&] { checked.Launch(); });
    rank.Barrier();
    replay();
    checked.VerifyPoisoned();
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"disagree"},
                 [&] { CheckHealth(rank.clique()); });
    rank.Barrier();
  }
}

// Ranks 0 and 2 had opened their symmetric buffers to rank 1 before they gave
// up. It must not compute from their poison, and write that over it.
RANK_TEST(PoisonSurvivesARankThatComesTooLate, HasThreeThreadsOnPeer(target)) {
  rank.Rejoin({Patient().front(), {"algorithm", "direct"}});
  const SharedBuffer buffer(rank, 1 << 20);
  const auto memory = MakeSymmetricMemory(rank, {.range = buffer.range});
  const SymmetricArena arena(rank, buffer.range);
  const CheckedCall checked(
      rank, {.type = COTERIE_TYPE_S32, .count = 30'000, .in_place = true});
  rank.Barrier();
  const client::Device::Graph replay =
      rank.device().Capture([&] { checked.Launch(); });
  FailForWantOfRankOne(rank, replay);
  rank.Barrier();
  if (IsAbsent(rank.index())) replay();
  rank.device().Synchronize();
  rank.Barrier();
  checked.VerifyPoisoned();
  rank.Barrier();
}

// Rank 0 sends rank 2 the output of a sum that has failed. For rank 2, which
// made no other call, that must be a failure and not a message of all ones.
RANK_TEST(PoisonIsNotPassedOnAsData, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient(), FailureLog::Callback);
  const GuardedBuffer buffer(rank, Bytes(100, rank.index()));
  const auto sum = [&] {
    Submit(rank, {.type = COTERIE_TYPE_U8, .count = 100}, buffer.send(),
           buffer.recv(), rank.device().launch());
  };
  const int32_t source = 0;
  const int32_t destination = 2;
  const auto receive = [&] {
    client::Communicator_Recv({.communicator = rank.communicator(),
                               .recv = buffer.recv(),
                               .count = 100,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = source,
                               .launch = rank.device().launch()});
  };
  const auto send = [&] {
    client::Communicator_Send({.communicator = rank.communicator(),
                               .send = buffer.send(),
                               .count = 100,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = destination,
                               .launch = rank.device().launch()});
  };
  const auto transfer = [&] {
    if (rank.index() == source) send();
    if (rank.index() == destination) receive();
  };
  sum();
  transfer();
  rank.device().Synchronize();
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture([&] {
    if (rank.index() != destination) sum();
    transfer();
  });
  FailForWantOfRankOne(rank, [&] {
    if (rank.index() == source) replay();
  });
  rank.Barrier();
  if (rank.index() == destination) {
    replay();
    buffer.RequireHolds(Bytes(100, 0xff));
    RequireEqual(FailureLog::Of(rank).size(), size_t{1});
  }
  rank.Barrier();
}

// Ranks 0 and 2 sum the output of a failed call in a clique of their own, which
// another client holds. Rank 2 has no part in that call.
RANK_TEST(PoisonDoesNotCrossIntoAnotherClique, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient());
  const GuardedBuffer buffer(rank, Bytes(100, 1));
  const client::Client client =
      rank.MakeClient(Patient(), FailureLog::Callback);
  const Key pair_key = {{0, 2}};
  const Coterie_CliqueKey key = pair_key.View();
  client::Clique pair;
  client::Communicator communicator;
  const auto sum_in_pair = [&] {
    client::Communicator_AllReduce({.communicator = communicator.get(),
                                    .send = buffer.send(),
                                    .recv = buffer.recv(),
                                    .count = 100,
                                    .element_type = COTERIE_TYPE_U8,
                                    .launch = rank.device().launch()});
  };
  const auto sum_in_all = [&] {
    Submit(rank, {.type = COTERIE_TYPE_U8, .count = 100}, buffer.send(),
           buffer.recv(), rank.device().launch());
  };
  sum_in_all();
  rank.device().Synchronize();
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    const int32_t place = rank.index() / 2;
    const int32_t ordinal = rank.device_ordinal();
    pair.reset(client::Clique_Create({.client = client.get(),
                                      .key = &key,
                                      .local_ranks = &place,
                                      .num_local_ranks = 1,
                                      .device_ordinals = &ordinal})
                   .clique);
    communicator = client::GetCommunicator(pair, place);
    sum_in_pair();
    rank.device().Synchronize();
  }
  FailForWantOfRankOne(rank, [&] {
    if (rank.index() == 0) sum_in_all();
    sum_in_pair();
  });
  if (!IsAbsent(rank.index())) {
    buffer.RequireHolds(Bytes(100, 0xff));
    RequireEqual(FailureLog::Of(pair.get(), rank.index() / 2).size(),
                 size_t{1});
    RequireError(COTERIE_CODE_CANCELLED, {"another clique"},
                 [&] { CheckHealth(pair.get()); });
  }
  rank.Barrier();
}

RANK_TEST(PoisonSparesTheRootOfABroadcastInPlace, HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient());
  const Call call = {.operation = Operation::kBroadcast, .in_place = true};
  std::vector<Call> calls;
  for (const size_t count : {64, 40'009})
    calls.emplace_back(call).count = count;
  const auto checked_calls = WarmCalls(rank, calls);
  FailForWantOfRankOne(rank, [&] { LaunchAll(checked_calls); });
  for (const CheckedCall& checked : checked_calls) {
    if (rank.index() == 0) checked.VerifyUntouched();
  }
  rank.Barrier();
}

RANK_TEST(PoisonedWorkCallsBackBeforeItsStreamGoesOn,
          HasThreeGpuRanks(target)) {
  rank.Rejoin(Patient(), FailureLog::Callback);
  const auto checked_calls =
      WarmCalls(rank, {{.count = 10}, {.count = 40'009}});
  rank.Barrier();
  const client::Device::Graph replay =
      rank.device().Capture([&] { LaunchAll(checked_calls); });
  FailForWantOfRankOne(rank, [&] {
    LaunchAll(checked_calls);
    replay();
  });
  std::vector<FailureLog::Notice> failure_log = FailureLog::Of(rank);
  // The absent rank was idle, and the others hear once for all their work.
  RequireEqual(failure_log.size(), size_t{IsAbsent(rank.index()) ? 0U : 1U});
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    RequireEqual(failure_log[0].device, rank.index());
    REQUIRE(!failure_log[0].is_repeat);
    REQUIRE(failure_log[0].ranks_at_fault == std::vector{1} ||
            !rank.target().processes);

    replay();
    rank.device().Synchronize();
    RequireEqual(FailureLog::Of(rank).size(), size_t{1});
  }
  // Threads share the clique, so one rank's CheckHealth counts for all of them.
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    RequireError(COTERIE_CODE_CANCELLED, {},
                 [&] { CheckHealth(rank.clique()); });
    replay();
    rank.device().Synchronize();
    failure_log = FailureLog::Of(rank);
    RequireEqual(failure_log.size(), size_t{2});
    REQUIRE(failure_log[1].is_repeat);

    // The second replay is launched while the first one still holds the stream.
    for (int i = 0; i < 2; ++i) {
      RequireError(COTERIE_CODE_CANCELLED, {},
                   [&] { CheckHealth(rank.clique()); });
      replay();
      FailureLog::AwaitBegun(rank, 3 + i);
    }
    rank.device().Synchronize();
    RequireEqual(FailureLog::Of(rank).size(), size_t{4});
  }
  rank.Barrier();
}

// News of the abort takes half a second through the store, and the garbage no
// time at all. Nothing compares the calls here, which would also catch it.
RANK_TEST(PoisonComesBeforeAnAbortOnAnotherMachineIsKnown,
          target.Name() == "nccl_processes_3") {
  const ScopedVariable spreads("FAKE_NCCL_ABORT_SPREADS", "1");
  rank.Rejoin(
      AcrossMachines(rank, {Patient().front(), {"check_calls", "false"}}));
  const auto checked_calls = WarmCalls(rank, {{.count = 100}});
  FailForWantOfRankOne(rank, [&] { LaunchAll(checked_calls); });
  if (!IsAbsent(rank.index())) {
    checked_calls[0].VerifyPoisoned();
    RequireBlame(RequireError(COTERIE_CODE_CANCELLED, {},
                              [&] { CheckHealth(rank.clique()); }),
                 {1});
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
