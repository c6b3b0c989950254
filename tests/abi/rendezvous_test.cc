// Creation with no launcher, beside other jobs, their leftovers and mistakes.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
#include <iterator>
#include <string>
#include <string_view>
#include <thread>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

namespace fs = std::filesystem;

void PollUntil(const std::function<bool()>& is_done) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!is_done()) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Leaves what a job leaves whose `rank` is killed while it waits for the other
// ranks of three. The store outlives the job, as a server's would.
void LeaveKilledRank(int rank, const client::Options& options,
                     MapStore& store) {
  store.on_put = [&](const std::string& key, std::string& /*value*/) {
    if (key.ends_with(Cat("/", rank == 0 ? "opened/" : "waiting/", rank)))
      store.puts_fail = store.gets_fail = true;
  };
  RequireError(COTERIE_CODE_UNAVAILABLE, {MapStore::kOutage}, [&] {
    client::MakeClique(HostClient(options, store.callbacks()), 3, {rank});
  });
  store.on_put = nullptr;
  store.puts_fail = store.gets_fail = false;
}

class SharedFolder : public testing::Test {
 protected:
  client::Client MakeClient(const char* timeout = "30s") const {
    return HostClient(
        {{"store_directory", store_.path()}, {"timeout", timeout}});
  }

  void RunJob(int64_t communication_id = 0) const {
    InParallel(3, [&](int rank) {
      RequireSums(client::MakeClique(MakeClient(), 3, {rank}, communication_id),
                  rank);
    });
  }

  // Returns once a file's name ends in `ending`.
  void AwaitFile(const std::string& ending) const {
    PollUntil([&] {
      std::error_code error;
      for (fs::recursive_directory_iterator entry(store_.path(), error), end;
           !error && entry != end; entry.increment(error)) {
        if (entry->path().string().ends_with(ending)) return true;
      }
      return false;
    });
  }

  void AwaitClaim(int rank) const {
    AwaitFile(Cat(rank == 0 ? "opened." : "waiting.", rank));
  }

  void KillWhileWaiting(int rank) const {
    const ChildProcess job(
        [&] { client::MakeClique(MakeClient(), 3, {rank}); });
    AwaitClaim(rank);
  }

  bool IsEmpty() const { return fs::is_empty(store_.path()); }

 private:
  client::TemporaryDirectory store_;
};

TEST_F(SharedFolder, AFinishedJobLeavesNothing) {
  for (int job = 0; job < 3; ++job) {
    RunJob();
    EXPECT_TRUE(IsEmpty());
  }
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
               [&] { client::MakeClique(MakeClient("10ms"), 2, {1}); });
  EXPECT_TRUE(IsEmpty());
}

TEST_F(SharedFolder, AJobThatExitsWithLiveHandlesLeavesNothing) {
  const auto run = [&](int rank) {
    const client::Clique clique = client::MakeClique(MakeClient(), 2, {rank});
    RequireSums(clique, rank);
    std::exit(0);
  };
  ChildProcess first([&] { run(0); });
  ChildProcess second([&] { run(1); });
  EXPECT_EQ(first.Wait(), 0);
  EXPECT_EQ(second.Wait(), 0);
  EXPECT_TRUE(IsEmpty());
}

TEST_F(SharedFolder, ALaterJobRemovesAKilledJobsFilesButNotARunningJobs) {
  KillWhileWaiting(2);
  ChildProcess running(
      [&] { RequireSums(client::MakeClique(MakeClient(), 2, {1}), 1); });
  AwaitClaim(1);
  RunJob(/*communication_id=*/5);
  RequireSums(client::MakeClique(MakeClient(), 2, {0}), 0);
  EXPECT_EQ(running.Wait(), 0);
  EXPECT_TRUE(IsEmpty());
}

TEST_F(SharedFolder, RanksOfAKilledJobHaveNotArrived) {
  for (const int killed : {0, 1}) {
    KillWhileWaiting(killed);
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                     [&] { client::MakeClique(MakeClient("50ms"), 3, {2}); }),
        {0, 1});
  }
}

TEST_F(SharedFolder, ARankThatIsKilledWhileOthersWaitCanBeRestarted) {
  ChildProcess patient(
      [&] { RequireSums(client::MakeClique(MakeClient(), 3, {2}), 2); });
  AwaitClaim(2);
  KillWhileWaiting(0);
  InParallel(2, [&](int rank) {
    RequireSums(client::MakeClique(MakeClient(), 3, {rank}), rank);
  });
  EXPECT_EQ(patient.Wait(), 0);
}

TEST_F(SharedFolder, TwoWaitingProcessesWithOneRankBothFail) {
  for (const int rank : {0, 1}) {
    const auto claim = [&] {
      RequireBlame(
          RequireError(kInvalid, {"two live calls", "job_id"},
                       [&] { client::MakeClique(MakeClient(), 2, {rank}); }),
          {rank});
    };
    ChildProcess first(claim);
    AwaitClaim(rank);
    claim();
    EXPECT_EQ(first.Wait(), 0);
  }
}

TEST_F(SharedFolder, ARankOfALiveCliqueCannotBeClaimedByAnotherProcess) {
  const ChildProcess holder([&] {
    const client::Clique clique = client::MakeClique(MakeClient(), 2, {1});
    pause();
  });
  const client::Clique clique = client::MakeClique(MakeClient(), 2, {0});
  RequireError(kInvalid, {"two live calls claim rank 1", "process"},
               [&] { client::MakeClique(MakeClient("100ms"), 2, {1}); });
}

