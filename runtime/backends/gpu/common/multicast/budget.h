// Limits the multicast objects that Coterie takes from the NVSwitch.
//
// The switches of a machine with eight GPUs have 128 objects, and NCCL fails if
// it cannot get one. Processes that raced for a common pool would win or lose
// by timing, and their sums would then differ from run to run. So each GPU has
// a fixed share instead, and an object over N GPUs counts as 1/N on each. That
// bounds the whole machine's use, as long as one process uses each GPU.
//
// The functions involve no other rank, and are thread-safe. The charge that
// they return ends with the Subscription.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BUDGET_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BUDGET_H_

#include "absl/status/statusor.h"
#include "runtime/base/subscription.h"
#include "runtime/cuda/device.h"

namespace coterie::gpu {

// Charges an object that the user has a handle to, up to 32 for a machine. This
// count changes only in the user's own calls, so it may decide whether a range
// gets multicast. Returns ResourceExhausted if the GPU's share is used up.
absl::StatusOr<Subscription> ChargeMulticastHandle(const cuda::Device& device,
                                                   int num_gpus);

// Charges an object that exists, up to 64 for a machine. An object outlives its
// handle while launches, graphs or other ranks may use it. This count depends
// on timing, so a caller that gets ResourceExhausted must wait or fail, and
// must not fall back.
absl::StatusOr<Subscription> ChargeMulticastObject(const cuda::Device& device,
                                                   int num_gpus);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BUDGET_H_
