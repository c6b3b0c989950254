// The defaults that docs/tuning.md gives for eight GPUs.
#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "runtime/tuning/algorithm_table.h"

namespace coterie {
namespace {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;

// For ordinary buffers.
std::string DefaultFor(TopologyClass topology, Operation operation,
                       uint64_t size, bool has_nccl = true) {
  const AlgorithmTable table({"peer", has_nccl ? "nccl" : ""}, topology, 8, {});
  Collective call = {{size, operation, ElementType::kU8}};
  return table.Choose(call).name;
}

TEST(DefaultTuning, SeparateGpusLeaveLargeCallsToNccl) {
  const auto all_reduce = [](uint64_t size, bool has_nccl = true) {
    return DefaultFor(TopologyClass::kSeparateGpus, Operation::kAllReduce, size,
                      has_nccl);
  };
  EXPECT_EQ(all_reduce(32 * kKiB), "packets");
  EXPECT_EQ(all_reduce((32 * kKiB) + 1), "two_shot_packets");
  EXPECT_EQ(all_reduce(kMiB), "two_shot_packets");
  EXPECT_EQ(all_reduce(kMiB + 1), "two_shot");
  EXPECT_EQ(all_reduce(8 * kMiB), "two_shot");
  EXPECT_EQ(all_reduce((8 * kMiB) + 1), "nccl");
  EXPECT_EQ(all_reduce((8 * kMiB) + 1, /*has_nccl=*/false), "two_shot");
  EXPECT_EQ(
      DefaultFor(TopologyClass::kSeparateGpus, Operation::kBroadcast, kMiB + 1),
      "nccl");
}

TEST(DefaultTuning, OneGpuKeepsWhatSeparateGpusLeaveToNccl) {
  for (const Operation operation :
       {Operation::kTransfer, Operation::kAllToAllV}) {
    EXPECT_EQ(DefaultFor(TopologyClass::kSeparateGpus, operation, 0), "nccl");
    EXPECT_EQ(DefaultFor(TopologyClass::kOneGpu, operation, 0), "channel");
  }
  EXPECT_EQ(
      DefaultFor(TopologyClass::kOneGpu, Operation::kAllReduce, 256 * kMiB),
      "two_shot");
}

TEST(DefaultTuning, FewerBlocksLeaveTheLowLatencyProtocolSooner) {
  const auto choose = [](int max_blocks, uint64_t size) {
    const AlgorithmTable table({"peer"}, TopologyClass::kOneGpu, 2,
                               {.max_blocks = max_blocks});
    Collective call = {{size, Operation::kBroadcast, ElementType::kU8}};
    return std::string(table.Choose(call).name);
  };
  EXPECT_EQ(choose(8, 256 * kKiB), "packets");
  EXPECT_EQ(choose(8, (256 * kKiB) + 1), "one_shot");
  EXPECT_EQ(choose(16, 512 * kKiB), "packets");
  EXPECT_EQ(choose(0, kMiB), "packets");
  EXPECT_EQ(choose(1000, kMiB + 1), "one_shot");
}

TEST(DefaultTuning, PcieLeavesAllToNcclButTheSumsOfTwoGpusOnASwitch) {
  using enum LinkKind;
  const auto choose = [](LinkKind link, int num_ranks, uint64_t size,
                         Operation operation = Operation::kAllReduce) {
    const AlgorithmTable table({"peer", "nccl"}, TopologyClass::kSeparateGpus,
                               num_ranks, {}, link);
    Collective call = {{size, operation, ElementType::kU8}};
    return std::string(table.Choose(call).name);
  };
  for (const LinkKind link : {kPcieSwitch, kPcieSwitches}) {
    EXPECT_EQ(choose(link, 2, 16 * kKiB), "packets");
    EXPECT_EQ(choose(link, 2, 8 * kMiB), "one_shot");
    EXPECT_EQ(choose(link, 2, (8 * kMiB) + 1), "nccl");
    EXPECT_EQ(choose(link, 2, 1, Operation::kAllGather), "nccl");
    EXPECT_EQ(choose(link, 3, 1), "nccl");
    EXPECT_EQ(choose(link, 3, 0, Operation::kBarrier), "packets");
  }
  for (const LinkKind link : {kHostBridge, kAcrossHostBridges, kUnknown})
    EXPECT_EQ(choose(link, 2, 1), "nccl");
}

}  // namespace
}  // namespace coterie
