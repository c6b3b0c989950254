// Forks and exits while the plugin's own threads are running. Each test runs in
// a child, so that this process never loads the plugin.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <thread>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/fake_control.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

constexpr int kNumRanks = 2;
constexpr int kExitStatus = 7;
constexpr int kSkipped = 77;

// Gives the plugin's threads several of their periods in which to do harm. A
// correct plugin passes however long that is.
void Linger() { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }

// One device's cached and locked clique.
struct Share {
  Share() = default;
  Share(const client::Client& client, int device) {
    const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                   .num_devices = kNumRanks};
    const Coterie_CliqueRequest request = {
        .struct_size = Coterie_CliqueRequest_STRUCT_SIZE, .key = &key};
    const Coterie_CliqueRequest* requests = &request;
    Coterie_Clique* acquired = nullptr;
    lock.reset(client::Client_AcquireCliques({.client = client.get(),
                                              .device = device,
                                              .requests = &requests,
                                              .num_requests = 1,
                                              .cliques = &acquired})
                   .lock);
    clique.reset(acquired);
  }

  client::Clique clique;
  client::CliqueLock lock;
};

// Two clients that have met, so that each watches the other.
struct Pair {
  explicit Pair(const std::function<client::Client(int rank)>& make_client) {
    InParallel(kNumRanks, [&](int rank) {
      clients[rank] = make_client(rank);
      shares[rank] = Share(clients[rank], rank);
    });
  }

  void RequireSumsRight() const {
    InParallel(kNumRanks,
               [&](int rank) { RequireSums(shares[rank].clique, rank); });
  }

  std::array<client::Client, kNumRanks> clients;
  std::array<Share, kNumRanks> shares;
};

Pair HostPair(const MapStore& store) {
  return Pair([&](int) { return HostClient({}, store.callbacks()); });
}

TEST(Fork, AChildLeavesItsParentsCliquesAndLocksAlone) {
  ChildProcess parent([] {
    const MapStore store({});
    Pair pair = HostPair(store);
    ChildProcess child([&] {
      Coterie_Clique* clique = pair.shares[0].clique.get();
      const std::function<void()> calls[] = {
          [&] { Share(pair.clients[0], 0); },
          [&] {
            client::Client_UpdateTaskStates({.client = pair.clients[0].get()});
          },
          [&] { client::Clique_Abort({.clique = clique}); },
          [&] { client::Clique_CheckHealth({.clique = clique}); },
          [&] { client::Clique_Regroup({.clique = clique}); },
          [&] { client::Clique_Split({.clique = clique}); }};
      for (const auto& call : calls)
        RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"fork"}, call);
      pair.shares = {};
      pair.clients = {};
      // Its exit handlers must not say that the parent's ranks have left.
      std::exit(kExitStatus);
    });
    RequireEqual(child.Wait(), kExitStatus);
    Linger();
    pair.RequireSumsRight();
    for (const Share& share : pair.shares) {
      const std::string state =
          client::Clique_GetInfo({.clique = share.clique.get()}).debug_string;
      REQUIRE(state.ends_with("lock=held}"));
    }
  });
  EXPECT_EQ(parent.Wait(), 0);
}

// A child inherits whichever of the plugin's mutexes were held at the time.
TEST(Fork, ChildrenOfABusyParentFormCliquesOfTheirOwn) {
  ChildProcess parent([] {
    const auto work = [] {
      const MapStore store({});
      const Pair pair = HostPair(store);
      const client::Allocation allocation(
          client::Allocation_Create(
              {.client = pair.clients[0].get(), .size = 1})
              .allocation);
      pair.RequireSumsRight();
    };
    work();
    std::atomic<bool> is_over = false;
    auto busy = std::async(std::launch::async, [&] {
      while (!is_over) work();
    });
    int status = kExitStatus;
    for (int i = 0; i < 100 && status == kExitStatus; ++i) {
      status = ChildProcess([&] {
                 work();
                 std::exit(kExitStatus);
               }).Wait();
    }
    is_over = true;
    busy.get();
    RequireEqual(status, kExitStatus);
  });
  EXPECT_EQ(parent.Wait(), 0);
}

// What an exit handler does. It is registered before the plugin is loaded, so
// it runs after all of the plugin's, as a garbage collector's may.
std::function<void()>* late_work = nullptr;

void ExpectCleanExit(const std::function<std::function<void()>()>& prepare) {
  ChildProcess process([&] {
    REQUIRE(std::atexit([] {
              if (late_work != nullptr) (*late_work)();
            }) == 0);
    late_work = new std::function<void()>(prepare());
    std::exit(kExitStatus);
  });
  EXPECT_EQ(process.Wait(), kExitStatus);
}

