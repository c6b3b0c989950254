// The algorithm `norm_two_shot_split`: `norm_two_shot` with the RMSNorm in a
// second kernel, which may use the whole GPU.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/local_norm.h"
#include "runtime/backends/gpu/peer/kernels/residual_sum.h"

namespace coterie::peer {

#define COTERIE_SPLIT_NORM_KERNELS(T, name)                     \
  COTERIE_KERNEL(residual_sum_##name, ResidualSumParams,        \
                 ResidualSum<Gpu, T>::Run)                      \
  COTERIE_KERNEL(any_rows_norm_##name, LocalNormParams,         \
                 NormalizeAnyRows<Gpu, T>)                      \
  COTERIE_NARROW_KERNEL(short_row_norm_##name, LocalNormParams, \
                        NormalizeOneRow<Gpu, T, ShortRowTile>)  \
  COTERIE_NARROW_KERNEL(long_row_norm_##name, LocalNormParams,  \
                        NormalizeOneRow<Gpu, T, gpu::Tile>)
COTERIE_SPLIT_NORM_KERNELS(F16, f16)
COTERIE_SPLIT_NORM_KERNELS(BF16, bf16)
COTERIE_SPLIT_NORM_KERNELS(float, f32)
#undef COTERIE_SPLIT_NORM_KERNELS

}  // namespace coterie::peer

#else  // The host code.

#include "runtime/backends/gpu/peer/norm_launch.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const PeerAlgorithm kNormTwoShotSplit(
    {.name = "norm_two_shot_split", .serves = Normalizes, .applies_norm = true},
    [](Launcher& launcher, const CollectiveView& view) {
      return LaunchSplitNorm(launcher, view, NormInputs::kStaged);
    });

}  // namespace
}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
