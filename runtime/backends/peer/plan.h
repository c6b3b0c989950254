// How peer sizes its memory and its launches. Everything here is a function of
// what all ranks share.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/peer/kernels/layout.h"
#include "runtime/core/batch.h"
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
  bool uses_switch;  // For kMultimem.
};

inline bool HasMultimemKernel(ElementType type) {
  return type == ElementType::kF32 || type == ElementType::kF16 ||
         type == ElementType::kBF16;
}

struct Preferences {
  Algorithm algorithm;
  bool is_reproducible;  // The switch adds in an order of its own, so it may
                         // not.
};

// For an all-reduce or an all-gather.
LaunchPlan PlanLaunch(const Topology& topology, const Collective& call,
                      const Preferences& preferences);

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_PLAN_H_
