// Symmetric memory and device communicators for the CPU ranks of one machine.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_

#include <memory>
#include <utility>

#include "runtime/backend/memory_registrar.h"
#include "runtime/backends/common/kernel_watch.h"

namespace coterie::cpu::shm {

// One rank's MemoryRegistrar, which maps the other ranks' memory into this
// process.
class ShmMemory final : public MemoryRegistrar {
 public:
  ShmMemory(std::shared_ptr<const KernelWatch> watch, SharedTimeout timeout)
      : watch_(std::move(watch)), timeout_(std::move(timeout)) {}

  absl::StatusOr<SymmetricMemory> Map(BootstrapGroup& bootstrap,
                                      const absl::StatusOr<MemoryRange>& range,
                                      bool wants_multicast) override;
  absl::StatusOr<SymmetricMemory> Register(BootstrapGroup& bootstrap,
                                           const MemoryRange& range) override {
    return Map(bootstrap, range, /*wants_multicast=*/true);
  }
  absl::StatusOr<DeviceCommunicator> CreateDeviceCommunicator(
      BootstrapGroup& bootstrap,
      const DeviceRequirements& requirements) override;
  absl::StatusOr<SymmetricMemory> CreateSignals(BootstrapGroup& bootstrap,
                                                int count) override;
  absl::Status Upload(std::byte* to, absl::string_view bytes,
                      const LaunchTarget& target) override;

 private:
  const std::shared_ptr<const KernelWatch> watch_;
  const SharedTimeout timeout_;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_
