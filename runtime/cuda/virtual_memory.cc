// Allocates, exports, imports and maps GPU memory with the cuMem* calls.
#include "runtime/cuda/virtual_memory.h"

#include <fcntl.h>

#include <cstdint>
#include <set>
#include <vector>

#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cuda {
namespace {

constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

CUmemAllocationProp PropertiesFor(const Device& owner) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE,
                         owner.properties().ordinal};
  if (owner.properties().can_export_memory) {
    properties.requestedHandleTypes = kDescriptor;
  }
  // NCCL needs this flag to send from the memory with GPUDirect RDMA.
  properties.allocFlags.gpuDirectRDMACapable = owner.properties().has_rdma;
  return properties;
}

// On multi-node NVLink, NCCL exports a window's memory as a fabric handle,
// which is possible only if the allocation asked for that. A device reports
// support even where the driver refuses such allocations, as it does to a user
// who has no IMEX channel. The memory then does without.
absl::StatusOr<PhysicalMemory> CreatePhysical(const Device& owner,
                                              size_t size) {
  const CUmemAllocationProp properties = PropertiesFor(owner);
  CUmemGenericAllocationHandle handle = 0;
  int has_fabric = 0;  // Stays 0 if the query fails.
  TheDriver().cuDeviceGetAttribute(
      &has_fabric, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED,
      owner.properties().handle);
  if (has_fabric != 0) {
    CUmemAllocationProp with_fabric = properties;
    with_fabric.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(
        properties.requestedHandleTypes | CU_MEM_HANDLE_TYPE_FABRIC);
    const CUresult result =
        TheDriver().cuMemCreate(&handle, size, &with_fabric, 0);
    if (result == CUDA_SUCCESS) return OwnPhysical(owner, handle);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      return DriverError(result, "cuMemCreate");
  }
  COTERIE_RETURN_IF_ERROR(
      COTERIE_CUDA(cuMemCreate, &handle, size, &properties, 0));
  return OwnPhysical(owner, handle);
}

}  // namespace

PhysicalMemory OwnPhysical(const Device& device,
                           CUmemGenericAllocationHandle handle) {
  return {new CUmemGenericAllocationHandle(handle),
          [&device](const CUmemGenericAllocationHandle* owned) {
            const DeviceScope scope(device);
            TheDriver().cuMemRelease(*owned);
            delete owned;
          }};
}

absl::StatusOr<UniqueFd> ExportPhysical(const PhysicalMemory& memory) {
  int descriptor = -1;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemExportToShareableHandle,
                                       &descriptor, *memory, kDescriptor, 0));
  // A child that the host program executes must not inherit the descriptor,
  // which would keep the memory alive.
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return UniqueFd(descriptor);
}

absl::StatusOr<PhysicalMemory> ImportPhysical(const Device& device,
                                              int descriptor) {
  CUmemGenericAllocationHandle handle = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(
      cuMemImportFromShareableHandle, &handle,
      reinterpret_cast<void*>(static_cast<intptr_t>(descriptor)), kDescriptor));
  return OwnPhysical(device, handle);
}

absl::StatusOr<size_t> VirtualMemory::RoundUpSize(const Device& owner,
                                                  size_t size) {
  const CUmemAllocationProp properties = PropertiesFor(owner);
  size_t granularity = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemGetAllocationGranularity,
                                       &granularity, &properties,
                                       CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
  return RoundUp(size, granularity);
}

absl::StatusOr<std::unique_ptr<VirtualMemory>> VirtualMemory::Allocate(
    const Device& owner, size_t size, Users users) {
  const DeviceScope scope(owner);
  COTERIE_ASSIGN_OR_RETURN(PhysicalMemory physical,
                           CreatePhysical(owner, size));
  return Map(std::move(physical), size, users);
}

absl::StatusOr<std::unique_ptr<VirtualMemory>> VirtualMemory::Import(
    int descriptor, size_t size, Users users) {
  const DeviceScope scope(*users.front());
  COTERIE_ASSIGN_OR_RETURN(PhysicalMemory physical,
                           ImportPhysical(*users.front(), descriptor));
  return Map(std::move(physical), size, users);
}

absl::StatusOr<std::unique_ptr<VirtualMemory>> VirtualMemory::Map(
    PhysicalMemory physical, size_t size, Users users, size_t alignment) {
  std::unique_ptr<VirtualMemory> memory(
      new VirtualMemory(*users.front(), std::move(physical), size));
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemAddressReserve, &memory->address_,
                                       size, alignment, 0, 0));
  COTERIE_RETURN_IF_ERROR(
      COTERIE_CUDA(cuMemMap, memory->address_, size, 0, *memory->physical_, 0));
  memory->is_mapped_ = true;

  std::vector<CUmemAccessDesc> access;
  for (const Device* user : std::set<Device*>(users.begin(), users.end()))
    access.push_back(AccessFor(*user));
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemSetAccess, memory->address_, size,
                                       access.data(), access.size()));
  return memory;
}

VirtualMemory::~VirtualMemory() {
  const DeviceScope scope(device_);
  if (is_mapped_) TheDriver().cuMemUnmap(address_, size_);
  if (address_ != 0) TheDriver().cuMemAddressFree(address_, size_);
}

absl::StatusOr<UniqueFd> VirtualMemory::Export() const {
  const DeviceScope scope(device_);
  return ExportPhysical(physical_);
}

}  // namespace coterie::cuda
