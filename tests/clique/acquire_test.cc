// Runs that acquire cliques: the cache and the locks.
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

RANK_TEST(LaterRunsFindTheirCliquesCached, HasThreeRanks(target)) {
  rank.Rejoin();
  const Key forward = {{0, 1, 2}};
  const Key backward = {{2, 1, 0}};
  Run first = Acquire(rank, {{forward}, {backward}, {forward}});
  REQUIRE(IdOf(first.cliques[0]) != IdOf(first.cliques[1]));
  RequireEqual(IdOf(first.cliques[2]), IdOf(first.cliques[0]));
  REQUIRE(DevicesOf(first.cliques[1]) == backward.devices);
  const auto info = InfoOf(first.cliques[0]);
  RequireEqual(info.num_local_ranks, rank.target().processes ? 1U : 3U);
  RequireEqual(std::string(info.parent_id), "");
  RequireEqual(info.platform_id != nullptr, rank.HasPath("nccl"));
  RequireEqual(info.platform_id_size, rank.HasPath("nccl") ? 128U : 0U);
  if (!rank.target().on_real_gpu() || rank.HasPath("peer"))
    REQUIRE(info.has_peer_access != rank.target().spans_machines());
  first.lock.reset();

  const Run second = Acquire(rank, {{backward}, {forward}});
  RequireEqual(IdOf(second.cliques[0]), IdOf(first.cliques[1]));
  RequireEqual(IdOf(second.cliques[1]), IdOf(first.cliques[0]));
  for (const client::Clique& clique : second.cliques) RequireSums(rank, clique);
  rank.Barrier();
}

RANK_TEST(TheLastShareReleasesTheLock, HasThreeRanks(target)) {
  rank.Rejoin();
  const Key key = {AllDevices(rank)};
  Run run = Acquire(rank, {{key}}, {.run_id = 7});
  for (int turn = 0; turn < rank.size(); ++turn) {
    const bool is_held = !rank.target().processes || turn <= rank.index();
    RequireEqual(IsLocked(run.cliques[0]), is_held);
    if (turn == 0 || !rank.target().processes) {
      RequireError(COTERIE_CODE_UNAVAILABLE, {"run 7"}, [&] {
        Acquire(rank, {{key}}, {.run_id = 8, .try_lock = true});
      });
    }
    rank.Barrier();
    if (turn == rank.index()) std::jthread([&] { run.lock.reset(); }).join();
    rank.Barrier();
  }
  REQUIRE(!IsLocked(run.cliques[0]));
  RequireSums(rank, Acquire(rank, {{key}}, {.try_lock = true}).cliques[0]);
  rank.Barrier();
}

RANK_TEST(ARunWaitsForTheLock, HasThreeRanks(target)) {
  rank.Rejoin();
  const Key key = {AllDevices(rank)};
  Run first = Acquire(rank, {{key}}, {.run_id = 1});
  std::atomic<bool> is_released = false;
  const std::jthread releaser([&] {
    LetAWaitBegin();
    is_released = true;
    first.lock.reset();
  });
  const Run second = Acquire(rank, {{key}}, {.run_id = 2});
  REQUIRE(is_released);
  RequireSums(rank, second.cliques[0]);
  rank.Barrier();
}

RANK_TEST(OverlappingRunsMayAskInOppositeOrders,
          HasThreeRanks(target) && !target.on_real_gpu()) {
  rank.Rejoin();
  const std::vector<Request> forward = {{{{0, 1, 2}, /*communication_id=*/-1}},
                                        {{{0, 1, 2}}}};
  const Devices threads =
      rank.target().processes ? Devices() : AllDevices(rank);
  std::atomic<int> num_holders = 0;
  const auto repeat = [&](int64_t run_id, const std::vector<Request>& wanted) {
    for (int i = 0; i < 50; ++i) {
      const Run run = Acquire({.client = rank.client(),
                               .run_id = run_id,
                               .device = rank.index(),
                               .local_devices = threads.data(),
                               .num_local_devices = threads.size(),
                               .device_ordinal = rank.device_ordinal()},
                              wanted);
      RequireEqual(++num_holders, 1);
      std::this_thread::yield();
      --num_holders;
    }
  };
  auto other = std::async(std::launch::async, repeat, 1, forward);
  repeat(2, {forward[1], forward[0]});
  other.get();
  for (const client::Clique& clique : Acquire(rank, forward).cliques)
    RequireSums(rank, clique);
  rank.Barrier();
}

