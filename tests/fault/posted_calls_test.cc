#include "runtime/fault/posted_calls.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/blame.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/fault/stall_probe.h"

namespace coterie {
namespace {

// A running launch of one all-reduce, whose digest is its count.
PostedCalls SumOf(uint64_t count, uint64_t launch = 7) {
  return {.launch = launch,
          .digest = count,
          .num_calls = 1,
          .sequence = launch,
          .shown = {{count, Operation::kAllReduce, ElementType::kF32}},
          .is_running = true};
}

std::vector<int> Blamed(const std::vector<std::optional<PostedCalls>>& posted) {
  return RanksAtFault(FindDisagreement(posted));
}

TEST(PostedCalls, ARankThatIsBehindDoesNotDisagree) {
  EXPECT_TRUE(
      FindDisagreement({SumOf(5), SumOf(9, 6), std::nullopt, SumOf(5)}).ok());
}

TEST(PostedCalls, TheMinorityIsAtFaultOnceLateRanksCannotChangeIt) {
  EXPECT_EQ(Blamed({SumOf(6), SumOf(5), SumOf(5), SumOf(5), std::nullopt}),
            std::vector{0});
  const absl::Status undecided =
      FindDisagreement({SumOf(6), SumOf(5), SumOf(5), std::nullopt});
  EXPECT_TRUE(absl::IsFailedPrecondition(undecided));
  EXPECT_TRUE(RanksAtFault(undecided).empty());
}

struct ProbedRank {
  ProbedRank(std::shared_ptr<Store> store, int rank, Duration first_delay)
      : config{std::move(store), 2, {rank}, SharedTimeout(kForever)},
        probe(config, readers, "stall/", first_delay) {
    readers.Set(rank, [this] { return calls; });
  }

  PostedCalls calls;
  BootstrapConfig config;
  PostedCallReaders readers;
  StallProbe probe;
};

TEST(StallProbe, FindsOnlyARunningLaunchThatDiffers) {
  const auto store = std::make_shared<MemoryStore>();
  ProbedRank first(store, 0, Duration::zero());
  ProbedRank second(store, 1, Duration::zero());
  first.calls = second.calls = SumOf(5);
  EXPECT_TRUE(first.probe.Poll().ok());
  EXPECT_TRUE(second.probe.Poll().ok());

  first.calls = SumOf(5, 8);
  second.calls = SumOf(6, 8);
  second.calls.is_running = false;
  EXPECT_TRUE(first.probe.Poll().ok());
  EXPECT_TRUE(second.probe.Poll().ok());
  second.calls.is_running = true;
  EXPECT_TRUE(absl::IsFailedPrecondition(second.probe.Poll()));
}

// After 45 doublings a stall would have to last for hours.
TEST(StallProbe, LeavesFewKeysHoweverManyLaunchesStall) {
  const auto store = std::make_shared<MemoryStore>();
  ProbedRank rank(store, 0, std::chrono::nanoseconds(1));
  int num_keys = 0;
  for (uint64_t launch = 1; launch <= 1000; ++launch) {
    rank.calls = SumOf(5, launch);
    for (int look = 0; look < 20; ++look) ASSERT_TRUE(rank.probe.Poll().ok());
    if (store->TryGet("stall/" + std::to_string(launch))->has_value())
      ++num_keys;
  }
  EXPECT_GE(num_keys, 1);
  EXPECT_LE(num_keys, 45);
}

}  // namespace
}  // namespace coterie
