// Bootstrap groups, descriptor passing and shared memory, within one process.
#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <future>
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
