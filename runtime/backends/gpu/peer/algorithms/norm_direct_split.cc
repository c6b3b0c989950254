// The algorithm `norm_direct_split`: `norm_direct` with the RMSNorm in a second
// kernel, which may use the whole GPU.
#include "runtime/backends/gpu/peer/norm_launch.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const PeerAlgorithm kNormDirectSplit({.name = "norm_direct_split",
                                      .serves = Normalizes,
                                      .applies_norm = true,
                                      .needs_symmetric_buffers = true},
                                     [](Launcher& launcher,
                                        const CollectiveView& view) {
                                       return LaunchSplitNorm(
                                           launcher, view, NormInputs::kDirect);
                                     });

}  // namespace
}  // namespace coterie::peer
