// Runs a client's own kernel through the driver, without the CUDA runtime.
#ifndef COTERIE_CLIENTS_COMMON_CUDA_KERNEL_H_
#define COTERIE_CLIENTS_COMMON_CUDA_KERNEL_H_

#include <initializer_list>

#include "clients/common/cuda_driver.h"
#include "clients/common/device.h"

namespace coterie::client {

// An extern "C" kernel from a fatbin, loaded on one CUDA Device. The Device
// must outlive the kernel.
//
// Loading may wait for the whole GPU, so all ranks that share a GPU must load
// before any of them launches. For the same reason a kernel is never unloaded.
class CudaKernel {
 public:
  CudaKernel(Device& device, const void* fatbin, const char* name)
      : stream_(static_cast<CUstream>(device.launch().cuda_stream)) {
    device.Synchronize();  // Makes the device's context current.
    COTERIE_CU(cuCtxGetCurrent, &context_);
    CUmodule module = nullptr;
    COTERIE_CU(cuModuleLoadData, &module, fatbin);
    COTERIE_CU(cuModuleGetFunction, &function_, module, name);
  }

  // Launches on the device's stream. Each of `arguments` points to one
  // argument. A kernel that `may_start_early` overlaps the end of the kernel
  // before it, and must wait for that with `griddepcontrol.wait`.
  void Launch(int blocks, int threads,
              std::initializer_list<const void*> arguments,
              bool may_start_early = false) const {
    COTERIE_CU(cuCtxSetCurrent, context_);
    if (may_start_early) {
      CUlaunchAttribute early = {
          .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
          .value = {.programmaticStreamSerializationAllowed = 1}};
      const CUlaunchConfig config = {static_cast<unsigned>(blocks),
                                     1,
                                     1,
                                     static_cast<unsigned>(threads),
                                     1,
                                     1,
                                     0,
                                     stream_,
                                     &early,
                                     1};
      COTERIE_CU(cuLaunchKernelEx, &config, function_,
                 const_cast<void**>(arguments.begin()), nullptr);
      return;
    }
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
