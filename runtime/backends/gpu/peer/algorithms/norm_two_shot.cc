// The algorithm `norm_two_shot`: an all-reduce with an RMSNorm through the
// staging slots. It takes any such call.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/staged_norm.h"

namespace coterie::peer {

COTERIE_KERNEL(staged_norm_f16, StagedNormParams, StagedNorm<Gpu, F16>::Run)
COTERIE_KERNEL(staged_norm_bf16, StagedNormParams, StagedNorm<Gpu, BF16>::Run)
COTERIE_KERNEL(staged_norm_f32, StagedNormParams, StagedNorm<Gpu, float>::Run)

}  // namespace coterie::peer

#else  // The host code.

#include "runtime/backends/gpu/peer/norm_launch.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const PeerAlgorithm kNormTwoShot(
    {.name = "norm_two_shot", .serves = Normalizes, .applies_norm = true},
    [](Launcher& launcher, const CollectiveView& view) {
      return LaunchStagedNorm(launcher, view, NormInputs::kStaged);
    });

}  // namespace
}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
