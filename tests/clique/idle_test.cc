// Idle cliques cost almost nothing, and still handle their failures.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/eventually.h"
#include "tests/support/faults.h"
#include "tests/support/own_threads.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace coterie::test {
namespace {

bool IsPairOfProcesses(const Target& target) {
  return target.processes && target.num_ranks == 2 && !target.reproducible;
}

// A clique with a client of its own, like a process group of PyTorch's.
struct UsedGroup {
  UsedGroup(Rank& rank, const client::Options& options)
      : owner(rank.MakeClient(options)), clique(Form(rank, owner)) {
    RequireSums(rank, clique);
    if (rank.target().on_gpu()) return;
    const client::Communicator communicator =
        client::GetCommunicator(clique, rank.index());
    stream = client::MakeStream(owner);
    client::Communicator_Barrier({.communicator = communicator.get(),
                                  .launch = {.stream = stream.get()}});
    const int peer = 1 - rank.index();
    const Tagged send = Tagged::Send(communicator.get(), peer, 0);
    Tagged::Receive(communicator.get(), peer, 0).Expect();
    send.Await();
    client::Stream_Synchronize({.stream = stream.get()});
  }

  client::Client owner;
  client::Clique clique;
  client::Stream stream;
};

// Two threads wake every 10 ms. While any clique is still taken for busy, two
// more do. A loaded machine can only lower the count.
bool HasComeToRest() {
  constexpr int kMostThreads = 12;
  constexpr auto kTimeForEachWakeUp = std::chrono::seconds(1) / 280.0;
  const auto start = std::chrono::steady_clock::now();
  const OwnThreads before("coterie-");
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  const OwnThreads after("coterie-");
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return after.count <= kMostThreads && after.count == before.count &&
         (after.num_wake_ups - before.num_wake_ups) * kTimeForEachWakeUp <
             elapsed;
}

void RequireIdleGroupsRest(Rank& rank, const client::Options& options) {
  // GPU cliques form slowly. With a thread each, these would be too many.
  const int num_groups = rank.target().on_gpu() || kSanitized ? 14 : 200;
  std::vector<UsedGroup> groups;
  groups.reserve(num_groups);
  for (int i = 0; i < num_groups; ++i) groups.emplace_back(rank, options);
  Eventually(HasComeToRest);
  rank.Barrier();

  Coterie_Clique* const cancelled = groups[num_groups / 2].clique.get();
  if (rank.index() == 0) client::Clique_Cancel({.clique = cancelled});
  RequireBlame(RequireError(COTERIE_CODE_CANCELLED, {},
                            [&] { AwaitFailure(cancelled); }),
               {0});
  RequireSums(rank, groups.front().clique);
  RequireSums(rank, groups.back().clique);
  rank.Barrier();
}

RANK_TEST(IdleCliquesShareAFewThreads,
          IsPairOfProcesses(target) &&
              (!target.on_gpu() || target.backend == "cuda")) {
  RequireIdleGroupsRest(rank, {});
}

RANK_TEST(IdleCliquesAcrossMachinesShareAFewThreads,
          IsPairOfProcesses(target) && target.backend == "nccl") {
  RequireIdleGroupsRest(rank, AcrossMachines(rank));
}

// The coordinator would otherwise take the idle rank for dead or cut off.
RANK_TEST(AnIdleRankOnAnotherMachineIsBlamedOnlyForBeingLate,
          IsPairOfProcesses(target) && target.backend == "nccl") {
  rank.Rejoin(AcrossMachines(rank));
  const Sum sum(rank, rank.clique());
  sum.Finish();
  Eventually(HasComeToRest);
  rank.Barrier();
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 200});
  RequireBlame(
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"rank 1 did not arrive"},
                   [&] {
                     if (rank.index() == 1) AwaitFailure(rank.clique());
                     sum.Finish();
                   }),
      {1});
  rank.Barrier();
}

// No call tells the plugin of a replay, and yet it must end the replay's wait.
RANK_TEST(AReplayInAnIdleCliqueMeetsItsDeadline,
          IsPairOfProcesses(target) && target.backend == "nccl") {
  rank.Rejoin();
  const Sum sum(rank, rank.clique());
  sum.Finish();
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 200});
  const auto replay = rank.device().Capture([&] { sum.Launch(); });
  Eventually(HasComeToRest);
  rank.Barrier();
  if (rank.index() == 0) {
    replay();
    rank.device().Synchronize();
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                 [&] { CheckHealth(rank.clique()); });
  }
  rank.Barrier();
}

RANK_TEST(AStalledFailureCallbackHoldsUpNoOtherClique,
          IsPairOfProcesses(target) && target.backend == "peer") {
  static std::atomic<int> num_callbacks = 0;
  static std::atomic<bool> may_return = false;
  const client::Client owner =
      rank.MakeClient(Patient(), [](Coterie_Failure_Args*) {
        ++num_callbacks;
        may_return.wait(false);
      });
  const client::Clique cliques[] = {Form(rank, owner), Form(rank, owner)};
  // A clique's destruction waits for its callback, so this is destroyed first.
  struct Unblock {
    ~Unblock() {
      may_return = true;
      may_return.notify_all();
    }
  } const unblock;
  for (int i = 0; i < 2 && rank.index() == 0; ++i) {
    client::Communicator_Barrier(
        {.communicator = client::GetCommunicator(cliques[i], 0).get(),
         .launch = {.stream = rank.side_stream(i)}});
    client::Clique_Cancel({.clique = cliques[i].get()});
    Eventually([&] { return num_callbacks == i + 1; });
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