RANK_TEST(ALateProcessFailsInTheSameRunAsTheOthers,
          HasThreeRanks(target) && target.processes) {
  rank.Rejoin();
  const Key key = {AllDevices(rank)};
  const std::string id = IdOf(Acquire(rank, {{key}}).cliques[0]);
  const auto acquire_alone = [&] {
    return Acquire({.client = rank.client(),
                    .device = rank.index(),
                    .device_ordinal = rank.device_ordinal()},
                   {{key}});
  };
  rank.Barrier();
  if (rank.index() == 0) {
    acquire_alone();
    client::Clique_Cancel({.clique = acquire_alone().cliques[0].get()});
  }
  rank.Barrier();
  LetAWaitBegin();  // Time for the cache to drop what it should not.
  for (int run = 0; run < 2 && rank.index() != 0; ++run) {
    const Run late = acquire_alone();
    if (rank.target().spans_machines()) {
      RequireError(COTERIE_CODE_CANCELLED, {},
                   [&] { AwaitFailure(late.cliques[0].get()); });
    }
    REQUIRE(IdOf(late.cliques[0]) == id && IsCancelled(late.cliques[0]));
  }
  const Run next = Acquire(rank, {{key}});
  REQUIRE(IdOf(next.cliques[0]) != id);
  RequireSums(rank, next.cliques[0]);
  rank.Barrier();
}

RANK_TEST(ARunNeverMeetsAnEarlierOneOfAnotherProcess,
          target.Name() == "host_threads_3") {
  const client::Client client = rank.MakeClient(Impatient(rank.target()));
  const Key all = {AllDevices(rank)};
  const Key pair = {{0, 1}};
  const auto acquire = [&](const std::vector<Request>& requests) {
    return Acquire(RunOf(rank, client), requests);
  };
  if (rank.index() != 2) acquire({{pair}});
  rank.Barrier();
  // Rank 0 gives up on a run that rank 1 has begun, on their pair alone.
  if (rank.index() == 0) {
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                 [&] { acquire({{all}, {pair}}); });
  }
  rank.Barrier();
  if (rank.index() == 1) {
    // Rank 0 was only waiting, for this rank and for one outside the pair.
    const client::Error error = RequireError(
        COTERIE_CODE_DEADLINE_EXCEEDED, {"did not get its cliques"},
        [&] { RequireSums(rank, acquire({{pair}}).cliques[0]); });
    REQUIRE(error.ranks_at_fault() == std::vector{1});
    REQUIRE(error.devices_at_fault() == Devices{1, 2});
  }
  rank.Barrier();
  RequireError(COTERIE_CODE_FAILED_PRECONDITION,
               {"run number 1", "run number 2"}, [&] { acquire({{all}}); });
  rank.Barrier();
  RequireSums(rank, acquire({{all}}).cliques[0]);
  if (rank.index() != 2) RequireSums(rank, acquire({{pair}}).cliques[0]);
  rank.Barrier();
}

RANK_TEST(APoisonedCliqueIsReplacedAndItsHoldersKeepIt, HasThreeRanks(target)) {
  rank.Rejoin();
  const Key key = {AllDevices(rank)};
  const Run old = Acquire(rank, {{key}}, {.run_id = 1});
  if (rank.index() == 1) client::Clique_Abort({.clique = old.cliques[0].get()});
  if (rank.target().spans_machines())
    RequireError(COTERIE_CODE_ABORTED, {},
                 [&] { AwaitFailure(old.cliques[0].get()); });
  const Run fresh = Acquire(rank, {{key}}, {.run_id = 2, .try_lock = true});
  REQUIRE(IdOf(fresh.cliques[0]) != IdOf(old.cliques[0]));
  RequireSums(rank, fresh.cliques[0]);
  REQUIRE(IsLocked(old.cliques[0]) && IsCancelled(old.cliques[0]));
  RequireError(COTERIE_CODE_ABORTED, {},
               [&] { RequireSums(rank, old.cliques[0]); });
  rank.Barrier();
}

RANK_TEST(AFailedTryHoldsNothing, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient();
  const Key first = {{0}, 1};
  const Key second = {{0}, 2};
  const Run holder = Acquire(RunOf(rank, client), {{second}});
  auto attempt = RunOf(rank, client, 1);
  attempt.try_lock = true;
  RequireError(COTERIE_CODE_UNAVAILABLE, {},
               [&] { Acquire(attempt, {{first}, {second}}); });
  REQUIRE(IsLocked(Acquire(attempt, {{first}}).cliques[0]));
}

