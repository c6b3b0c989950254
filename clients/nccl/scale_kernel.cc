// Runs the scaling kernel through the driver, without the CUDA runtime.
#include "clients/nccl/scale_kernel.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "clients/common/cuda_driver.h"

extern "C" const unsigned char coterie_scale_fatbin[];

namespace coterie::drop_in {

const ScaleKernel& ScaleKernel::On(const Gpu& gpu) {
  static std::mutex mutex;
  static auto& kernels = *new std::map<int, ScaleKernel>;
  const std::scoped_lock lock(mutex);
  if (kernels.contains(gpu.ordinal)) return kernels[gpu.ordinal];
  const GpuScope scope(gpu);
  ScaleKernel kernel;
  CUmodule module = nullptr;
  int max_threads = 0;
  COTERIE_CU(cuModuleLoadData, &module, coterie_scale_fatbin);
  COTERIE_CU(cuModuleGetFunction, &kernel.function_, module, "coterie_scale");
  COTERIE_CU(cuFuncGetAttribute, &max_threads,
             CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel.function_);
  // Smaller blocks fit beside another rank's spinning kernel more easily.
  kernel.num_threads_ = max_threads / 2;
  return kernels[gpu.ordinal] = kernel;
}

void ScaleKernel::Launch(ScaleParams params, CUstream stream) const {
  constexpr uint64_t kMaxBlocks = 512;
  const uint64_t num_blocks =
      std::min((params.count / num_threads_) + 1, kMaxBlocks);
  void* arguments[] = {&params};
  COTERIE_CU(cuLaunchKernel, function_, num_blocks, 1, 1, num_threads_, 1, 1, 0,
             stream, arguments, nullptr);
}

}  // namespace coterie::drop_in