// Rank 0's sum is waiting for rank 1, which never comes.
struct StuckJob {
  explicit StuckJob(const std::string& backend, bool is_replayed = false)
      : device(client::MakeDevice(backend, 0)),
        value(device->Allocate(sizeof(int32_t))),
        pair([&](int) {
          return client::MakeClient({{"backend", backend}}, store.callbacks());
        }),
        communicator(client::GetCommunicator(pair.shares[0].clique, 0)),
        stream(client::MakeStream(pair.clients[0])) {
    auto* const sum = reinterpret_cast<int32_t*>(value.get());
    if (is_replayed) {
      replay = device->Capture(
          [&] { StartSum(communicator, sum, device->launch()); });
      replay();
    } else {
      StartSum(communicator, sum, {.stream = stream.get()});
    }
  }

  void DestroyHandles() {
    stream.reset();
    communicator.reset();
    pair.shares = {};
    pair.clients = {};
  }

  MapStore store{{}};
  std::unique_ptr<client::Device> device;
  client::Device::Memory value;
  Pair pair;
  client::Communicator communicator;
  client::Stream stream;
  client::Device::Graph replay;
};

class Exit : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ChildProcess survey([] {
      if (Target{.backend = GetParam(), .num_ranks = kNumRanks}.Obstacle())
        std::_Exit(kSkipped);
    });
    if (survey.Wait() == kSkipped)
      GTEST_SKIP() << "this machine cannot run two ranks on " << GetParam();
  }
};

TEST_P(Exit, KeepsItsStatusWithLiveHandlesAndStuckWork) {
  ExpectCleanExit([] {
    setenv("FAKE_CUDA_STRICT_EXIT", "1", 1);
    return [job = std::make_shared<StuckJob>(GetParam())] { Linger(); };
  });
}

TEST_P(Exit, KeepsItsStatusWhenHandlesAreDestroyedLate) {
  ExpectCleanExit([] {
    return [job = std::make_shared<StuckJob>(GetParam())] {
      job->DestroyHandles();
      Linger();
    };
  });
}

// NCCL's kernels have no deadline, and its exit handlers wait for them.
TEST_P(Exit, EndsAStuckReplayOfNccl) {
  if (GetParam() != "nccl") GTEST_SKIP() << "it sums without NCCL";
  ExpectCleanExit([] {
    const auto job = std::make_shared<StuckJob>("nccl", /*is_replayed=*/true);
    // Nothing tells when the replay has begun.
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return [job] {
      RequireError(COTERIE_CODE_UNAVAILABLE, {"exited in the middle"}, [&] {
        client::Clique_CheckHealth(
            {.clique = job->pair.shares[0].clique.get()});
      });
    };
  });
}

INSTANTIATE_TEST_SUITE_P(On, Exit,
                         testing::Values("host", "peer", "nccl", "cuda"),
                         [](const auto& test) { return test.param; });

// These need the fakes, which count, and whose driver outlives exit's handlers.
using EmulatedExit = Exit;

// NCCL finishes an abort only with that of the process's last rank.
TEST_P(EmulatedExit, AbortsAllTheRanksOfTheProcessThatShareAFailure) {
  ExpectCleanExit([] {
    return [job = std::make_shared<StuckJob>(GetParam())] {
      RequireEqual(COTERIE_FAKE(FakeNcclCountEnded)(), kNumRanks);
    };
  });
}

TEST_P(EmulatedExit, RefusesNcclAfterItsExitHandlers) {
  ExpectCleanExit([] {
    const auto owner = std::make_shared<client::Client>(
        client::MakeClient({{"backend", "nccl"}}));
    const auto clique =
        std::make_shared<client::Clique>(client::MakeClique(*owner, 1));
    return [owner, clique] {
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"too late"}, [&] {
        client::Communicator_Barrier(
            {.communicator = client::GetCommunicator(*clique, 0).get()});
      });
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"too late"},
                   [&] { client::MakeClique(*owner, 1, {}, 1); });
    };
  });
}

INSTANTIATE_TEST_SUITE_P(On, EmulatedExit, testing::Values("cuda"));

// By then, what a callback uses may have been destroyed.
TEST(ExitHandlers, AreNotFollowedByTheLogCallback) {
  static std::atomic<bool> is_log_destroyed = false;
  ExpectCleanExit([] {
    const Coterie_Option options[] = {{"backend", "host"},
                                      {"log_level", "debug"}};
    const client::Client client(
        client::Client_Create({.options = options,
                               .num_options = std::size(options),
                               .log =
                                   [](auto...) {
                                     if (is_log_destroyed) std::abort();
                                   }})
            .client);
    return [clique = client::MakeClique(client, kNumRanks).release()] {
      is_log_destroyed = true;
      client::Clique_Cancel({.clique = clique});
      Linger();
    };
  });
}

}  // namespace
}  // namespace coterie::test
