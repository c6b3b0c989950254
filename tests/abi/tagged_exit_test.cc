// Tagged transfers among processes that exit or are killed, and the memory and
// threads that transfers, streams and callbacks need. Each rank is a child, so
// that this process never loads the plugin.
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace coterie::test {
namespace {

using RankBody = std::function<void(int rank, const client::Clique& clique,
                                    Coterie_Communicator* communicator)>;

// Runs `body` in three processes, and returns their exit statuses. No deadline
// passes, so a transfer that misses a loss hangs until the alarm.
std::vector<int> RunTrio(const RankBody& body) {
  const client::TemporaryDirectory store;
  std::list<ChildProcess> children;
  for (const int rank : {0, 1, 2}) {
    children.emplace_back([&] {
      alarm(60);
      const client::Clique clique =
          client::MakeClique(HostClient({
                                 {"store_directory", store.path()},
                                 {"timeout", "1000m"},
                             }),
                             3, {rank});
      RequireSums(clique, rank);
      body(rank, clique, client::GetCommunicator(clique, rank).get());
    });
  }
  std::vector<int> statuses;
  for (ChildProcess& child : children) statuses.push_back(child.Wait());
  return statuses;
}

TEST(TaggedExit, SendsThatHadEndedArriveAndTheOthersGoOn) {
  for (const bool is_killed : {true, false}) {
    const auto body = [&](int rank, const client::Clique& clique,
                          Coterie_Communicator* communicator) {
      const auto require_loss = [&](const Tagged& transfer) {
        RequireBlame(RequireError(COTERIE_CODE_UNAVAILABLE,
                                  {is_killed ? "has died" : "has exited"},
                                  [&] { transfer.Await(); }),
                     {0});
      };
      if (rank == 0) {
        Tagged::Receive(communicator, 2, 0).Expect();
        Tagged::Send(communicator, 1, 0, kLongCount).Await();
        const Tagged posted = Tagged::Receive(communicator, 1, 0);
        const Tagged unended = Tagged::Send(communicator, 1, 1, kLongCount);
        Tagged::Send(communicator, 1, 1, kShortCount, 10).Await();
        Tagged::Send(communicator, 1, 2, kShortCount, 20).Await();
        if (is_killed) raise(SIGKILL);
        std::exit(0);
      }
      if (rank == 2) {
        const Tagged polled = Tagged::Receive(communicator, 0, 0);
        const Tagged unmatched = Tagged::Send(communicator, 0, 9, kLongCount);
        Tagged::Send(communicator, 0, 0).Await();
        Eventually([&] { return polled.IsReady(); });
        require_loss(polled);
        require_loss(unmatched);
        RequireError(COTERIE_CODE_UNAVAILABLE, {"rank 0"},
                     [&] { RequireSums(clique, rank); });
        Tagged::Send(communicator, 1, 0, kLongCount, 30).Await();
        // This second loss comes after the clique is poisoned.
        raise(SIGKILL);
      }
      Tagged::Receive(communicator, 0, 0, kLongCount).Expect();
      Tagged::Receive(communicator, 2, 0, kLongCount).Expect(30);
      Tagged::Receive(communicator, 0, 2).Expect(20);
      // The message that was lost is not overtaken by the next with its tag.
      require_loss(Tagged::Receive(communicator, 0, 1, kLongCount));
      Tagged::Receive(communicator, 0, 1).Expect(10);
      require_loss(Tagged::Receive(communicator, 0, 1));
      RequireBlame(
          RequireError(
              COTERIE_CODE_UNAVAILABLE, {"no sender left"},
              [&] {
                Tagged::Receive(communicator, COTERIE_ANY_SOURCE, 0).Await();
              }),
          {0, 2});
    };
    EXPECT_EQ(RunTrio(body),
              (std::vector{is_killed ? -SIGKILL : 0, 0, -SIGKILL}));
  }
}

size_t SharedKibibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (size_t size = 0; word == "RssShmem:" && status >> size) return size;
  }
  Fail("/proc/self/status has no RssShmem");
}

// One page for each pair would be 16 MiB.
TEST(TaggedMemory, OnlyPairsThatTalkUseAny) {
  ChildProcess child([] {
    constexpr int kNumTalkers = 64;
    const client::Clique clique = client::MakeClique(HostClient(), kNumTalkers);
    const size_t before = SharedKibibytes();
    for (int rank = 0; rank < kNumTalkers; ++rank) {
      const int peer = (rank + 1) % kNumTalkers;
      const Tagged receive = Tagged::Receive(
          client::GetCommunicator(clique, peer).get(), COTERIE_ANY_SOURCE, 0);
      Tagged::Send(client::GetCommunicator(clique, rank).get(), peer, 0)
          .Await();
      receive.Expect();
      RequireEqual(receive.Source(), rank);
    }
    REQUIRE(SharedKibibytes() - before < 2048);
  });
  EXPECT_EQ(child.Wait(), 0);
}

int CountThreadsNamed(const std::string& name) {
  int count = 0;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    std::string its_name;
    std::ifstream(task.path() / "comm") >> its_name;
    if (its_name == name) ++count;
  }
  return count;
}

TEST(OnDemandThreads, StartWhenNeededAndEndWhenIdle) {
  ChildProcess child([] {
    const client::Client client = HostClient();
    const client::Clique clique = client::MakeClique(client, 1);
    const client::Communicator communicator =
        client::GetCommunicator(clique, 0);
    const client::Stream stream = client::MakeStream(client);
    RequireSums(clique, 0);
    const auto each_has = [](int count) {
      return CountThreadsNamed("coterie-tagged") == count &&
             CountThreadsNamed("coterie-stream") == count &&
             CountThreadsNamed("coterie-done") == count;
    };
    REQUIRE(each_has(0));
    for (const bool is_last : {false, true}) {
      const Tagged send = Tagged::Send(communicator.get(), 0, 0);
      Tagged::Receive(communicator.get(), 0, 0).Expect();
      int32_t value = 1;
      StartSum(communicator, &value, {.stream = stream.get()});
      client::Stream_Synchronize({.stream = stream.get()});
      client::Event_OnReady({.event = send.event.get(),
                             .callback = [](Coterie_Error*, void*) {},
                             .may_wait = true});
      Eventually([&] { return each_has(1); });
      if (!is_last) Eventually([&] { return each_has(0); });
    }
  });
  EXPECT_EQ(child.Wait(), 0);
}

}  // namespace
}  // namespace coterie::test
