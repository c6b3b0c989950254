// Virtual memory management: handles, reservations and mappings.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "tests/support/fakes/fake_cuda_memory.h"
#include "tests/support/fakes/fake_machine.h"

namespace coterie::fake {
namespace {

constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr auto kFabric = CU_MEM_HANDLE_TYPE_FABRIC;
constexpr const char* kStaleHandle = "the handle is not live";
constexpr const char* kPartialRange = "the range must be whole mappings";

void* Reserve(CUdeviceptr address, size_t size) {
  return mmap(PointerTo(address), size, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
                  (address != 0 ? MAP_FIXED : 0),
              -1, 0);
}

bool IsReserved(const LockedMemory& memory, CUdeviceptr address, size_t size) {
  auto found = memory->reservations.upper_bound(address);
  if (found == memory->reservations.begin()) return false;
  --found;
  return Fits(address - found->first, size, found->second);
}

bool IsPartlyMapped(const LockedMemory& memory, CUdeviceptr address,
                    size_t size) {
  return memory->RegionAt(address) != nullptr ||
         memory->regions.lower_bound(address) !=
             memory->regions.lower_bound(address + size);
}

// The addresses of the mappings that make up exactly this range, or none.
std::vector<CUdeviceptr> MappingsOf(const LockedMemory& memory,
                                    CUdeviceptr address, size_t size) {
  std::vector<CUdeviceptr> bases;
  for (const CUdeviceptr end = address + size; address != end;) {
    const auto found = memory->regions.find(address);
    if (found == memory->regions.end() ||
        found->second.kind != Region::kVirtual)
      return {};
    bases.push_back(address);
    address += found->second.size;
  }
  return bases;
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(
    size_t* granularity, const CUmemAllocationProp* /*properties*/,
    CUmemAllocationGranularity_flags /*option*/) {
  *granularity = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties,
                     unsigned long long /*flags*/) {
  const CUdevice device = properties->location.id;
  if (IsToldToFail(__func__, device)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (size == 0 || !AreGranular(size))
    return Violation(__func__, "the size is off the granularity");
  const bool wants_fabric = (properties->requestedHandleTypes & kFabric) != 0;
  if (wants_fabric && !HasFabricHandles()) return CUDA_ERROR_NOT_SUPPORTED;
  if (wants_fabric && std::getenv("FAKE_CUDA_NO_IMEX") != nullptr)
    return CUDA_ERROR_NOT_PERMITTED;
  std::shared_ptr<Object> object = Object::Create(
      {.size = size,
       .is_shareable = (properties->requestedHandleTypes & kDescriptor) != 0,
       .has_fabric_handle = wants_fabric,
       .device = device,
       .gpu = GpuOf(device)});
  if (object == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  num_allocated_bytes += size;
  *handle = LockedMemory()->AddHandle(std::move(object));
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const LockedMemory memory;
  const auto found = memory->handles.find(handle);
  if (found == memory->handles.end()) return Violation(__func__, kStaleHandle);
  if (--found->second.num_references == 0) memory->handles.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle,
                                     void* address) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  const LockedMemory memory;
  const auto* found = memory->RegionAt(AddressOf(address));
  if (found == nullptr || found->second.kind != Region::kVirtual)
    return CUDA_ERROR_INVALID_VALUE;
  *handle = found->second.handle;
  // The mapping may have outlived the last reference.
  Handle& retained = memory->handles[*handle];
  retained.object = found->second.object;
  ++retained.num_references;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(
    CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::shared_ptr<Object> object = LockedMemory()->Find(handle);
  if (object == nullptr) return Violation(__func__, kStaleHandle);
  if (object->is_multicast()) return CUDA_ERROR_INVALID_VALUE;
  *properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = static_cast<CUmemAllocationHandleType>(
          (object->properties().is_shareable ? kDescriptor : 0) |
          (object->properties().has_fabric_handle ? kFabric : 0)),
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, object->properties().device}};
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* descriptor,
                                      CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::shared_ptr<Object> object = LockedMemory()->Find(handle);
  if (object == nullptr) return Violation(__func__, kStaleHandle);
  if (type == kFabric && object->properties().has_fabric_handle) {
    // Nothing imports such a handle here, so it has no contents.
    *static_cast<CUmemFabricHandle*>(descriptor) = {};
    return CUDA_SUCCESS;
  }
  if (type != kDescriptor || !object->properties().is_shareable)
    return CUDA_ERROR_INVALID_VALUE;
  const int copy = dup(object->descriptor());
  *static_cast<int*>(descriptor) = copy;
  return copy >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle,
                                        void* descriptor,
                                        CUmemAllocationHandleType type) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (type != kDescriptor) return CUDA_ERROR_NOT_SUPPORTED;
  std::shared_ptr<Object> object = Object::Open(
      fcntl(static_cast<int>(AddressOf(descriptor)), F_DUPFD_CLOEXEC, 0));
  if (object == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *handle = LockedMemory()->AddHandle(std::move(object));
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size,
                             size_t alignment, CUdeviceptr /*hint*/,
                             unsigned long long /*flags*/) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (size == 0 || !AreGranular(size) || (alignment & (alignment - 1)) != 0)
    return Violation(__func__, "the size or alignment is off");
  alignment = std::max(alignment, kGranularity);
  void* padded = Reserve(0, size + alignment);
  if (padded == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t lead = -AddressOf(padded) % alignment;
  *address = AddressOf(padded) + lead;
  if (lead > 0) munmap(padded, lead);
  munmap(PointerTo(*address + size), alignment - lead);
  LockedMemory()->reservations[*address] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  const LockedMemory memory;
  const auto found = memory->reservations.find(address);
  if (found == memory->reservations.end() || found->second != size)
    return Violation(__func__, "the range is not the one that was reserved");
  if (IsPartlyMapped(memory, address, size))
    return Violation(__func__, "the range is still mapped");
  memory->reservations.erase(found);
  munmap(PointerTo(address), size);
  return CUDA_SUCCESS;
}

// A mapping covers a whole allocation, and is unusable until cuMemSetAccess.
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  const LockedMemory memory;
  const std::shared_ptr<Object> object = memory->Find(handle);
  if (object == nullptr) return Violation(__func__, kStaleHandle);
  if (offset != 0 || flags != 0 || !AreGranular(address, size))
    return Violation(__func__, "an argument is not zero or not aligned");
  if (!IsReserved(memory, address, size) ||
      IsPartlyMapped(memory, address, size))
    return Violation(__func__, "the range is not a free reservation");
  if (!object->is_complete())
    return Violation(__func__, "it would block until all devices are added");
  // No violation, since nothing tells an importer the size.
  if (size != object->properties().size) return CUDA_ERROR_INVALID_VALUE;
  if (object->Map(address, PROT_NONE) == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  memory->regions[address] = {.kind = Region::kVirtual,
                              .size = size,
                              .object = object,
                              .handle = handle};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  coterie::fake::AwaitTurnToFree();
  const LockedMemory memory;
  const std::vector<CUdeviceptr> bases = MappingsOf(memory, address, size);
  if (bases.empty()) return Violation(__func__, kPartialRange);
  for (const CUdeviceptr base : bases) memory->regions.erase(base);
  Reserve(address, size);
  return CUDA_SUCCESS;
}

// Devices that `access` does not name keep what they have.
CUresult cuMemSetAccess(CUdeviceptr address, size_t size,
                        const CUmemAccessDesc* access, size_t count) {
  const LockedMemory memory;
  const std::vector<CUdeviceptr> bases = MappingsOf(memory, address, size);
  if (bases.empty()) return Violation(__func__, kPartialRange);
  if (count == 0) return Violation(__func__, "no device is named");
  const std::span changes(access, count);
  for (const auto& [location, flags] : changes) {
    if (IsToldToFail(__func__, location.id)) return CUDA_ERROR_OUT_OF_MEMORY;
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE || !IsDevice(location.id))
      return Violation(__func__, "a location is not a device");
    for (const CUdeviceptr base : bases) {
      const Object& object = *memory->regions.at(base).object;
      if (!object.is_multicast() &&
          !CanAccess(GpuOf(location.id), object.properties().gpu))
        return CUDA_ERROR_INVALID_DEVICE;
    }
  }
  for (const CUdeviceptr base : bases) {
    Region& region = memory->regions.at(base);
    for (const auto& [location, flags] : changes)
      region.users[location.id] = flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    // Only multimem instructions may use a multicast address.
    const bool is_usable = region.users.any() && !region.object->is_multicast();
    mprotect(PointerTo(base), region.size,
             is_usable ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace coterie::fake
