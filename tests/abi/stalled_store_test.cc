// Stores whose callbacks stop returning.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <latch>
#include <string>
#include <utility>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Stalls for good at the first request whose key contains `trigger`, until
// Resume is called.
class StallingStore {
 public:
  StallingStore(MapStore::Manners manners, std::string trigger)
      : store_(manners) {
    store_.on_request = [this,
                         trigger = std::move(trigger)](const std::string& key) {
      if (key.find(trigger) != std::string::npos) has_stalled_.test_and_set();
      if (!has_stalled_.test()) return;
      has_stalled_.notify_all();
      may_resume_.wait();
    };
  }

  const Coterie_Store* callbacks() const { return store_.callbacks(); }
  void AwaitStall() const { has_stalled_.wait(false); }
  void Resume() { may_resume_.count_down(); }

 private:
  MapStore store_;
  std::atomic_flag has_stalled_;
  std::latch may_resume_{1};
};

void RequireStall(const client::Client& client, int rank) {
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"the store has stalled"},
               [&] { client::MakeClique(client, 2, {rank}); });
}

TEST(StalledStore, CreationFailsWhereverTheStoreStalls) {
  const std::array triggers = {"/verdict", "/probe/",    "/opened/",
                               "/answer/", "/1/answer/", "/3/answer/"};
  InParallel(2 * triggers.size(), [&](int i) {
    StallingStore store({.has_get = i % 2 == 0}, triggers.at(i / 2));
    const client::Client hasty =
        HostClient({{"timeout", "2s"}}, store.callbacks());
    EXPECT_NO_THROW(
        InParallel(2, [&](int rank) { RequireStall(hasty, rank); }));
    store.Resume();
  });
}

// The members' watch for failures on other machines meets the stall too, and
// the failed creation has to stop that watch.
TEST(StalledStore, CreationFailsAcrossMachines) {
  StallingStore store({}, "/1/answer/");
  std::array<client::Client, 2> clients;
  EXPECT_NO_THROW(InParallel(2, [&](int rank) {
    clients[rank] = HostClient({{"timeout", "2s"}, {"machine_name", Cat(rank)}},
                               store.callbacks());
    RequireStall(clients[rank], rank);
  }));
  store.Resume();
}

TEST(StalledStore, ACancellationEndsTheCreation) {
  StallingStore store({}, "/opened/");
  const client::Client client =
      HostClient({{"timeout", "1000m"}}, store.callbacks());
  auto creation = std::async(std::launch::async,
                             [&] { client::MakeClique(client, 2, {0}); });
  store.AwaitStall();
  client::Client_Cancel({.client = client.get()});
  EXPECT_NO_THROW(
      RequireError(COTERIE_CODE_CANCELLED, {}, [&] { creation.get(); }));
  store.Resume();
}

TEST(StalledStore, DestroyingTheClientWaitsForTheCallback) {
  StallingStore store({}, "");
  client::Client client = HostClient({{"timeout", "1ms"}}, store.callbacks());
  RequireStall(client, 0);
  auto destroyed = std::async(std::launch::async, [&] { client.reset(); });
  EXPECT_EQ(destroyed.wait_for(std::chrono::milliseconds(200)),
            std::future_status::timeout);
  store.Resume();
}

TEST(StalledStore, OneThatOutlivesItsClientHoldsUpNeitherItNorTheExit) {
  for (const bool returns_late : {false, true}) {
    ChildProcess job([&] {
      static auto& store = *new StallingStore({}, "/opened/");
      Coterie_Store callbacks = *store.callbacks();
      callbacks.outlives_client = true;
      RequireStall(HostClient({{"timeout", "1ms"}}, &callbacks), 0);
      if (returns_late) store.Resume();
      std::exit(0);
    });
    EXPECT_EQ(job.Wait(), 0);
  }
}

TEST(StalledStore, OneRequestThatNeverReturnsDoesNotHarmLaterCliques) {
  std::atomic_flag has_stalled;
  std::latch may_resume(1);
  MapStore store({});
  store.on_request = [&](const std::string& /*key*/) {
    if (!has_stalled.test_and_set()) may_resume.wait();
  };
  const client::Client client =
      HostClient({{"timeout", "100ms"}}, store.callbacks());
  EXPECT_NO_THROW({
    RequireStall(client, 0);
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                              [&] { client::MakeClique(client, 2, {0}); }),
                 {1});
  });
  may_resume.count_down();
}

}  // namespace
}  // namespace coterie::test
