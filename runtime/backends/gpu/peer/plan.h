// How the peer backend sizes its memory and its launches. Everything here is a
// function of what all ranks share, so all ranks make the same plan.
// kernels/layout.h explains arenas, channels, stripes and cells.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_PLAN_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_PLAN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/gpu/peer/kernel.h"
#include "runtime/backends/gpu/peer/kernels/params.h"

namespace coterie::peer {

// The GPU of one rank.
struct GpuShare {
  int num_multiprocessors;
  int l2_cache_size;
  int num_ranks;  // How many of the clique's ranks run on this GPU.
};

// The bounds that an algorithm puts on the bytes of a chunk, which is what one
// channel handles in one step.
struct ChunkLimits {
  // Latency dominates small messages, so they are spread over many channels,
  // down to chunks of this size.
  uint64_t least;
  uint64_t most;
};

struct Plan {
  // Cuts a call into chunks for the channels. `longest` is the size of the
  // longest range that any rank handles.
  ChunkPlan PlanChunks(uint64_t longest, ChunkLimits limits) const;

  // The limits for chunks that pass through the staging slots. A call that
  // `scatters` sends different data to each rank, and so divides a slot among
  // the ranks.
  ChunkLimits StagingLimits(bool scatters) const;

  // Returns 1 if a launch with `num_workers` blocks has room for one more,
  // which then runs only the signature check. Otherwise returns 0.
  uint32_t NumSpareBlocks(uint32_t num_workers) const {
    return num_workers < max_blocks ? 1 : 0;
  }

  // Spreads `num_blocks` over as many CTAs as a launch may have.
  Grid GridOf(uint32_t num_blocks) const {
    if (num_blocks <= max_ctas) return {static_cast<int>(num_blocks), 1};
    return {static_cast<int>(max_ctas), cuda::kMostBlocksPerCta};
  }

  // Chooses the size of the cells, and the number of stripes, for a send or
  // receive of `size` bytes. The caller fills in the data and the type.
  P2pWork PlanTransfer(uint64_t size) const;

  Geometry geometry;
  uint32_t max_ctas;    // The most CTAs in one launch.
  uint32_t max_blocks;  // The most logical blocks in those CTAs.
};

// `max_ctas` is the user's option `max_blocks`, where 0 means no cap.
absl::StatusOr<Plan> MakePlan(absl::Span<const GpuShare> gpus_by_rank,
                              int max_ctas);

// The size of a slice: the bytes that each rank reduces when all ranks share
// the reduction of `size` bytes. The last ranks' slices may be shorter, or
// empty.
uint64_t SliceSize(uint64_t size, int num_ranks);

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_PLAN_H_
