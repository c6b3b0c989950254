// The algorithm `norm_direct`: `norm_two_shot` for an input in symmetric
// memory, which the ranks read with no staging copy.
#include "runtime/backends/gpu/peer/norm_launch.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const PeerAlgorithm kNormDirect({.name = "norm_direct",
                                 .serves = Normalizes,
                                 .applies_norm = true,
                                 .needs_symmetric_buffers = true},
                                [](Launcher& launcher,
                                   const CollectiveView& view) {
                                  return LaunchStagedNorm(launcher, view,
                                                          NormInputs::kDirect);
                                });

}  // namespace
}  // namespace coterie::peer
