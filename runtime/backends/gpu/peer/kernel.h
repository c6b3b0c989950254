// Host-side handles of the peer kernels. A handle is a constant at namespace
// scope, next to the code that launches it. Defining it is enough to have the
// kernel loaded when a clique is created. This header needs no CUDA.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNEL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "runtime/base/element_type.h"

struct CUstream_st;

namespace coterie::peer {

// The names of all kernels that have a handle.
const std::vector<std::string>& KernelNames();

// Adds a kernel to KernelNames, and returns its index there. With a `type`, the
// kernel's name is like "`name`_f32".
size_t AddKernelName(const char* name, ElementType type = {}) noexcept;

// A kernel whose one argument is a Params. `name` is the first argument of its
// COTERIE_KERNEL.
template <typename Params>
struct Kernel {
  Kernel() = default;
  explicit Kernel(const char* name, ElementType type = {}) noexcept
      : index(AddKernelName(name, type)) {}

  size_t index = SIZE_MAX;  // In KernelNames.
};

// A kernel for each reducible type, or for the types that `has_kernel` accepts.
template <typename Params>
class KernelsByType {
 public:
  explicit KernelsByType(const char* prefix,
                         bool (*has_kernel)(ElementType) = nullptr) noexcept {
    for (int index = 1; index <= kLastReducibleType; ++index) {
      const auto type = static_cast<ElementType>(index);
      if (has_kernel == nullptr || has_kernel(type))
        kernels_[index] = Kernel<Params>(prefix, type);
    }
  }

  Kernel<Params> operator[](ElementType type) const {
    return kernels_[static_cast<int>(type)];
  }

 private:
  std::array<Kernel<Params>, kLastReducibleType + 1> kernels_;
};

// The shape of a launch. runtime/cuda/kernels/kernel.h explains CTAs.
struct Grid {
  int num_ctas;
  int blocks_per_cta;
};

// All the kernels of KernelNames, loaded on one device. This is an interface so
// that the algorithms also link in a build without CUDA, which still needs
// their descriptors to check options and tuning files.
class KernelModule {
 public:
  virtual ~KernelModule() = default;

  // Launches the kernel at `index` in KernelNames. The device must be current.
  virtual absl::Status Launch(size_t index, const void* params, Grid grid,
                              CUstream_st* stream) const = 0;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNEL_H_
