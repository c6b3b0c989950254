// The kernels that all GPU backends use. See runtime/cuda/kernels/kernel.h.
#include "runtime/cuda/kernels/failure.h"

namespace coterie::cuda {

COTERIE_KERNEL(poison_if_failed, PoisonParams, PoisonIfFailed<Gpu>)

}  // namespace coterie::cuda