RANK_TEST(AFailedTryKeepsNoPoisonedClique, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient();
  Run holder = Acquire(RunOf(rank, client), {{{{0}}}});
  auto attempt = RunOf(rank, client, 1);
  attempt.try_lock = true;
  RequireError(COTERIE_CODE_UNAVAILABLE, {},
               [&] { Acquire(attempt, {{{{0}}}}); });
  client::Clique_Abort({.clique = holder.cliques[0].get()});
  holder.lock.reset();
  RequireSums(rank, Acquire(attempt, {{{{0}}}}).cliques[0]);
}

// Collective. After `refuse`, both ranks' next run must get a fresh clique.
void RequireRefusalKeepsNoPoisonedClique(
    Rank& rank, const client::Options& options,
    const std::function<void(const client::Client&, Run& holder)>& refuse) {
  const client::Client client = rank.MakeClient(options);
  const Key shared = {{0, 1}};
  rank.Barrier();
  Run holder = Acquire(RunOf(rank, client), {{shared}});
  if (rank.index() == 0) {
    refuse(client, holder);
    client::Clique_Cancel({.clique = holder.cliques[0].get()});
  }
  holder.lock.reset();
  rank.Barrier();
  const Run next = Acquire(RunOf(rank, client), {{shared}});
  REQUIRE(IdOf(next.cliques[0]) != IdOf(holder.cliques[0]));
  RequireSums(rank, next.cliques[0]);
  rank.Barrier();
}

RANK_TEST(ARefusedRunKeepsNoPoisonedCliqueOfTwoProcesses,
          target.Name() == "host_processes_2") {
  const Key shared = {{0, 1}};
  const auto try_run = [&](const client::Client& client,
                           const std::vector<Request>& requests) {
    auto attempt = RunOf(rank, client, 1);
    attempt.try_lock = true;
    RequireError(COTERIE_CODE_UNAVAILABLE, {},
                 [&] { Acquire(attempt, requests); });
  };
  RequireRefusalKeepsNoPoisonedClique(
      rank, {}, [&](const client::Client& client, Run& /*holder*/) {
        try_run(client, {{shared}});
      });

  // The run gets the shared clique, and is refused another.
  RequireRefusalKeepsNoPoisonedClique(
      rank, {}, [&](const client::Client& client, Run& holder) {
        holder.lock.reset();
        const Run other = Acquire(RunOf(rank, client), {{{{0}}}});
        try_run(client, {{shared}, {{{0}}}});
      });

  RequireRefusalKeepsNoPoisonedClique(
      rank, {{"timeout", "1s"}},
      [&](const client::Client& client, Run& /*holder*/) {
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"holds the lock"},
                     [&] { Acquire(RunOf(rank, client, 1), {{shared}}); });
      });
}

RANK_TEST(ARunThatCannotBeginPoisonsTheCliquesThatItShares,
          target.Name() == "host_threads_2") {
  for (const bool has_stale_key : {false, true}) {
    const client::Client client = rank.MakeClient(Impatient(rank.target()));
    const Key shared = {{0, 1}};
    rank.Barrier();
    const client::Clique clique =
        std::move(Acquire(RunOf(rank, client), {{shared}}).cliques[0]);
    rank.Barrier();
    if (rank.index() == 0 && has_stale_key) {
      const Coterie_TaskState task = {.incarnation = 1, .is_connected = true};
      client::Client_UpdateTaskStates(
          {.client = client.get(), .tasks = &task, .num_tasks = 1});
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"incarnation 9"}, [&] {
        Acquire(RunOf(rank, client), {{shared}, {{{0}, 0, {9}}}});
      });
    } else if (rank.index() == 0) {
      const Devices local = {0, 7};
      auto run = RunOf(rank, client);
      run.local_devices = local.data();
      run.num_local_devices = local.size();
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"[7]"},
                   [&] { Acquire(run, {{shared}}); });
    }
    rank.Barrier();
    REQUIRE(IsCancelled(clique));
  }
}

RANK_TEST(ALockWaitEndsAtTheDeadline, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient({{"timeout", "50ms"}});
  const Run holder = Acquire(RunOf(rank, client, 41), {{{{0}}}});
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"run 41", "run 42"},
               [&] { Acquire(RunOf(rank, client, 42), {{{{0}}}}); });
  REQUIRE(!IsCancelled(holder.cliques[0]));
}

