// Runs the kernels of kernels.h wherever the rank's memory is.
#ifndef COTERIE_TESTS_SUPPORT_KERNELS_LAUNCHER_H_
#define COTERIE_TESTS_SUPPORT_KERNELS_LAUNCHER_H_

#include <functional>

#include "clients/common/device.h"
#include "tests/support/rank.h"

namespace coterie::test {

// Puts a kernel on the device's stream, and copies its parameters.
using GpuFunction = std::function<void(void* parameters, int num_blocks)>;
GpuFunction LoadGpuFunction(client::Device& device, const char* name);

// A real GPU runs the kernel on the rank's stream. Elsewhere memory is the
// host's, and the rank's thread runs one block after another.
template <typename Kernel>
class Launcher {
 public:
  // Collective, since loading a kernel may wait for the whole device.
  explicit Launcher(const Rank& rank) : device_(rank.device()) {
    if (!rank.target().on_real_gpu()) return;
    rank.Barrier();
    on_gpu_ = LoadGpuFunction(device_, Kernel::kName);
    rank.Barrier();
  }

  void Launch(Kernel kernel, int num_blocks = 1) const {
    if (on_gpu_) return on_gpu_(&kernel, num_blocks);
    device_.Synchronize();
    for (int block = 0; block < num_blocks; ++block) kernel.Run(block);
  }

  // Making and destroying the graph may wait for the whole device.
  client::Device::Graph Capture(const Kernel& kernel,
                                int num_blocks = 1) const {
    const auto launch = [=, this] { Launch(kernel, num_blocks); };
    return on_gpu_ ? device_.Capture(launch) : launch;
  }

 private:
  client::Device& device_;
  GpuFunction on_gpu_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_KERNELS_LAUNCHER_H_
