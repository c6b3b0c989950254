// Cuts a call's rows into chunks, and launches the staged kernel for them.
#include "runtime/backends/gpu/peer/norm_launch.h"

#include <algorithm>

#include "runtime/backends/gpu/common/kernels/row_norm.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::peer {
namespace {

const KernelsByType<StagedNormParams> kStagedNorm("staged_norm",
                                                  RmsNorm::Takes);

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
  StagedNormParams params = {
      .signature = view.signature(),
      .rows = DescribeRows(launcher.plan(), view, std::max(most_rows, 1U)),
      .bulk = launcher.bulk()};
  for (int rank = 0; is_direct && rank < view.num_ranks(); ++rank) {
    params.inputs[rank] = view.call().SendOn(rank);
    params.rows.is_aligned &= cuda::IsAligned(params.inputs[rank], kVectorSize);
  }
  return launcher.Launch(kStagedNorm[view.signature().type], params,
                         view.signature(), params.rows.num_channels);
}

}  // namespace coterie::peer
