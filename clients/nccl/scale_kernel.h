// Loads and launches the kernel of scale.h.
#ifndef COTERIE_CLIENTS_NCCL_SCALE_KERNEL_H_
#define COTERIE_CLIENTS_NCCL_SCALE_KERNEL_H_

#include <cuda.h>

#include "clients/nccl/gpu.h"
#include "clients/nccl/scale.h"

namespace coterie::drop_in {

class ScaleKernel {
 public:
  // Loads the kernel, once for each GPU, and never unloads it. Loading may wait
  // for the whole device, so do it before any collective is in flight.
  static const ScaleKernel& On(const Gpu& gpu);

  // The GPU must be current.
  void Launch(ScaleParams params, CUstream stream) const;

 private:
  CUfunction function_ = nullptr;
  int num_threads_ = 0;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_SCALE_KERNEL_H_
