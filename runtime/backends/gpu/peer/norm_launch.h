// What the algorithms that apply an RMSNorm share. This header needs no CUDA.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_NORM_LAUNCH_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_NORM_LAUNCH_H_

#include <cstdint>

#include "absl/status/status.h"
#include "runtime/backends/gpu/peer/kernels/norm_params.h"
#include "runtime/backends/gpu/peer/launcher.h"
#include "runtime/collective/collective_view.h"

namespace coterie::peer {

// Spreads a call's rows evenly over the channels, in chunks of up to
// `most_rows` rows. The call must not be empty.
NormRows DescribeRows(const Plan& plan, const CollectiveView& view,
                      uint32_t most_rows);

// Where the ranks read each other's inputs. Reading them directly needs
// symmetric memory.
enum class NormInputs : uint8_t { kStaged, kDirect };

// Launches the kernel of kernels/staged_norm.h.
absl::Status LaunchStagedNorm(Launcher& launcher, const CollectiveView& view,
                              NormInputs inputs);

// Launches a kernel that sums, and then one of kernels/local_norm.h.
absl::Status LaunchSplitNorm(Launcher& launcher, const CollectiveView& view,
                             NormInputs inputs);

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_NORM_LAUNCH_H_
