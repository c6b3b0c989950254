// Cuts a call's rows into chunks, and launches the larger kernels for them.
#include "runtime/backends/gpu/peer/norm_launch.h"

#include <algorithm>

#include "runtime/backends/gpu/common/kernels/row_norm.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::peer {
namespace {

const KernelsByType<StagedNormParams> kStagedNorm("staged_norm",
                                                  RmsNorm::Takes);
const KernelsByType<ResidualSumParams> kResidualSum("residual_sum",
                                                    RmsNorm::Takes);
const KernelsByType<DirectParams> kSumIntoSlots("direct_reduce",
                                                RmsNorm::Takes);
const KernelsByType<LocalNormParams> kAnyRowsNorm("any_rows_norm",
                                                  RmsNorm::Takes);
const KernelsByType<LocalNormParams> kShortRowNorm("short_row_norm",
                                                   RmsNorm::Takes);
const KernelsByType<LocalNormParams> kLongRowNorm("long_row_norm",
                                                  RmsNorm::Takes);

// Above this size the sums leave the L2 cache before they are normalized.
constexpr uint64_t kLongestSumInSlots = 4 << 20;

// `is_aligned` says whether the buffers of this rank are.
SlotSumParams DescribeSum(const Launcher& launcher, const CollectiveView& view,
                          NormInputs inputs, bool is_aligned) {
  SlotSumParams sum = {.signature = view.signature(),
                       .bulk = launcher.bulk(),
                       .input = view.call().send,
                       .is_aligned = is_aligned};
  if (inputs == NormInputs::kStaged) return sum;
  for (int rank = 0; rank < view.num_ranks(); ++rank) {
    sum.inputs[rank] = view.call().SendOn(rank);
    sum.is_aligned &= cuda::IsAligned(sum.inputs[rank], kVectorSize);
  }
  return sum;
}

absl::Status LaunchResidualSum(Launcher& launcher, const CollectiveView& view,
                               NormInputs inputs) {
  const Plan& plan = launcher.plan();
  const RmsNorm& norm = view.norm();
  ChunkLimits limits = plan.StagingLimits(/*scatters=*/false);
  // With two shots and no staged input, a slot holds only one rank's share.
  if (inputs == NormInputs::kDirect && view.num_ranks() != 2)
    limits.most *= view.num_ranks();
  const ChunkPlan chunks = plan.PlanChunks(view.signature().bytes(), limits);
  ResidualSumParams params = {
      DescribeSum(launcher, view, inputs,
                  cuda::IsAligned(view.call().send, kVectorSize) &&
                      cuda::IsAligned(norm.residual, kVectorSize) &&
                      cuda::IsAligned(norm.residual_out, kVectorSize)),
      chunks, static_cast<uint32_t>(SliceSize(chunks.chunk, view.num_ranks())),
      norm.residual, norm.residual_out};
  return launcher.Launch(kResidualSum[view.signature().type], params,
                         view.signature(), params.chunks.num_channels);
}

// Runs the all-reduce of `direct`, with all of each rank's staging slots as its
// output. They are free, since every rank's earlier kernels have ended once
// that kernel has seen the ready flags.
absl::Status LaunchSumIntoSlots(Launcher& launcher,
                                const CollectiveView& view) {
  DirectParams params = {};
  DescribeDirectSum(launcher.plan(), view, launcher.bulk(), params);
  return launcher.Launch(kSumIntoSlots[view.signature().type], params,
                         view.signature(), params.chunks.num_channels);
}

// `input` is what the first kernel has written: the sums, or the new residual.
absl::Status LaunchLocalNorm(Launcher& launcher, const CollectiveView& view,
                             const std::byte* input) {
  // More rows than this would not all be resident with a block each.
  constexpr uint64_t kFewRows = 512;
  constexpr uint64_t kMostBlocks = 4096;
  constexpr uint32_t kTileSize =
      gpu::Tile::kDepth * cuda::kThreadsPerBlock * kVectorSize;
  // The kernels for one row are narrow.
  constexpr uint32_t kShortRowSize =
      ShortRowTile::kDepth * cuda::kThreadsPerBlock / 2 * kVectorSize;
  LocalNormParams params = {
      .rows = {.input = input,
               .norm = view.norm(),
               .num_rows = view.num_rows(),
               .is_aligned = gpu::AreRowsAligned(view.norm(), input)},
      .has_failed = launcher.failure_flag()};
  NormRows& rows = params.rows;
  if (params.has_residual_out()) rows.norm.residual = nullptr;
  const bool has_block_per_row = rows.is_aligned && rows.num_rows <= kFewRows;
  rows.rows_per_chunk =
      has_block_per_row ? 1 : std::max(kTileSize / rows.norm.row_size, 1U);
  rows.num_channels = static_cast<uint32_t>(std::min(
      CeilDiv<uint64_t>(rows.num_rows, rows.rows_per_chunk), kMostBlocks));
  const auto& one_row =
      rows.norm.row_size <= kShortRowSize ? kShortRowNorm : kLongRowNorm;
  const auto& kernels = has_block_per_row ? one_row : kAnyRowsNorm;
  return launcher.LaunchLocal(kernels[view.signature().type], params,
                              rows.num_channels);
}

}  // namespace