TEST_F(SharedFolder, RanksThatDisagreeAboutTheSizeSeeBothSizes) {
  // Each pair has a communication id of its own.
  const std::array sizes = {2, 3, 3, 2};
  InParallel(4, [&](int i) {
    const int pair = i / 2;
    RequireBlame(
        RequireError(
            COTERIE_CODE_FAILED_PRECONDITION,
            {Cat("rank 0 has ", sizes.at(i - i % 2), " ranks"),
             Cat("rank 1 has ", sizes.at(i - i % 2 + 1), " ranks")},
            [&] { client::MakeClique(MakeClient(), sizes[i], {i % 2}, pair); }),
        {1});
  });
  EXPECT_TRUE(IsEmpty());
}

TEST_F(SharedFolder, CliquesOfTwoSizesMayWaitForOneLateRank) {
  InParallel(3, [&](int rank) {
    const client::Client client = MakeClient();
    if (rank == 1) {
      AwaitFile("announcement");
      std::this_thread::sleep_for(std::chrono::milliseconds(600));
    }
    if (rank < 2) RequireSums(client::MakeClique(client, 2, {rank}), rank);
    RequireSums(client::MakeClique(client, 3, {rank}), rank);
  });
}

// With different machine names, ranks cannot see each other's processes.
const client::Options kElsewhere = {{"machine_name", "elsewhere"}};

TEST(SharedStore, RanksKilledOnAnotherMachineHaveNotArrived) {
  InParallel(2, [&](int killed) {
    MapStore store({});
    LeaveKilledRank(killed, kElsewhere, store);
    const client::Client client =
        HostClient({{"timeout", "50ms"}}, store.callbacks());
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                              [&] { client::MakeClique(client, 3, {2}); }),
                 {0, 1});
  });
}

TEST(SharedStore, ALiveRankOnAnotherMachineHasArrived) {
  MapStore store({});
  std::atomic<bool> is_waiting = false;
  store.on_put = [&](const std::string& key, std::string& /*value*/) {
    if (key.ends_with("/waiting/1")) is_waiting = true;
  };
  const std::array clients = {
      HostClient(kElsewhere, store.callbacks()),
      HostClient({{"timeout", "200ms"}}, store.callbacks())};
  InParallel(2, [&](int i) {
    PollUntil([&] { return i == 0 || is_waiting; });
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                     [&] { client::MakeClique(clients[i], 3, {i + 1}); }),
        {0});
  });
}

TEST(SharedStore, AJobRunsAfterOneThatWasKilledOnAnotherMachine) {
  InParallel(3, [&](int killed) {
    MapStore store({});
    LeaveKilledRank(killed, kElsewhere, store);
    const client::Client client = HostClient({}, store.callbacks());
    RequireCliqueOf({&client, &client, &client});
  });
}

TEST(SharedStore, TwoMachinesThatClaimOneRankBothFail) {
  InParallel(4, [&](int variant) {
    const MapStore store({.write_once = variant < 2});
    const int rank = variant % 2;
    InParallel(2, [&](int machine) {
      const client::Client client =
          HostClient({{"machine_name", Cat(machine)}, {"timeout", "30s"}},
                     store.callbacks());
      RequireError(kInvalid, {Cat("two live calls claim rank ", rank)},
                   [&] { client::MakeClique(client, 2, {rank}); });
    });
  });
}

// Each member gives up on the other, and rank 0's decision is slow to land.
TEST(SharedStore, MembersRegroupAlikeThoughAPutReplacesValues) {
  MapStore store({.write_once = false});
  std::atomic<int> num_results = 0;
  std::atomic<bool> has_rank_1_finished = false;
  store.on_put = [&](const std::string& key, std::string& /*value*/) {
    if (key.ends_with("/result") && num_results++ == 0)
      PollUntil([&] { return has_rank_1_finished.load(); });
  };
  std::array<client::Clique, 2> old;
  InParallel(2, [&](int rank) {
    old[rank] =
        client::MakeClique(HostClient({}, store.callbacks()), 2, {rank});
  });
  const auto regroup = [&](int rank) {
    const int32_t other = 1 - rank;
    return client::Clique(client::Clique_Regroup({.clique = old[rank].get(),
                                                  .excluded_ranks = &other,
                                                  .num_excluded_ranks = 1})
                              .new_clique);
  };
  auto first = std::async(std::launch::async, regroup, 0);
  PollUntil([&] { return num_results > 0; });
  EXPECT_NO_THROW(RequireError(COTERIE_CODE_ABORTED, {}, [&] { regroup(1); }));
  has_rank_1_finished = true;
  EXPECT_NO_THROW(first.get());
}

TEST(NoStore, AWaitingRankGivesTheHintAndALateThreadStillJoins) {
  std::atomic<bool> has_hint = false;
  const Coterie_Option options[] = {{"backend", "host"}, {"timeout", "30s"}};
  const client::Client client(
      client::Client_Create(
          {.options = options,
           .num_options = std::size(options),
           .log =
               [](Coterie_LogLevel level, const char* message, void* flag) {
                 if (level == COTERIE_LOG_WARNING &&
                     std::string_view(message).find("store_directory") !=
                         std::string_view::npos)
                   *static_cast<std::atomic<bool>*>(flag) = true;
               },
           .log_user_arg = &has_hint})
          .client);
  InParallel(2, [&](int rank) {
    PollUntil([&] { return rank == 0 || has_hint; });
    RequireSums(client::MakeClique(client, 2, {rank}), rank);
  });
}

}  // namespace
}  // namespace coterie::test
