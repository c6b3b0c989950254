// How peer sizes its memory and its launches. Everything here is a function of
// what all ranks share.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/peer/kernels/layout.h"
#include "runtime/core/options.h"

namespace coterie::peer {

// The GPU of one rank.
struct GpuShare {
  int num_multiprocessors;
  int l2_cache_size;
  int num_ranks;  // That run on it.
};

struct Topology {
  Geometry geometry;
  // Whether every rank is on the same GPU, where no traffic crosses a link.
  bool is_one_gpu;
};

absl::StatusOr<Topology> PlanTopology(absl::Span<const GpuShare> gpus_by_rank);

struct LaunchPlan {
  Algorithm algorithm;  // Never kAuto.
  int num_blocks;
  uint64_t share;  // As in Params.
  uint32_t piece;
};

// For an all-reduce or an all-gather.
LaunchPlan PlanLaunch(const Topology& topology, const Signature& signature,
                      Algorithm preferred);

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_