NormRows DescribeRows(const Plan& plan, const CollectiveView& view,
                      uint32_t most_rows) {
  const uint64_t num_rows = view.num_rows();
  const uint64_t num_channels = plan.geometry.num_channels;
  const uint64_t num_rounds = CeilDiv(num_rows, num_channels * most_rows);
  const uint64_t rows_per_chunk = CeilDiv(num_rows, num_channels * num_rounds);
  return {.input = view.call().send,
          .norm = view.norm(),
          .num_rows = num_rows,
          .rows_per_chunk = static_cast<uint32_t>(rows_per_chunk),
          .num_channels = static_cast<uint32_t>(
              std::min(num_channels, CeilDiv(num_rows, rows_per_chunk))),
          .is_aligned = gpu::AreRowsAligned(view.norm(), view.call().send)};
}

absl::Status LaunchStagedNorm(Launcher& launcher, const CollectiveView& view,
                              NormInputs inputs) {
  COTERIE_RETURN_IF_ERROR(launcher.EnsureBulk());
  // A slot holds a whole chunk of input, but only one rank's share of the sums.
  const uint32_t rows_per_slot =
      launcher.plan().geometry.slot_size / view.norm().row_size;
  const bool is_direct = inputs == NormInputs::kDirect;
  const uint32_t most_rows = rows_per_slot * (is_direct ? view.num_ranks() : 1);
  const NormRows rows =
      DescribeRows(launcher.plan(), view, std::max(most_rows, 1U));
  StagedNormParams params = {
      DescribeSum(launcher, view, inputs, rows.is_aligned), rows};
  return launcher.Launch(kStagedNorm[view.signature().type], params,
                         view.signature(), params.rows.num_channels);
}

absl::Status LaunchSplitNorm(Launcher& launcher, const CollectiveView& view,
                             NormInputs inputs) {
  COTERIE_RETURN_IF_ERROR(launcher.EnsureBulk());
  const Geometry& geometry = launcher.plan().geometry;
  const uint64_t room = geometry.slot_offset(geometry.num_channels, 0);
  if (inputs == NormInputs::kDirect &&
      view.longest() <= std::min(room, kLongestSumInSlots)) {
    COTERIE_RETURN_IF_ERROR(LaunchSumIntoSlots(launcher, view));
    return LaunchLocalNorm(launcher, view,
                           launcher.bulk().of_rank[view.rank()]);
  }
  COTERIE_RETURN_IF_ERROR(LaunchResidualSum(launcher, view, inputs));
  return LaunchLocalNorm(launcher, view, view.norm().residual_out);
}

}  // namespace coterie::peer
