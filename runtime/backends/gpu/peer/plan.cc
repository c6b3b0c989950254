// Sizes the arenas, and cuts calls into chunks and cells.
#include "runtime/backends/gpu/peer/plan.h"

#include <algorithm>
#include <bit>

#include "runtime/base/ranges.h"

namespace coterie::peer {
namespace {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
// The size of a cache line. Slices, chunks and cells are multiples of it.
constexpr uint64_t kLine = 128;

// If all ranks share one GPU, the limit is memory bandwidth, which takes every
// multiprocessor to saturate. Between GPUs the limit is NVLink. Sixteen
// multiprocessors store more than twice what it carries, and 32 channels keep
// enough loads in flight to cover its latency (docs/performance.md). Transfers
// between GPUs go to NCCL by default, so their cells stay small.
struct Limits {
  int num_channels;
  // Unless the user chooses. The last one has room for the signature check.
  int num_ctas;
  uint64_t slot_size;
  uint64_t cell_size;
};
constexpr Limits kOnOneGpu = {128, 129, 512 * kKiB, 256 * kKiB};
constexpr Limits kOnSeparateGpus = {32, 17, 128 * kKiB, 32 * kKiB};

// The most bulk memory for a rank's staging slots and for its point-to-point
// connections. Together with its arena, they stay within 64 MiB.
constexpr uint64_t kSlotMemory = 24 * kMiB;
constexpr uint64_t kP2pMemory = 16 * kMiB;
constexpr uint64_t kSmallestSlot = 16 * kKiB;
constexpr uint64_t kSmallestCell = 32 * kKiB;

uint64_t ShareOf(uint64_t size, uint64_t num_sharers, ChunkLimits limits) {
  return std::min(
      std::max(RoundUp(CeilDiv(size, num_sharers), kLine), limits.least),
      limits.most);
}

}  // namespace

absl::StatusOr<Plan> MakePlan(absl::Span<const GpuShare> gpus_by_rank,
                              int max_ctas) {
  const int num_ranks = static_cast<int>(gpus_by_rank.size());
  const Limits& limits =
      gpus_by_rank[0].num_ranks == num_ranks ? kOnOneGpu : kOnSeparateGpus;

  max_ctas = max_ctas == 0 ? limits.num_ctas
                           : std::min(max_ctas, limits.num_channels + 1);
  // A block spins until its peers run, so all ranks' blocks must fit at once.
  int max_blocks = INT32_MAX;
  uint64_t cache_per_rank = UINT64_MAX;
  for (const GpuShare& gpu : gpus_by_rank) {
    max_ctas = std::clamp(gpu.num_multiprocessors / gpu.num_ranks, 1, max_ctas);
    max_blocks =
        std::min(max_blocks, gpu.num_multiprocessors * cuda::kMostBlocksPerCta /
                                 gpu.num_ranks);
    cache_per_rank =
        std::min<uint64_t>(cache_per_rank, gpu.l2_cache_size / gpu.num_ranks);
  }
  max_blocks = std::min(max_blocks, max_ctas * cuda::kMostBlocksPerCta);
  if (max_blocks < 1) {
    return absl::FailedPreconditionError(
        "more ranks share a GPU than it can run blocks at once");
  }
  const int num_channels = std::min(max_blocks, limits.num_channels);
  // The staging slots are sized to fit in the L2 cache, where they cost no trip
  // to memory. Ranks that take most of a GPU are bound by that memory, so they
  // leave some of the cache to the calls' own data. Fewer multiprocessors gain
  // more from large slots, which need fewer barriers.
  const bool fills_gpu =
      std::ranges::any_of(gpus_by_rank, [&](const GpuShare& gpu) {
        return 2 * max_ctas * gpu.num_ranks > gpu.num_multiprocessors;
      });
  if (fills_gpu) cache_per_rank = cache_per_rank * 2 / 3;
  const uint64_t slot_size =
      std::clamp(std::bit_floor(std::min(cache_per_rank, kSlotMemory) /
                                Geometry::kSlotsPerChannel / num_channels),
                 kSmallestSlot, limits.slot_size);
  // A connection has at most half as many stripes (parallel FIFOs) as there are
  // channels, so that a rank that sends and receives at once has a block for
  // each stripe in each direction. With few stripes, the cells are larger.
  const uint64_t cell_of_all_stripes =
      kP2pMemory / StripeHeader::kDepth / std::max(num_ranks - 1, 1);
  const uint64_t num_stripes = std::clamp<uint64_t>(
      num_channels / 2, 1, cell_of_all_stripes / kSmallestCell);
  const uint64_t cell_size = std::min(
      std::bit_floor(cell_of_all_stripes / num_stripes), limits.cell_size);
  return Plan{
      {num_ranks, num_channels, static_cast<int32_t>(num_stripes),
       static_cast<uint32_t>(slot_size), static_cast<uint32_t>(cell_size)},
      static_cast<uint32_t>(max_ctas),
      static_cast<uint32_t>(max_blocks)};
}

ChunkPlan Plan::PlanChunks(uint64_t longest, ChunkLimits limits) const {
  uint64_t num_channels = geometry.num_channels;
  // A short call leaves a block to the signature check, if it can then still do
  // with one chunk for each channel. In a longer call, sharing out that block's
  // chunk would delay the others by more than the check delays that block.
  const uint64_t longest_chunk = std::min(limits.most, num_channels * 8 * kKiB);
  if (num_channels == max_blocks && num_channels > 1 &&
      longest <= (num_channels - 1) * longest_chunk)
    --num_channels;
  const uint64_t chunk = ShareOf(longest, num_channels, limits);
  return {longest, static_cast<uint32_t>(chunk),
          static_cast<uint32_t>(
              std::clamp<uint64_t>(CeilDiv(longest, chunk), 1, num_channels))};
}

ChunkLimits Plan::StagingLimits(bool scatters) const {
  if (!scatters) return {8 * kKiB, geometry.slot_size};
  return {2 * kKiB,
          RoundDown<uint64_t>(geometry.slot_size / geometry.num_ranks, kLine)};
}

P2pWork Plan::PlanTransfer(uint64_t size) const {
  if (size <= LLCell::kCapacity)
    return {.size = size, .cell_size = LLCell::kCapacity, .num_stripes = 1};
  const uint64_t cell_size =
      ShareOf(size, geometry.num_stripes, {8 * kKiB, geometry.cell_size});
  return {.size = size,
          .cell_size = static_cast<uint32_t>(cell_size),
          .num_stripes = static_cast<uint8_t>(std::clamp<uint64_t>(
              CeilDiv(size, cell_size), 1, geometry.num_stripes))};
}

uint64_t SliceSize(uint64_t size, int num_ranks) {
  return RoundUp(CeilDiv<uint64_t>(size, num_ranks), kLine);
}

}  // namespace coterie::peer
