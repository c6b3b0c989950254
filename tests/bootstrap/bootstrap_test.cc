// Bootstrap groups, descriptor passing and shared memory, within one process.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "runtime/base/blame.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/bootstrap/descriptor_socket.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/bootstrap/shared_memory.h"

namespace coterie {
namespace {

constexpr Duration kLongTimeout = std::chrono::minutes(1);

BootstrapConfig ConfigOf(std::shared_ptr<Store> store, int rank,
                         int num_ranks) {
  return {std::move(store),
          num_ranks,
          {rank},
          SharedTimeout(kLongTimeout),
          std::make_shared<CancellationToken>()};
}

TEST(BootstrapGroup, GivesOneMembersFailureToAllAndGoesOn) {
  const auto store = std::make_shared<MemoryStore>();
  const auto run_member = [&](int rank) {
    const auto bootstrap =
        BootstrapGroup::Join(ConfigOf(store, rank, 3), "name", "options");
    ASSERT_TRUE(bootstrap.ok()) << bootstrap.status();
    const absl::Status agreed =
        (*bootstrap)
            ->Agree("a phase", rank == 2
                                   ? absl::ResourceExhaustedError("no memory")
                                   : absl::OkStatus());
    EXPECT_EQ(agreed, Blame(absl::ResourceExhaustedError(
                                "rank 2 failed in a phase: no memory"),
                            {2}));
    const auto gathered =
        (*bootstrap)->AllGather("the next", std::to_string(rank));
    EXPECT_EQ(gathered.value_or(std::vector<std::string>()),
              std::vector<std::string>({"0", "1", "2"}));
  };
  const std::jthread first(run_member, 1);
  const std::jthread second(run_member, 2);
  run_member(0);
}

// The result of a step leaves out each payload that repeats the one before it.
TEST(BootstrapGroup, GivesEveryMemberItsPayloadThoughSomeRepeat) {
  const std::vector<std::string> patterns[] = {{"a", "a", "a", "a"},
                                               {"a", "", "", ""},
                                               {"", "b", "b", ""},
                                               {"a", "a", "a", "b"}};
  const auto store = std::make_shared<MemoryStore>();
  const auto run_member = [&](int rank) {
    const auto group =
        BootstrapGroup::Join(ConfigOf(store, rank, 4), "name", "options");
    ASSERT_TRUE(group.ok()) << group.status();
    for (const std::vector<std::string>& payloads : patterns) {
      EXPECT_EQ((*group)
                    ->AllGather("a phase", payloads[rank])
                    .value_or(std::vector<std::string>()),
                payloads);
    }
    EXPECT_EQ(RanksAtFault((*group)->Compare("a phase", rank == 1 ? "b" : "a")),
              std::vector({1}));
    EXPECT_EQ(RanksAtFault((*group)->Agree(rank == 2 ? "another" : "a phase",
                                           absl::OkStatus())),
              std::vector({2}));
  };
  std::vector<std::jthread> members;
  members.reserve(4);
  for (int rank = 0; rank < 4; ++rank) members.emplace_back(run_member, rank);
}

// Rank 1 asks for more memory than any machine has.
TEST(BootstrapGroup, AFailureToShareMemoryReachesAllByTheNextStep) {
  for (const bool is_one_machine : {false, true}) {
    const auto store = std::make_shared<MemoryStore>();
    const auto run_member = [&](int rank) {
      BootstrapConfig config = ConfigOf(store, rank, 3);
      if (!is_one_machine) config.machine_name = std::to_string(rank);
      const auto group = BootstrapGroup::Join(config, "name", "options");
      ASSERT_TRUE(group.ok()) << group.status();
      const size_t size = rank == 1 ? size_t{1} << 62 : 4096;
      absl::Status status = (*group)->ShareNewMemory("sharing", size).status();
      if (status.ok()) status = (*group)->Agree("the next", absl::OkStatus());
      EXPECT_TRUE(
          std::string(status.message()).starts_with("rank 1 failed in sharing"))
          << status;
      EXPECT_EQ(RanksAtFault(status), std::vector({1}));
      EXPECT_TRUE((*group)->Agree("a later", absl::OkStatus()).ok());
    };
    const std::jthread first(run_member, 1);
    const std::jthread second(run_member, 2);
    run_member(0);
  }
}

// Counts the lookups of the members' claims in a rendezvous.
class ClaimCountingStore final : public Store {
 public:
  absl::Status Put(const std::string& key, absl::string_view value) override {
    return store_.Put(key, value);
  }
  Lookup TryGet(const std::string& key) override {
    if (key.find("/waiting/") != std::string::npos) ++num_lookups;
    return store_.TryGet(key);
  }

  std::atomic<int> num_lookups = 0;

 private:
  MemoryStore store_;
};

TEST(BootstrapGroup, InALargeGroupFewMembersSearchForTheAbsent) {
  constexpr int kNumRanks = 80;
  const auto store = std::make_shared<ClaimCountingStore>();
  std::latch ready(kNumRanks - 1);
  std::vector<std::jthread> members;
  for (int rank = 1; rank < kNumRanks; ++rank) {
    members.emplace_back([&, rank] {
      BootstrapConfig config = ConfigOf(store, rank, kNumRanks);
      config.timeout.Set(std::chrono::seconds(1));
      ready.arrive_and_wait();
      const absl::Status failure =
          BootstrapGroup::Join(config, "name", "options").status();
      EXPECT_TRUE(absl::IsDeadlineExceeded(failure)) << failure;
      EXPECT_EQ(std::ranges::count(RanksAtFault(failure), 0), 1) << failure;
    });
  }
  members.clear();
  EXPECT_LT(store->num_lookups, 10 * kNumRanks);
}

TEST(DescriptorServer, ServesOnlyThoseWithTheSecret) {
  const UniqueFd memory = *CreateSharedMemory(1);
  ASSERT_EQ(pwrite(memory.get(), "x", 1, 0), 1);
  const auto server = DescriptorServer::Start({memory.get()});
  ASSERT_TRUE(server.ok()) << server.status();
  const DescriptorAddress& address = (*server)->address();
  const CancellationToken token;

  for (const std::string& guess :
       {RandomToken(), address.secret.substr(1), address.secret + "0"}) {
    EXPECT_FALSE(
        FetchDescriptors({address.name, guess}, kLongTimeout, token).ok());
  }
  // Many times, since the server closes each connection as the reply is read.
  for (int i = 0; i < 500; ++i) {
    const auto fetched = FetchDescriptors(address, kLongTimeout, token);
    ASSERT_TRUE(fetched.ok()) << fetched.status();
    ASSERT_EQ(**MapSharedMemory(fetched->at(0).get(), 1), std::byte{'x'});
  }
}

TEST(SharedMemory, RefusesToMapPastItsEnd) {
  const UniqueFd memory = *CreateSharedMemory(4096);
  EXPECT_TRUE(
      absl::IsInvalidArgument(MapSharedMemory(memory.get(), 4097).status()));
}

TEST(FormatRanks, ShortensLongRuns) {
  EXPECT_EQ(FormatRanks({2}), "rank 2");
  EXPECT_EQ(FormatRanks({0, 1, 2, 5}), "ranks 0, 1, 2, 5");
  EXPECT_EQ(FormatRanks({0, 2, 3, 4, 5, 6, 7, 8, 9, 11}), "ranks 0, 2-9, 11");
}

}  // namespace
}  // namespace coterie
