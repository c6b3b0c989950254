// Implements KernelModule with the CUDA driver.
#include "runtime/backends/gpu/peer/kernel_loader.h"

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/base/status_macros.h"
#include "runtime/cuda/launch.h"

// The build makes this from kernels/kernels.cu.
extern "C" const unsigned char coterie_peer_fatbin[];

namespace coterie::peer {
namespace {

struct CudaKernelModule final : KernelModule {
  absl::Status Launch(size_t index, const void* params, Grid grid,
                      CUstream stream) const override {
    return kernels[index].Launch(*static_cast<const std::byte*>(params),
                                 grid.num_ctas, stream, grid.blocks_per_cta);
  }

  // std::byte stands in for every kernel's Params. The driver knows the size of
  // each kernel's argument, and needs only the address of its first byte.
  std::vector<cuda::Kernel<std::byte>> kernels;
};

}  // namespace

absl::StatusOr<std::unique_ptr<KernelModule>> LoadKernels(
    cuda::Device& device) {
  auto module = std::make_unique<CudaKernelModule>();
  for (const std::string& name : KernelNames()) {
    COTERIE_RETURN_IF_ERROR(
        module->kernels.emplace_back().Load(device, coterie_peer_fatbin, name));
  }
  return module;
}

}  // namespace coterie::peer
