// GPU memory that processes can share, through CUDA's virtual memory management
// (VMM) API.
#ifndef COTERIE_RUNTIME_CUDA_VIRTUAL_MEMORY_H_
#define COTERIE_RUNTIME_CUDA_VIRTUAL_MEMORY_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/base/posix.h"
#include "runtime/cuda/device.h"

namespace coterie::cuda {

// A shared handle to physical memory or to a multicast object. The last copy
// calls cuMemRelease.
using PhysicalMemory = std::shared_ptr<const CUmemGenericAllocationHandle>;

// Takes ownership of `handle`.
PhysicalMemory OwnPhysical(const Device& device,
                           CUmemGenericAllocationHandle handle);
// These two convert a handle to and from a file descriptor, which can be passed
// to another process. A device must be current.
absl::StatusOr<UniqueFd> ExportPhysical(const PhysicalMemory& memory);
absl::StatusOr<PhysicalMemory> ImportPhysical(const Device& device,
                                              int descriptor);

inline CUmemAccessDesc AccessFor(const Device& user) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, user.properties().ordinal},
          CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

// Owns a mapping of GPU memory. Unlike memory from cuMemAlloc, it is freed
// without waiting for the device. The memory lasts while any process maps it,
// even if the process that allocated it is killed.
class VirtualMemory {
 public:
  // The devices that may read and write a mapping. There is at least one.
  using Users = absl::Span<Device* const>;

  // Rounds `size` up to the allocation granularity of `owner`.
  static absl::StatusOr<size_t> RoundUpSize(const Device& owner, size_t size);

  // Allocates and maps memory on `owner`. `size` comes from RoundUpSize.
  static absl::StatusOr<std::unique_ptr<VirtualMemory>> Allocate(
      const Device& owner, size_t size, Users users);
  // Maps a descriptor from Export, which may have run in another process. The
  // caller keeps the descriptor.
  static absl::StatusOr<std::unique_ptr<VirtualMemory>> Import(int descriptor,
                                                               size_t size,
                                                               Users users);
  // Maps `physical` at a new address. A device must be current.
  static absl::StatusOr<std::unique_ptr<VirtualMemory>> Map(
      PhysicalMemory physical, size_t size, Users users, size_t alignment = 0);
  ~VirtualMemory();
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;

  std::byte* data() const { return reinterpret_cast<std::byte*>(address_); }
  const PhysicalMemory& physical() const { return physical_; }

  absl::StatusOr<UniqueFd> Export() const;

 private:
  VirtualMemory(const Device& device, PhysicalMemory physical, size_t size)
      : device_(device), physical_(std::move(physical)), size_(size) {}

  const Device& device_;
  PhysicalMemory physical_;
  size_t size_;
  CUdeviceptr address_ = 0;
  bool is_mapped_ = false;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_VIRTUAL_MEMORY_H_
