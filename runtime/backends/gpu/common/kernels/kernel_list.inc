// The kernels that all GPU backends use. See runtime/cuda/kernels/kernel.h.
#include "runtime/backends/gpu/common/kernels/failure.h"
#include "runtime/backends/gpu/common/kernels/multicast_proof.h"
#include "runtime/backends/gpu/common/kernels/one_sided.h"

namespace coterie::gpu {

COTERIE_KERNEL(one_sided, OneSidedParams, RunOneSided<Gpu>)
COTERIE_KERNEL(poison_if_failed, PoisonParams, PoisonIfFailed<Gpu>)
COTERIE_KERNEL(prove_multicast, MulticastProofParams, ProveMulticast<Gpu>)

}  // namespace coterie::gpu
