// Runs a client's own kernel through the driver, without the CUDA runtime.
#ifndef COTERIE_CLIENTS_COMMON_CUDA_KERNEL_H_
#define COTERIE_CLIENTS_COMMON_CUDA_KERNEL_H_

#include <initializer_list>

#include "clients/common/cuda_driver.h"
#include "clients/common/device.h"

namespace coterie::client {

// An extern "C" kernel of a fatbin, on one CUDA Device, which must outlive it.
//
// Loading may wait for the whole GPU, so ranks that share one all load before
// any launches. For the same reason a kernel is never unloaded.
class CudaKernel {
 public:
  CudaKernel(Device& device, const void* fatbin, const char* name)
      : stream_(static_cast<CUstream>(device.launch().cuda_stream)) {
    device.Synchronize();  // Makes its context current.
    COTERIE_CU(cuCtxGetCurrent, &context_);
    CUmodule module = nullptr;
    COTERIE_CU(cuModuleLoadData, &module, fatbin);
    COTERIE_CU(cuModuleGetFunction, &function_, module, name);
  }

  // Goes on the device's stream. `arguments` points at each argument's bytes.
  void Launch(int blocks, int threads,
              std::initializer_list<const void*> arguments) const {
    COTERIE_CU(cuCtxSetCurrent, context_);
    COTERIE_CU(cuLaunchKernel, function_, blocks, 1, 1, threads, 1, 1, 0,
               stream_, const_cast<void**>(arguments.begin()), nullptr);
  }

 private:
  CUstream stream_;
  CUcontext context_ = nullptr;
  CUfunction function_ = nullptr;
};

}  // namespace coterie::client

#endif  // COTERIE_CLIENTS_COMMON_CUDA_KERNEL_H_
