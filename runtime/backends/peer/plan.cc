#include "runtime/backends/peer/plan.h"

#include <algorithm>
#include <bit>

namespace coterie::peer {
namespace {

constexpr uint64_t kKiB = 1024;
// Shares and pieces start on a cache line.
constexpr uint64_t kLine = 128;

struct Tuning {
  int most_lanes;
  // The most that a rank may read, over all ranks' inputs, with each algorithm.
  uint64_t packet_traffic;
  uint64_t one_shot_traffic;
};

// Measured on an H100.
constexpr Tuning kOneGpu = {128, 1024 * kKiB, 4096 * kKiB};
// From published results for eight GPUs on NVLink, where a few dozen blocks
// fill the links and one-shot loses by 256 KiB.
constexpr Tuning kSeparateGpus = {32, 256 * kKiB, 2048 * kKiB};

Algorithm ChooseAlgorithm(const Topology& topology, const Signature& signature,
                          Algorithm preferred) {
  const Tuning& tuning = topology.is_one_gpu ? kOneGpu : kSeparateGpus;
  const uint64_t num_ranks = topology.geometry.num_ranks;
  if (preferred == Algorithm::kAuto) {
    const uint64_t size = signature.bytes();
    preferred = size <= tuning.packet_traffic / num_ranks ? Algorithm::kPackets
                : size <= tuning.one_shot_traffic / num_ranks
                    ? Algorithm::kOneShot
                    : Algorithm::kTwoShot;
  }
  const bool has_two_shot = signature.operation == Operation::kAllReduce;
  return preferred == Algorithm::kTwoShot && !has_two_shot ? Algorithm::kOneShot
                                                           : preferred;
}

}  // namespace

absl::StatusOr<Topology> PlanTopology(absl::Span<const GpuShare> gpus_by_rank) {
  const int num_ranks = static_cast<int>(gpus_by_rank.size());
  const bool is_one_gpu = gpus_by_rank[0].num_ranks == num_ranks;

  // A block spins until its peers run, so all ranks' blocks must fit at once.
  int num_lanes = (is_one_gpu ? kOneGpu : kSeparateGpus).most_lanes;
  uint64_t cache_per_rank = UINT64_MAX;
  for (const GpuShare& gpu : gpus_by_rank) {
    num_lanes =
        std::min(num_lanes, gpu.num_multiprocessors *
                                cuda::kBlocksPerMultiprocessor / gpu.num_ranks);
    cache_per_rank =
        std::min<uint64_t>(cache_per_rank, gpu.l2_cache_size / gpu.num_ranks);
  }
  if (num_lanes < 1) {
    return absl::FailedPreconditionError(
        "more ranks share a GPU than it can run blocks at once");
  }
  // Slots that stay in the cache cost no trip to memory.
  const uint64_t slot_size = std::clamp(
      std::bit_floor(cache_per_rank / (2 * num_lanes)), 16 * kKiB, 128 * kKiB);
  Geometry geometry = {num_ranks, num_lanes, static_cast<uint32_t>(slot_size)};
  geometry.packets_per_rank =
      geometry.inbox_size() / sizeof(Packet) / num_ranks;
  return Topology{geometry, is_one_gpu};
}

LaunchPlan PlanLaunch(const Topology& topology, const Signature& signature,
                      Algorithm preferred) {
  const Geometry& geometry = topology.geometry;
  const uint64_t num_ranks = geometry.num_ranks;
  const uint64_t size = signature.bytes();
  LaunchPlan plan = {.algorithm =
                         ChooseAlgorithm(topology, signature, preferred)};

  // Small messages are a matter of latency, so spread them thinly.
  const uint64_t least_share =
      plan.algorithm == Algorithm::kPackets ? 2 * kKiB : 8 * kKiB;
  plan.share = std::max(
      least_share, RoundUp(CeilDiv<uint64_t>(size, geometry.num_lanes), kLine));
  plan.num_blocks = std::max(1, static_cast<int>(CeilDiv(size, plan.share)));
  plan.piece = std::min(RoundUp(CeilDiv(plan.share, num_ranks), kLine),
                        RoundDown(geometry.slot_size / num_ranks, kLine));
  return plan;
}

}  // namespace coterie::peer
