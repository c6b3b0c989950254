// A process's cliques share their polls for deaths and for other machines'
// failures, and each still hears of its own. Each test runs in a child.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/eventually.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

bool HasFailed(const client::Clique& clique) {
  return client::Clique_IsCancelled({.clique = clique.get()}).is_cancelled;
}

void RequireFailsBecauseOf(int rank, Coterie_Code code,
                           const client::Clique& clique) {
  Eventually([&] { return HasFailed(clique); });
  RequireBlame(
      RequireError(
          code, {},
          [&] { client::Clique_CheckHealth({.clique = clique.get()}); }),
      {rank});
}

// Two ranks on different machines, each with a client of its own.
struct SpanningPair {
  SpanningPair(const MapStore& store, int communication_id) {
    InParallel(2, [&](int rank) {
      ends[rank] = client::MakeClique(
          client::MakeClient({{"backend", "nccl"}, {"machine_name", Cat(rank)}},
                             store.callbacks()),
          2, {rank}, communication_id);
    });
  }

  void RequireCancellationCrosses() const {
    client::Clique_Cancel({.clique = ends[0].get()});
    RequireFailsBecauseOf(0, COTERIE_CODE_CANCELLED, ends[1]);
  }

  std::array<client::Clique, 2> ends;
};

TEST(SharedPolling, OfAStoreTakesAFewRequestsForAllItsCliques) {
  ChildProcess process([] {
    std::atomic<int> num_requests = 0;
    MapStore store({});
    store.on_request = [&](const auto&) { ++num_requests; };
    std::vector<SpanningPair> pairs;
    pairs.reserve(10);
    for (int i = 0; i < 10; ++i) pairs.emplace_back(store, i);
    Eventually([&] {
      const auto start = std::chrono::steady_clock::now();
      num_requests = 0;
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const int count = num_requests;
      return count > 0 && count * std::chrono::milliseconds(250) <=
                              std::chrono::steady_clock::now() - start;
    });
    pairs.back().RequireCancellationCrosses();
    REQUIRE(!HasFailed(pairs.front().ends[1]));
  });
  EXPECT_EQ(process.Wait(), 0);
}

TEST(SharedPolling, OfAStalledStoreHoldsUpNoOtherStore) {
  ChildProcess process([] {
    std::atomic<bool> is_stalled = false;
    std::atomic<int> num_stalled = 0;
    MapStore stalled({});
    stalled.on_request = [&](const auto&) {
      if (is_stalled) ++num_stalled;
      is_stalled.wait(true);
    };
    const MapStore healthy({});
    // They are never destroyed, since that would wait for the stalled store.
    const auto& first = *new SpanningPair(stalled, 0);
    const auto& second = *new SpanningPair(healthy, 0);
    is_stalled = true;
    client::Clique_Cancel({.clique = first.ends[0].get()});
    Eventually([&] { return num_stalled >= 2; });
    second.RequireCancellationCrosses();
    _exit(0);
  });
  EXPECT_EQ(process.Wait(), 0);
}

TEST(SharedPolling, CarriesAFailureOnceTheStoreWorksAgain) {
  for (const bool gets_fail : {false, true}) {
    ChildProcess process([&] {
      MapStore store({});
      const SpanningPair pair(store, 0);
      std::atomic<bool>& is_down =
          gets_fail ? store.gets_fail : store.puts_fail;
      is_down = true;
      client::Clique_Cancel({.clique = pair.ends[0].get()});
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      REQUIRE(!HasFailed(pair.ends[1]));
      is_down = false;
      RequireFailsBecauseOf(0, COTERIE_CODE_CANCELLED, pair.ends[1]);
    });
    EXPECT_EQ(process.Wait(), 0);
  }
}

// A process is watched through the oldest clique that it has not left.
TEST(SharedPolling, FindsADeathInEveryCliqueAfterTheOldestWasLeft) {
  const client::TemporaryDirectory store;
  const auto run = [&](int rank) {
    const client::Client client =
        HostClient({{"store_directory", store.path()}});
    std::array<client::Clique, 6> cliques;
    for (client::Clique& clique : cliques)
      clique = client::MakeClique(client, 2, {rank});
    if (rank == 1) {
      cliques[0].reset();
      // Lets rank 0 see this before the death. The test must pass either way.
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      std::raise(SIGKILL);
    }
    for (size_t i = 1; i < cliques.size(); ++i)
      RequireFailsBecauseOf(1, COTERIE_CODE_UNAVAILABLE, cliques[i]);
    REQUIRE(!HasFailed(cliques[0]));
  };
  ChildProcess survivor([&] { run(0); });
  ChildProcess victim([&] { run(1); });
  EXPECT_EQ(survivor.Wait(), 0);
  EXPECT_EQ(victim.Wait(), -SIGKILL);
}

}  // namespace
}  // namespace coterie::test
