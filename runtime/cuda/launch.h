// Typed handles for loading and launching the plugin's own kernels.
#ifndef COTERIE_RUNTIME_CUDA_LAUNCH_H_
#define COTERIE_RUNTIME_CUDA_LAUNCH_H_

#include <algorithm>
#include <array>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/element_type.h"
#include "runtime/base/status_macros.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/kernels/kernel.h"

namespace coterie::cuda {

// A kernel whose only argument is a Params, passed by value. Its blocks have as
// many threads as its launch bounds allow, up to kThreadsPerBlock.
template <typename Params>
class Kernel {
 public:
  absl::Status Load(Device& device, const void* fatbin,
                    const std::string& name) {
    COTERIE_ASSIGN_OR_RETURN(function_, device.LoadKernel(fatbin, name));
    const DeviceScope scope(device);
    COTERIE_RETURN_IF_ERROR(
        COTERIE_CUDA(cuFuncGetAttribute, &num_threads_,
                     CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function_));
    num_threads_ = std::min(num_threads_ / kMostBlocksPerCta, kThreadsPerBlock);
    return absl::OkStatus();
  }

  absl::Status Launch(const Params& params, int num_ctas, CUstream stream,
                      int blocks_per_cta = 1) const {
    void* arguments[] = {const_cast<Params*>(&params)};
    return COTERIE_CUDA(cuLaunchKernel, function_, num_ctas, 1, 1, num_threads_,
                        blocks_per_cta, 1, 0, stream, arguments, nullptr);
  }

 private:
  CUfunction function_ = nullptr;
  int num_threads_ = 0;
};

// One kernel for each reducible type, with names such as "`prefix`_f32". Load
// skips the types for which `has_kernel` returns false.
template <typename Params>
class KernelsByType {
 public:
  absl::Status Load(Device& device, const void* fatbin,
                    const std::string& prefix,
                    bool (*has_kernel)(ElementType) = nullptr) {
    for (int index = 1; index <= kLastReducibleType; ++index) {
      const auto type = static_cast<ElementType>(index);
      if (has_kernel != nullptr && !has_kernel(type)) continue;
      COTERIE_RETURN_IF_ERROR(kernels_[index].Load(
          device, fatbin, absl::StrCat(prefix, "_", NameOf(type))));
    }
    return absl::OkStatus();
  }

  const Kernel<Params>& operator[](ElementType type) const {
    return kernels_[static_cast<int>(type)];
  }

 private:
  std::array<Kernel<Params>, kLastReducibleType + 1> kernels_;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_LAUNCH_H_
