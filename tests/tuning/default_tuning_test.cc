// The defaults that docs/tuning.md gives for eight GPUs, and for CPUs.
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <tuple>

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
    constexpr Operation kNorm = Operation::kAllReduceRmsNorm;
    EXPECT_EQ(choose(link, 2, 8 * kMiB, kNorm), "norm_two_shot_split");
    EXPECT_EQ(choose(link, 2, (8 * kMiB) + 1, kNorm), "nccl");
    EXPECT_EQ(choose(link, 3, 1, kNorm), "nccl");
    EXPECT_EQ(choose(link, 3, 0, Operation::kBarrier), "packets");
  }
  for (const LinkKind link : {kHostBridge, kAcrossHostBridges, kUnknown})
    EXPECT_EQ(choose(link, 2, 1), "nccl");
}

std::string DefaultOnCpus(int num_ranks, Operation operation, uint64_t size,
                          bool is_symmetric) {
  const AlgorithmTable table({"host"}, TopologyClass::kCpu, num_ranks, {});
  Collective call = {{size, operation, ElementType::kU8}};
  if (is_symmetric) call.signature.send = Placement::At(1, 0);
  return table.Choose(call).name;
}

TEST(DefaultTuning, CpuSendersRunAheadInShortCalls) {
  using enum Operation;
  for (const bool is_symmetric : {false, true}) {
    for (const auto& [num_ranks, operation, limit] :
         {std::tuple{2, kBroadcast, 32 * kKiB},
          {2, kReduce, 32 * kKiB},
          {8, kBroadcast, 32 * kKiB},
          {8, kReduce, 4 * kKiB}}) {
      EXPECT_EQ(DefaultOnCpus(num_ranks, operation, limit, is_symmetric),
                "eager");
      EXPECT_NE(DefaultOnCpus(num_ranks, operation, limit + 1, is_symmetric),
                "eager");
    }
  }
}

TEST(DefaultTuning, TwoCpusStageMostSymmetricCalls) {
  using enum Operation;
  const auto choose = [](Operation operation, uint64_t size) {
    return DefaultOnCpus(2, operation, size, /*is_symmetric=*/true);
  };
  EXPECT_EQ(choose(kAllReduce, 4 * kMiB), "two_shot");
  EXPECT_EQ(choose(kAllReduce, (4 * kMiB) + 1), "direct");
  EXPECT_EQ(choose(kAllToAll, 8 * kMiB), "one_shot");
  EXPECT_EQ(choose(kAllToAll, (8 * kMiB) + 1), "direct");
  EXPECT_EQ(choose(kAllGather, 64 * kMiB), "one_shot");
  EXPECT_EQ(choose(kReduce, 64 * kMiB), "one_shot");
}

TEST(DefaultTuning, MoreCpusStageWhereThatIsFaster) {
  using enum Operation;
  const auto choose = [](Operation operation, uint64_t size) {
    return DefaultOnCpus(8, operation, size, /*is_symmetric=*/true);
  };
  EXPECT_EQ(choose(kAllReduce, (4 * kKiB) + 1), "direct");
  EXPECT_EQ(choose(kReduce, 256 * kKiB), "two_shot");
  EXPECT_EQ(choose(kReduce, (256 * kKiB) + 1), "direct");
  EXPECT_EQ(choose(kBroadcast, kMiB), "one_shot");
  EXPECT_EQ(choose(kBroadcast, kMiB + 1), "direct");
  EXPECT_EQ(choose(kAllGather, 64 * kMiB), "one_shot");
}

}  // namespace
}  // namespace coterie
