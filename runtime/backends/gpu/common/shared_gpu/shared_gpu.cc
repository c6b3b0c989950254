// Keeps ranks that share a CUDA context from stalling each other.
#include "runtime/backends/gpu/common/shared_gpu/shared_gpu.h"

#include <algorithm>
#include <optional>

#include "runtime/backends/gpu/common/shared_gpu/redundant_edges.h"
#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/base/posix.h"

namespace coterie::gpu {
namespace {

bool SharesContext(const CliqueSetup& setup, int rank) {
  return std::ranges::any_of(
      setup.bootstrap.members(), [&](const Member& member) {
        return member.is_in_this_process &&
               std::ranges::any_of(member.ranks, [&](int other) {
                 return other != rank && setup.topology->ShareGpu(rank, other);
               });
      });
}

}  // namespace

std::unique_ptr<SharedGpu> SharedGpu::ForRank(const CliqueSetup& setup,
                                              int rank) {
  if (!SharesContext(setup, rank)) return nullptr;
  return std::unique_ptr<SharedGpu>(new SharedGpu(setup, rank));
}

std::shared_ptr<TeardownBarrier> TeardownBarrier::ForClique(
    const CliqueSetup& setup) {
  const bool has_nccl = !setup.platform_id.empty();
  const auto shares_context = [&](int rank) {
    return SharesContext(setup, rank);
  };
  if (!has_nccl ||
      std::ranges::none_of(setup.bootstrap.local_ranks(), shares_context))
    return nullptr;
  return std::make_shared<TeardownBarrier>();
}

TeardownBarrier::~TeardownBarrier() {
  // The plugin's background threads launch nothing, so they need not wait.
  if (!IsBackgroundThread()) AwaitTeardowns();
}

absl::Status SharedGpu::CheckStream(CUstream stream) {
  if (stream != nullptr && stream != CU_STREAM_LEGACY) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "launch names the default stream, where the ranks that share this GPU "
      "would wait for each other; give each its own launch.cuda_stream");
}

absl::Status SharedGpu::Enqueue(const StreamState& state,
                                absl::FunctionRef<absl::Status()> enqueue) {
  return state.is_capturing() ? CaptureWithoutRedundantEdges(state, enqueue)
                              : enqueue();
}

void SharedGpu::AwaitTeardownsBeforeLaunch() const {
  const std::optional<Clock::time_point> start = LatestTeardownStart();
  if (!start.has_value()) return;
  const auto should_stop = [this] {
    const NodeState& node_state = faults_->node_state();
    const uint64_t own = node_state.recorder(rank_).num_collectives();
    return faults_->token()->IsCancelled() ||
           std::ranges::any_of(node_state.ranks(), [&](int rank) {
             return topology_->ShareGpu(rank, rank_) &&
                    node_state.recorder(rank).num_collectives() > own;
           });
  };
  // The limit counts from the teardown's start, so a teardown that a graph
  // blocks does not delay every launch.
  const Clock::time_point end = *start + kTeardownTimeout;
  for (const Backoff backoff; LatestTeardownStart().has_value() &&
                              Clock::now() < end && !should_stop();)
    backoff.Pause();
}

}  // namespace coterie::gpu
