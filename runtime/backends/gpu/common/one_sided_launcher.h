// Launches puts, signals and waits for signals. They need only memory that the
// ranks have mapped, so they are the same on every GPU backend.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_ONE_SIDED_LAUNCHER_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_ONE_SIDED_LAUNCHER_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/gpu/common/kernels/one_sided.h"
#include "runtime/backends/gpu/common/stream_hold.h"
#include "runtime/collective/one_sided.h"
#include "runtime/cuda/launch.h"

namespace coterie::gpu {

// One thread at a time may use it, with the device current.
class OneSidedLauncher {
 public:
  using Kernel = cuda::Kernel<OneSidedParams>;

  static absl::StatusOr<Kernel> LoadKernel(cuda::Device& device);

  // `hold` and `status` must outlive the launcher and its kernels.
  OneSidedLauncher(Kernel kernel, const CliqueSetup& setup,
                   const StreamHold& hold, Coterie_KernelStatus* status);

  absl::Status Enqueue(absl::Span<const OneSided> calls, Duration timeout,
                       CUstream stream);

 private:
  absl::Status Add(const OneSidedStep& step, CUstream stream);
  // Launches the steps that have been added, if there are any.
  absl::Status Flush(CUstream stream, uint32_t num_blocks = 1);

  const Kernel kernel_;
  const uint32_t max_blocks_;
  OneSidedParams params_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_ONE_SIDED_LAUNCHER_H_
