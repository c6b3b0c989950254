// Implements ShmMemory on top of mapping.h.
#include "runtime/backends/cpu/shm/shm_memory.h"

#include <cstring>

#include "runtime/backends/cpu/shm/mapping.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/one_sided.h"

namespace coterie::cpu::shm {

absl::StatusOr<SymmetricMemory> ShmMemory::Map(
    BootstrapGroup& bootstrap, const absl::StatusOr<MemoryRange>& range,
    bool /*wants_multicast*/) {
  COTERIE_RETURN_IF_ERROR(
      bootstrap.CheckOnOneMachine("mapping the ranks' memory"));
  return MapRanges(bootstrap, range);
}

absl::StatusOr<SymmetricMemory> ShmMemory::Register(BootstrapGroup& bootstrap,
                                                    const MemoryRange& range) {
  return MapRanges(bootstrap, range);
}

absl::StatusOr<DeviceCommunicator> ShmMemory::CreateDeviceCommunicator(
    BootstrapGroup& bootstrap, const DeviceRequirements& requirements) {
  const size_t size = watch_->BarrierBytes(requirements);
  const auto barriers = Allocate(size);
  COTERIE_ASSIGN_OR_RETURN(SymmetricMemory mapped,
                           MapRanges(bootstrap, RangeOf(barriers, size)));
  return watch_->Pack(requirements, std::move(mapped));
}

absl::StatusOr<SymmetricMemory> ShmMemory::CreateSignals(
    BootstrapGroup& bootstrap, int count) {
  const size_t size = Signals::BytesFor(count, bootstrap.num_ranks());
  const auto counts = Allocate(size);
  COTERIE_ASSIGN_OR_RETURN(SymmetricMemory mapped,
                           MapRanges(bootstrap, RangeOf(counts, size)));
  watch_->PackSignals(count, mapped);
  return mapped;
}

absl::Status ShmMemory::CheckDeviceCommunicatorSupport() const {
  if (is_on_one_machine_) return absl::OkStatus();
  return absl::UnimplementedError(
      "on the backend host, a device communicator needs a clique whose ranks "
      "are all on one machine");
}

absl::Status ShmMemory::Upload(std::byte* to, absl::string_view bytes,
                               const LaunchTarget& target) {
  if (target.stream != nullptr) {
    COTERIE_RETURN_IF_ERROR(target.stream->Synchronize(timeout_.get()));
  }
  std::memcpy(to, bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace coterie::cpu::shm
