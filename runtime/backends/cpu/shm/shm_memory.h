// Symmetric memory and device communicators for CPU ranks.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_

#include <memory>
#include <utility>

#include "runtime/backend/memory_registrar.h"
#include "runtime/backends/common/kernel_watch.h"

namespace coterie::cpu::shm {

// One rank's MemoryRegistrar, which maps the other ranks' memory into this
// process. In a clique that spans machines, only Register and Upload work.
class ShmMemory final : public MemoryRegistrar {
 public:
  ShmMemory(std::shared_ptr<const KernelWatch> watch, SharedTimeout timeout,
            bool is_on_one_machine)
      : watch_(std::move(watch)),
        timeout_(std::move(timeout)),
        is_on_one_machine_(is_on_one_machine) {}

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

 private:
  const std::shared_ptr<const KernelWatch> watch_;
  const SharedTimeout timeout_;
  const bool is_on_one_machine_;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_MEMORY_H_
