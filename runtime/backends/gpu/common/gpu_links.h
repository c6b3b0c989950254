// Finds out what a rank can know by itself of its GPU's links to other GPUs.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_LINKS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_LINKS_H_

#include "runtime/bootstrap/topology.h"
#include "runtime/cuda/device.h"

namespace coterie::gpu {

// Asks the driver, NVML and NCCL's settings. `num_visible` is the number of
// GPUs that the driver shows. It creates no context, and what it cannot find
// out stays unknown.
Topology::Gpu FindLinks(const cuda::DeviceProperties& own, int num_visible);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_LINKS_H_
