// Symmetric memory and device communicators for one GPU rank.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_MEMORY_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_MEMORY_H_

#include <memory>

#include "runtime/backend/backend.h"
#include "runtime/backend/memory_registrar.h"
#include "runtime/backends/common/kernel_watch.h"
#include "runtime/backends/gpu/common/gpu_reclaimer.h"
#include "runtime/backends/gpu/common/multicast/multicast.h"
#include "runtime/backends/gpu/common/transport.h"

namespace coterie::gpu {

// If the transport has NCCL's device API, this makes NCCL's windows and device
// communicators. Otherwise it makes Coterie's own.
class GpuMemory final : public MemoryRegistrar {
 public:
  // `nccl` may be null. `nccl`, `watch` and `reclaimer` must outlive this
  // object.
  GpuMemory(const CliqueSetup& setup, cuda::Device& device, DeviceApi* nccl,
            const KernelWatch& watch, GpuReclaimer& reclaimer)
      : device_(device),
        nccl_(nccl),
        watch_(watch),
        reclaimer_(reclaimer),
        topology_(setup.topology),
        token_(setup.faults->token()),
        timeout_(setup.timeout()),
        multicast_(setup, device) {}

  absl::StatusOr<SymmetricMemory> Map(BootstrapGroup& bootstrap,
                                      const absl::StatusOr<MemoryRange>& range,
                                      bool wants_multicast) override;
  absl::StatusOr<SymmetricMemory> Register(BootstrapGroup& bootstrap,
                                           const MemoryRange& range) override;
  absl::StatusOr<DeviceCommunicator> CreateDeviceCommunicator(
      BootstrapGroup& bootstrap,
      const DeviceRequirements& requirements) override;
  absl::StatusOr<SymmetricMemory> CreateSignals(BootstrapGroup& bootstrap,
                                                int count) override;
  absl::Status CheckDeviceCommunicatorSupport() const override;
  absl::Status Upload(std::byte* to, absl::string_view bytes,
                      const LaunchTarget& target) override;
  uint64_t AllocationIdOf(const MemoryRange& range) const override;

 private:
  absl::Status AgreeOnNcclObjects(BootstrapGroup& bootstrap);

  cuda::Device& device_;
  DeviceApi* const nccl_;
  const KernelWatch& watch_;
  GpuReclaimer& reclaimer_;
  const std::shared_ptr<const Topology> topology_;
  const std::shared_ptr<const CancellationToken> token_;
  const SharedTimeout timeout_;
  const MulticastProvider multicast_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_MEMORY_H_