RANK_TEST(CancellingWakesALockWait, target.num_ranks == 1) {
  for (const bool cancels_client : {false, true}) {
    const client::Client client = rank.MakeClient(Patient());
    RequireError(COTERIE_CODE_CANCELLED, {}, [&] {
      // A run that comes after the cancellation gets a new clique, so retry.
      while (true) {
        const Run holder = Acquire(RunOf(rank, client, 1), {{{{0}}}});
        auto waiter = std::async(std::launch::async, [&] {
          return IdOf(Acquire(RunOf(rank, client, 2), {{{{0}}}}).cliques[0]);
        });
        LetAWaitBegin();
        if (cancels_client) client::Client_Cancel({.client = client.get()});
        client::Clique_Cancel({.clique = holder.cliques[0].get()});
        REQUIRE(waiter.get() != IdOf(holder.cliques[0]));
      }
    });
  }
}

RANK_TEST(ARunNamesAMissingLocalDevice, IsLoneHost(target)) {
  const Devices devices = {30, 20, 10};
  const auto acquire = [&](const client::Client& client) {
    Acquire({.client = client.get(),
             .device = 20,
             .local_devices = devices.data(),
             .num_local_devices = devices.size()},
            {{{devices}}});
  };
  const client::Client hasty = rank.MakeClient({{"timeout", "50ms"}});
  // The second time shows that the first left nothing behind.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const client::Error error =
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                     {"devices 10, 30 are at fault"}, [&] { acquire(hasty); });
    RequireBlame(error, {0, 2});
    REQUIRE(error.devices_at_fault() == Devices{10, 30});
  }

  const client::Client patient = rank.MakeClient(Patient());
  auto waiter = std::async(std::launch::async, [&] { acquire(patient); });
  LetAWaitBegin();
  client::Client_Cancel({.client = patient.get()});
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] { waiter.get(); });
}

// Two processes of four devices each, of which only the first runs.
RANK_TEST(ARunBlamesTheOtherProcessAndNotItsOwnThreads, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient({{"timeout", "1s"}});
  const Devices local = {0, 1, 2, 3};
  const auto acquire = [&](int64_t device) {
    Acquire({.client = client.get(),
             .device = device,
             .local_devices = local.data(),
             .num_local_devices = local.size()},
            {{{{0, 1, 2, 3, 4, 5, 6, 7}}}});
  };
  std::vector<std::future<void>> threads;
  for (const int64_t device : local)
    threads.push_back(std::async(std::launch::async, acquire, device));
  for (std::future<void>& thread : threads) {
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                              {"clique creation"}, [&] { thread.get(); }),
                 {4, 5, 6, 7});
  }
}

RANK_TEST(ARunRefusesBadArguments, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient();
  const Key own = {{0}};
  const auto refuses = [&](const char* mention,
                           Coterie_Client_AcquireCliques_Args args,
                           const std::vector<Request>& requests) {
    args.client = client.get();
    RequireError(kInvalid, {mention}, [&] { Acquire(args, requests); });
  };
  const int64_t other = 5;
  refuses("local_devices", {.local_devices = &other, .num_local_devices = 1},
          {{own}});
  refuses("local_devices", {.num_local_devices = 1}, {{own}});
  refuses("num_local_devices",
          {.local_devices = &other, .num_local_devices = SIZE_MAX}, {{own}});
  refuses("device_ordinal", {.device_ordinal = -1}, {{own}});
  refuses("requests[1].key", {}, {{own}, {{{1}}}});
  refuses("requests[0].key.num_devices", {}, {Request{}});
  refuses("twice", {}, {{{{0, 0}}}});
  refuses("requests[0].groups", {}, {{own, {{{1}}}}});
  refuses("requests[0].groups", {}, {{own, {own, own}}});
  refuses("groups", {}, {{own, {own, {{1}}}}, {own, {own, {{2}}}}});

  const Coterie_CliqueKey key = own.View();
  const Coterie_CliqueRequest whole = {
      .struct_size = Coterie_CliqueRequest_STRUCT_SIZE, .key = &key};
  const Coterie_CliqueRequest cut = {.struct_size = 8, .key = &key};
  const auto refuses_raw = [&](const char* mention,
                               const Coterie_CliqueRequest* request,
                               Coterie_Clique** output) {
    RequireError(kInvalid, {mention}, [&] {
      client::Client_AcquireCliques({.client = client.get(),
                                     .requests = &request,
                                     .num_requests = 1,
                                     .cliques = output});
    });
  };
  Coterie_Clique* output = nullptr;
  refuses_raw("requests[0]", nullptr, &output);
  refuses_raw("struct_size", &cut, &output);
  refuses_raw("cliques", &whole, nullptr);
  REQUIRE(output == nullptr);
  RequireSums(
      rank,
      Acquire({.client = client.get(), .try_lock = true}, {{own}}).cliques[0]);
}

}  // namespace
}  // namespace coterie::test
