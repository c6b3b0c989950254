// The part of a communicator that lets ranks reach each other's memory.
#ifndef COTERIE_RUNTIME_BACKEND_MEMORY_REGISTRAR_H_
#define COTERIE_RUNTIME_BACKEND_MEMORY_REGISTRAR_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/backend/stream.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/symmetric_memory.h"

namespace coterie {

// Creates one rank's symmetric memory, and the device communicators that users
// pass to their own kernels. The rank's Communicator owns it.
class MemoryRegistrar {
 public:
  virtual ~MemoryRegistrar() = default;

  // Every rank must call the next four methods, which succeed or fail on all
  // ranks together. Each rank passes its own `bootstrap`, in which it is a
  // separate member. Only one thread at a time may call them.

  // Maps every rank's range into this rank's address space. All ranks must be
  // on one machine. The sizes may differ or be zero, unless `wants_multicast`
  // is set. A rank that has failed beforehand passes its error as `range`, so
  // that the other ranks fail too.
  virtual absl::StatusOr<SymmetricMemory> Map(
      BootstrapGroup& bootstrap, const absl::StatusOr<MemoryRange>& range,
      bool wants_multicast) = 0;

  // Registers a window for the communicator's collectives, like
  // ncclCommWindowRegister. All ranks' ranges have the same size.
  virtual absl::StatusOr<SymmetricMemory> Register(
      BootstrapGroup& bootstrap, const MemoryRange& range) = 0;

  // The counterpart of ncclDevCommCreate.
  virtual absl::StatusOr<DeviceCommunicator> CreateDeviceCommunicator(
      BootstrapGroup& bootstrap, const DeviceRequirements& requirements) = 0;

  // Makes the zeroed memory of Signals::counts. All ranks must be on one
  // machine.
  virtual absl::StatusOr<SymmetricMemory> CreateSignals(
      BootstrapGroup& bootstrap, int count) = 0;

  // The remaining methods are thread-safe, and involve no other rank.

  virtual absl::Status CheckDeviceCommunicatorSupport() const {
    return absl::OkStatus();
  }

  // Copies `bytes` to the device after the target's earlier work, and waits for
  // the copy to end.
  virtual absl::Status Upload(std::byte* to, absl::string_view bytes,
                              const LaunchTarget& target) = 0;

  // Returns a number that changes if the memory behind `range` is freed and
  // other memory takes its address. A backend whose mappings stay valid when
  // that happens may return a constant.
  virtual uint64_t AllocationIdOf(const MemoryRange& /*range*/) const {
    return 0;
  }
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_MEMORY_REGISTRAR_H_
