// How many requests a waiting rank makes, and how many keys a clique leaves.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostRequestsPerSecond = 25;

client::SymmetricMemory RegisterWord(const client::Clique& clique, int rank,
                                     int32_t& word) {
  return client::SymmetricMemory(
      client::SymmetricMemory_Create(
          {.communicator = client::GetCommunicator(clique, rank).get(),
           .range = {&word, sizeof word}})
          .symmetric_memory);
}

client::Clique RegroupAll(const client::Clique& clique) {
  return client::Clique(
      client::Clique_Regroup({.clique = clique.get()}).new_clique);
}

client::Clique SplitOffAll(const client::Clique& clique, size_t num_ranks) {
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = num_ranks,
                                 .communication_id = 1};
  const Coterie_CliqueKey* keys = &key;
  Coterie_Clique* child = nullptr;
  client::Clique_Split({.clique = clique.get(),
                        .keys = &keys,
                        .num_keys = 1,
                        .children = &child});
  return client::Clique(child);
}

enum class Call : uint8_t { kCreation, kRegistration, kRegrouping };

// Rank `waiter` of two makes `call`, and the other rank comes seconds later. A
// slow machine only lowers the count.
void RequireFewRequests(Call call, int waiter, bool has_get) {
  std::atomic<int> num_requests = 0;
  MapStore store({.has_get = has_get});
  store.on_request = [&](const std::string& /*key*/) { ++num_requests; };
  const auto be_late = [&] {
    // By then the first quick polls are over, and the size check has begun.
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    const Clock::time_point start = Clock::now();
    const int before = num_requests;
    std::this_thread::sleep_for(std::chrono::seconds(2));
    const int count = num_requests - before;
    const std::chrono::duration<double> time = Clock::now() - start;
    EXPECT_GT(count, 0);
    EXPECT_LE(count, kMostRequestsPerSecond * time.count())
        << "call " << static_cast<int>(call) << ", rank " << waiter
        << ", has_get " << has_get;
  };
  std::array<client::Clique, 2> cliques;
  InParallel(2, [&](int rank) {
    if (call == Call::kCreation && rank != waiter) be_late();
    cliques[rank] =
        client::MakeClique(HostClient({}, store.callbacks()), 2, {rank});
    if (call != Call::kCreation && rank != waiter) be_late();
    int32_t word = 0;
    if (call == Call::kRegistration) RegisterWord(cliques[rank], rank, word);
    if (call == Call::kRegrouping) RequireSums(RegroupAll(cliques[rank]), rank);
  });
}

TEST(StoreLoad, AWaitingRankMakesFewRequests) {
  InParallel(12, [](int i) {
    RequireFewRequests(static_cast<Call>(i / 4), i % 2, i % 4 < 2);
  });
}

// The store ignores the timeout, and says at once that the time is up.
TEST(StoreLoad, AGetThatDoesNotWaitIsNotRepeatedAtOnce) {
  static std::atomic<int> num_gets;
  num_gets = 0;
  const MapStore store({});
  Coterie_Store callbacks = *store.callbacks();
  callbacks.get = [](Coterie_Store_Get_Args*) {
    ++num_gets;
    return client::Error_Create({.code = COTERIE_CODE_DEADLINE_EXCEEDED}).error;
  };
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, [&] {
    client::MakeClique(HostClient({{"timeout", "1s"}}, &callbacks), 2, {1});
  });
  EXPECT_LE(num_gets, kMostRequestsPerSecond);
}

// A slow rank may also make rank 0 leave the announcement of the clique's size.
size_t CountKeys(const MapStore& store) {
  std::vector<std::string> keys = store.keys();
  EXPECT_LE(std::erase_if(keys,
                          [](const std::string& key) {
                            return key.ends_with("/announcement");
                          }),
            1);
  return keys.size();
}

TEST(StoreLoad, ACliqueLeavesTwoKeysWhateverItsSizeAndItsCalls) {
  for (const bool write_once : {false, true}) {
    for (const int num_ranks : {2, 7}) {
      SCOPED_TRACE(Cat(num_ranks, " ranks, write_once ", write_once));
      const MapStore store({.write_once = write_once});
      std::vector<client::Clique> cliques(num_ranks);
      const auto count_after = [&](const std::function<void(int)>& call) {
        InParallel(num_ranks, call);
        return CountKeys(store);
      };
      const auto create = [&](int rank) {
        cliques[rank] = client::MakeClique(HostClient({}, store.callbacks()),
                                           num_ranks, {rank});
      };
      const auto register_thrice = [&](int rank) {
        int32_t word = 0;
        for (int i = 0; i < 3; ++i) RegisterWord(cliques[rank], rank, word);
      };
      EXPECT_EQ(count_after(create), 2);
      EXPECT_EQ(count_after(register_thrice), 2);
      // The child is a second clique.
      EXPECT_EQ(
          count_after([&](int rank) { SplitOffAll(cliques[rank], num_ranks); }),
          4);
      EXPECT_EQ(count_after(register_thrice), 4);
      // A third clique, and the list of the survivors.
      EXPECT_EQ(count_after([&](int rank) { RegroupAll(cliques[rank]); }), 7);
    }
  }
}

TEST(StoreLoad, ACreationThatFailsLeavesOneKey) {
  const MapStore store({});
  const client::Client client =
      HostClient({{"timeout", "50ms"}}, store.callbacks());
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
               [&] { client::MakeClique(client, 2, {1}); });
  EXPECT_EQ(CountKeys(store), 1);
}

// Rank 2 reads each result long after the other ranks have gone on.
TEST(StoreLoad, NothingIsDeletedThatASlowRankNeeds) {
  static const Coterie_Store* shared = nullptr;
  const MapStore store({.has_get = false});
  shared = store.callbacks();
  Coterie_Store slow = *shared;
  slow.try_get = [](Coterie_Store_Get_Args* args) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return shared->try_get(args);
  };
  InParallel(3, [&](int rank) {
    const client::Client client = HostClient({}, rank == 2 ? &slow : shared);
    for (int round = 0; round < 2; ++round) {
      const client::Clique clique = client::MakeClique(client, 3, {rank});
      int32_t word = 0;
      RegisterWord(clique, rank, word);
      SplitOffAll(clique, 3);
      RegisterWord(clique, rank, word);
      RequireSums(clique, rank);
    }
  });
}

}  // namespace
}  // namespace coterie::test
