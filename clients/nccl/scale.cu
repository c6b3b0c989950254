// The entry point of the kernel in scale.h.
#include "clients/nccl/scale.h"

extern "C" __global__ void coterie_scale(coterie::drop_in::ScaleParams params) {
  coterie::drop_in::Scale(params,
                          uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                          uint64_t{gridDim.x} * blockDim.x);
}
