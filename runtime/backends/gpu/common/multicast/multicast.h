// Gives symmetric memory a multicast (NVLS) address, where the GPUs allow it.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_MULTICAST_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_MULTICAST_H_

#include <string>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/gpu/common/multicast/proof.h"
#include "runtime/base/logger.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/symmetric_memory.h"
#include "runtime/cuda/device.h"

namespace coterie::gpu {

// Decides, together with the other ranks, whether a range gets multicast, and
// sets it up. It serves one rank, and one thread at a time.
class MulticastProvider {
 public:
  MulticastProvider(const CliqueSetup& setup, cuda::Device& device);

  // Binds the ranks' ranges to a multicast object, tests the object with a real
  // transfer, and sets `memory.multicast`. If any rank cannot, all ranks set
  // `memory.why_no_multicast` instead. Multicast changes the bits of a sum, so
  // a missed deadline is an error and never such a fallback.
  //
  // Every rank must call, with ranges of one size and with the device current.
  // Each member of `bootstrap` must be a single rank.
  absl::Status TryToBind(BootstrapGroup& bootstrap,
                         SymmetricMemory& memory) const;

 private:
  absl::StatusOr<std::string> FindWhyOff(BootstrapGroup& bootstrap) const;
  absl::Status Bind(BootstrapGroup& bootstrap, SymmetricMemory& memory) const;

  cuda::Device& device_;
  const Logger logger_;
  // Empty unless the options or the topology rule multicast out.
  const std::string why_off_;
  const absl::StatusOr<MulticastProofKernel> proof_kernel_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_MULTICAST_H_
