#include "clients/common/cuda_driver.h"
#include "tests/support/kernels/launcher.h"

extern "C" const unsigned char coterie_test_fatbin[];

namespace coterie::test {

GpuFunction LoadGpuFunction(client::Device& device, const char* name) {
  device.Synchronize();  // Makes its context current.
  // A rank keeps its thread and its device. Unloading would wait for the
  // device.
  thread_local CUmodule module = nullptr;
  if (module == nullptr)
    COTERIE_CU(cuModuleLoadData, &module, coterie_test_fatbin);
  CUfunction function = nullptr;
  COTERIE_CU(cuModuleGetFunction, &function, module, name);

  auto* const stream = static_cast<CUstream>(device.launch().cuda_stream);
  return [=](void* parameters, int num_blocks) {
    // Several warps, so that a missing barrier within a block shows.
    constexpr int kThreads = 96;
    COTERIE_CU(cuLaunchKernel, function, num_blocks, 1, 1, kThreads, 1, 1, 0,
               stream, &parameters, nullptr);
  };
}

}  // namespace coterie::test
