// Plans for GPUs that the conformance suite cannot reach.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/backends/gpu/peer/plan.h"

namespace coterie::peer {
namespace {

void ExpectSoundChunks(const Plan& plan) {
  const Geometry& geometry = plan.geometry;
  for (const uint64_t size :
       {0UL, 1UL, 4097UL, 1UL << 20, (1UL << 32) + 8, 1UL << 40}) {
    const auto chunk_of = [&](ChunkLimits limits) {
      const ChunkPlan chunks = plan.PlanChunks(size, limits);
      EXPECT_GE(chunks.num_channels, 1U);
      const uint32_t num_blocks =
          chunks.num_channels + plan.NumSpareBlocks(chunks.num_channels);
      const Grid grid = plan.GridOf(num_blocks);
      EXPECT_LE(grid.num_ctas, plan.max_ctas);
      EXPECT_GE(grid.num_ctas * grid.blocks_per_cta, num_blocks);
      EXPECT_LT(uint64_t{chunks.chunk} * (chunks.num_channels - 1),
                std::max(size, 1UL));
      EXPECT_EQ(chunks.chunk % kVectorSize, 0U);
      return chunks.chunk;
    };
    EXPECT_LE(chunk_of({2 << 10, LLSlot::kCapacity}), LLSlot::kCapacity);
    EXPECT_LE(chunk_of(plan.StagingLimits(false)), geometry.slot_size);
    EXPECT_LE(chunk_of(plan.StagingLimits(true)) * geometry.num_ranks,
              geometry.slot_size);

    const P2pWork work = plan.PlanTransfer(size);
    EXPECT_LE(work.cell_size, geometry.cell_size);
    EXPECT_GE(work.num_stripes, 1);
    EXPECT_LE(work.num_stripes,
              std::min<int>(geometry.num_stripes, plan.max_blocks));
  }
}

TEST(PeerPlan, FitsTheGpuTheCapAndTheScratchLimit) {
  for (const int num_multiprocessors : {8, 24, 132, 192}) {
    for (int num_ranks = 1; num_ranks <= kMaxRanks; ++num_ranks) {
      for (const int sharers : {1, num_ranks}) {
        for (const int cap : {0, 1, 7, 1000}) {
          const auto plan = MakePlan(
              std::vector<GpuShare>(num_ranks,
                                    {num_multiprocessors, 126 << 20, sharers}),
              cap);
          ASSERT_TRUE(plan.ok()) << plan.status();
          EXPECT_LE(plan->max_blocks * sharers,
                    num_multiprocessors * cuda::kMostBlocksPerCta);
          EXPECT_LE(plan->max_ctas, cap == 0 ? INT32_MAX : cap);
          // With room to round up to a whole granule.
          EXPECT_LE(plan->geometry.arena_size() + plan->geometry.bulk_size(),
                    62U << 20);
          ExpectSoundChunks(*plan);
        }
      }
    }
  }
}

// An H100 has 132 multiprocessors and 50 MiB of cache. NCCL's smallest
// communicator, which has two channels, takes 16 MiB.
TEST(PeerPlan, SmallCallsOnOneH100NeedLessMemoryThanNccl) {
  for (int num_ranks = 1; num_ranks <= kMaxRanks; ++num_ranks) {
    const auto plan = MakePlan(
        std::vector<GpuShare>(num_ranks, {132, 50 << 20, num_ranks}), 0);
    ASSERT_TRUE(plan.ok()) << plan.status();
    EXPECT_LE(plan->geometry.arena_size(), 10U << 20) << num_ranks;
  }
}

TEST(PeerPlan, OnlyALongCallTakesTheSignatureChecksBlock) {
  const auto plan = MakePlan(std::vector<GpuShare>(2, {132, 50 << 20, 2}), 8);
  ASSERT_TRUE(plan.ok()) << plan.status();
  const ChunkLimits limits = {1 << 10, 8 << 10};
  EXPECT_EQ(plan->PlanChunks(15 * limits.most, limits).num_channels, 15U);
  EXPECT_EQ(plan->PlanChunks(16 * limits.most, limits).num_channels, 16U);
  const ChunkLimits large = plan->StagingLimits(/*scatters=*/false);
  EXPECT_EQ(plan->PlanChunks(1 << 20, large).num_channels, 15U);
  EXPECT_EQ(plan->PlanChunks(4 << 20, large).num_channels, 16U);
}

TEST(PeerPlan, SeparateGpusGiveSixteenMultiprocessorsToTheChannels) {
  const std::vector<GpuShare> gpus(8, {132, 50 << 20, 1});
  const auto plan = MakePlan(gpus, 0);
  ASSERT_TRUE(plan.ok()) << plan.status();
  EXPECT_EQ(plan->geometry.num_channels, 32);
  EXPECT_EQ(plan->GridOf(32 + plan->NumSpareBlocks(32)).num_ctas, 17);
  EXPECT_EQ(MakePlan(gpus, 32)->max_ctas, 32U);
}

TEST(PeerPlan, RefusesMoreRanksThanAGpuCanRun) {
  EXPECT_TRUE(absl::IsFailedPrecondition(
      MakePlan(std::vector<GpuShare>(5, {2, 1 << 20, 5}), 0).status()));
}

}  // namespace
}  // namespace coterie::peer
