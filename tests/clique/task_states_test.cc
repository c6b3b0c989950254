// Reports of the job's tasks, and the keys that they make stale.
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr Coterie_Code kStale = COTERIE_CODE_FAILED_PRECONDITION;

void Report(const client::Client& client,
            const std::vector<Coterie_TaskState>& tasks) {
  client::Client_UpdateTaskStates({.client = client.get(),
                                   .tasks = tasks.data(),
                                   .num_tasks = tasks.size()});
}

Coterie_TaskState Connected(int64_t task, uint64_t incarnation) {
  return {.task_id = task, .incarnation = incarnation, .is_connected = true};
}

RANK_TEST(CreationNamesTheTasksOfAbsentRanks, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient({{"timeout", "200ms"}});
  const Devices devices = {0, 1, 2, 3, 4};
  Report(client, {{7, 107, devices.data(), 2, true},
                  {8, 108, &devices[2], 2, true},
                  {9, 109, &devices[4], 1, true}});
  RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                            {"clique creation",
                             "(task 8 has ranks 2, 3; task 9 has rank 4)"},
                            [&] { client::MakeClique(client, 5, {0, 1}); }),
               {2, 3, 4});
}

// Task 1 is lost while the others wait for it, and then it starts again.
RANK_TEST(ALostTaskPoisonsAndEvictsItsCliques, HasThreeRanks(target)) {
  const Devices devices = AllDevices(rank);
  for (const bool is_restart : {false, true}) {
    const client::Client client = rank.MakeClient();
    std::vector<Coterie_TaskState> tasks;
    for (const int64_t& device : devices)
      tasks.push_back(
          {device, 100 + static_cast<uint64_t>(device), &device, 1, true});
    Report(client, tasks);
    const Key stale = {devices, 0, {100, 101, 102}};
    const Key own = {{rank.index()}, 0, {100}};
    rank.Barrier();
    const Run old = Acquire(RunOf(rank, client), {{stale}, {own}});
    rank.Barrier();

    tasks[1].is_connected = is_restart;
    tasks[1].incarnation = is_restart ? 201 : 101;
    {
      const std::jthread coordinator([&] {
        LetAWaitBegin();
        Report(client, tasks);
      });
      if (rank.index() != 1) {
        RequireBlame(RequireError(kStale, {"incarnation 101", "task 1"},
                                  [&] { RequireSums(rank, old.cliques[0]); }),
                     {1});
      }
    }
    REQUIRE(IsCancelled(old.cliques[0]) && !IsCancelled(old.cliques[1]));
    RequireError(kStale, {"incarnation 101"},
                 [&] { Acquire(RunOf(rank, client, 1), {{stale}}); });

    tasks[1] = Connected(1, 201);
    Report(client, tasks);
    rank.Barrier();
    const Run fresh =
        Acquire(RunOf(rank, client, 1), {{{devices, 0, {100, 201, 102}}}});
    rank.Barrier();
    RequireSums(rank, fresh.cliques[0]);
    rank.Barrier();
  }
}

client::Clique Create(const client::Client& client, const Key& key) {
  const Coterie_CliqueKey view = key.View();
  const int32_t first = 0;
  return client::Clique(client::Clique_Create({.client = client.get(),
                                               .key = &view,
                                               .local_ranks = &first,
                                               .num_local_ranks = 1})
                            .clique);
}

RANK_TEST(NothingIsStaleBeforeTheFirstReport, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient(Patient());
  const Key unknown = {{0}, 0, {9}};
  const client::Clique early = Create(client, unknown);
  const client::Clique anonymous = Create(client, {{0}});
  REQUIRE(!IsCancelled(early));
  auto forming =
      std::async(std::launch::async, [&] { Create(client, {{0, 1}, 0, {9}}); });
  LetAWaitBegin();

  Report(client, {Connected(0, 1)});
  RequireError(kStale, {"incarnation 9"}, [&] { CheckHealth(early.get()); });
  RequireError(kStale, {"incarnation 9"}, [&] { forming.get(); });
  RequireError(kStale, {"incarnation 9"}, [&] { Create(client, unknown); });
  REQUIRE(!IsCancelled(anonymous));
}

RANK_TEST(AChangedListOfTasksIsAnErrorThatTakesEffect, IsLoneHost(target)) {
  const client::Client client = rank.MakeClient();
  Report(client, {Connected(0, 1), Connected(1, 2)});
  const client::Clique clique = Create(client, {{0}, 0, {2}});
  const std::vector reordered = {Connected(1, 2), Connected(0, 1)};
  RequireError(kStale, {"order"}, [&] { Report(client, reordered); });
  Report(client, reordered);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"tasks"}, [&] {
    client::Client_UpdateTaskStates({.client = client.get(), .num_tasks = 1});
  });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"tasks[0].devices"},
               [&] { Report(client, {{.num_devices = 1}}); });
  REQUIRE(!IsCancelled(clique));

  RequireError(kStale, {"number"}, [&] { Report(client, {Connected(0, 1)}); });
  REQUIRE(IsCancelled(clique));
}

}  // namespace
}  // namespace coterie::test
