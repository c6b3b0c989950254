// What the conformance suite cannot reach: other GPUs, and counters near their
// wrap.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <future>
#include <vector>

#include "runtime/backends/peer/kernels/packet_rounds.h"
#include "runtime/backends/peer/plan.h"
#include "tests/support/fakes/cpu_grid.h"

namespace coterie::peer {
namespace {

void ExpectSoundLaunches(const Topology& topology) {
  const Geometry& geometry = topology.geometry;
  for (const uint64_t size :
       {0UL, 1UL, 4097UL, 1UL << 20, (1UL << 32) + 8, 1UL << 40}) {
    for (const Algorithm algorithm :
         {Algorithm::kAuto, Algorithm::kPackets, Algorithm::kTwoShot}) {
      const LaunchPlan plan = PlanLaunch(
          topology, {{size, Operation::kAllReduce, ElementType::kU8}},
          {algorithm});
      EXPECT_LE(plan.num_blocks, geometry.num_lanes);
      EXPECT_GE(plan.num_blocks * plan.share, size);
      EXPECT_GT(plan.piece, 0U);
      if (plan.algorithm == Algorithm::kTwoShot) {
        EXPECT_LE(plan.piece * geometry.num_ranks, geometry.slot_size);
      }
      EXPECT_EQ((plan.share | plan.piece) % kVectorSize, 0U);
    }
  }
}

TEST(PeerPlan, FitsTheGpuAndTheScratchLimit) {
  for (const int num_multiprocessors : {8, 24, 132, 192}) {
    for (int num_ranks = 1; num_ranks <= kMaxRanks; ++num_ranks) {
      for (const int sharers : {1, num_ranks}) {
        const auto topology = PlanTopology(std::vector<GpuShare>(
            num_ranks, {num_multiprocessors, 126 << 20, sharers}));
        ASSERT_TRUE(topology.ok()) << topology.status();
        const Geometry& geometry = topology->geometry;
        EXPECT_LE(geometry.num_lanes * sharers,
                  num_multiprocessors * cuda::kBlocksPerMultiprocessor);
        EXPECT_LT(geometry.num_lanes * geometry.lane_size(), 64U << 20);
        ExpectSoundLaunches(*topology);
      }
    }
  }
}

TEST(PeerPlan, RefusesMoreRanksThanAGpuCanRun) {
  EXPECT_TRUE(absl::IsFailedPrecondition(
      PlanTopology(std::vector<GpuShare>(5, {2, 1 << 20, 5})).status()));
}

// Two ranks of one lane each, run by hand.
class PacketWrap : public testing::Test {
 protected:
  static constexpr size_t kCount = 64;
  static constexpr Geometry kGeometry = {2, 1, 16 << 10, 128};

  struct alignas(LaneHeader) Arena {
    LaneHeader header;
    std::array<std::byte, 3 * kGeometry.slot_size> rest;
  };

  void SkipToRound(uint64_t round) {
    for (Arena& arena : arenas_)
      arena.header.counters.num_packet_rounds = round - 1;
  }

  // Gives rank 0's last sum of `count` copies of `value` from each rank.
  uint32_t Sum(uint32_t value, size_t count) {
    auto other =
        std::async(std::launch::async, [&] { return Run(1, value, count); });
    const uint32_t sum = Run(0, value, count);
    EXPECT_EQ(other.get(), sum);
    return sum;
  }

  Packet& LastPacketOf(uint64_t round) {
    auto* inbox =
        reinterpret_cast<Packet*>(reinterpret_cast<std::byte*>(arenas_.data()) +
                                  kGeometry.inbox_offset(round));
    return inbox[kGeometry.packets_per_rank +
                 kCount * sizeof(uint32_t) / kVectorSize - 1];
  }

  bool LooksArrived(uint64_t round) {
    Vector payload = {};
    return TryReceivePacket<fake::CpuPrimitives>(LastPacketOf(round),
                                                 TagOf(round), payload);
  }

 private:
  uint32_t Run(int rank, uint32_t value, size_t count) {
    std::vector<uint32_t> data(count, value);
    auto* bytes = reinterpret_cast<std::byte*>(data.data());
    Report report = {};
    const Params params = {
        .arenas = {reinterpret_cast<std::byte*>(arenas_.data()),
                   reinterpret_cast<std::byte*>(&arenas_[1])},
        .report = &report,
        .timeout_ns = 60'000'000'000,
        .geometry = kGeometry,
        .rank = rank,
        .signature = {count, Operation::kAllReduce, ElementType::kU32},
        .send = bytes,
        .recv = bytes,
        .size = count * sizeof(uint32_t),
        .share = count * sizeof(uint32_t)};
    fake::CpuGrid().Run(
        1, 2, [&] { PacketAllReduce<fake::CpuPrimitives, uint32_t>(params); });
    EXPECT_EQ(report.failure, Failure::kNone);
    return data.back();
  }

  std::vector<Arena> arenas_{2};
};

TEST_F(PacketWrap, SumsAcrossTheWrapOfTagsAndOfThirtyTwoBits) {
  for (const uint64_t boundary : {kTagPeriod, 2 * kTagPeriod}) {
    SkipToRound(boundary - 4);
    for (uint32_t value = 1; value <= 8; ++value)
      EXPECT_EQ(Sum(value, kCount), 2 * value);
  }
}

TEST_F(PacketWrap, APacketFromAPeriodAgoDoesNotLookNew) {
  for (const uint32_t round : {1U, 2U}) {
    Sum(round, kCount);
    ASSERT_TRUE(LooksArrived(round + kTagPeriod));
  }
  // Small calls leave those packets alone, until the wipe.
  SkipToRound(kTagPeriod - 3);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(Sum(5, 1), 10U);
  EXPECT_FALSE(LooksArrived(1 + kTagPeriod));
  EXPECT_FALSE(LooksArrived(2 + kTagPeriod));
}

}  // namespace
}  // namespace coterie::peer
