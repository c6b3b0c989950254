// Allocates shareable GPU memory, and maps other ranks' ranges.
#include "runtime/backends/gpu/common/mapping.h"

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "runtime/backends/common/range_exchange.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie::gpu {
namespace {

absl::Status UnshareableError(absl::string_view reason) {
  return absl::InvalidArgumentError(
      absl::StrCat("range cannot be shared, since ", reason,
                   "; take it from Allocation_Create or cudaMalloc"));
}

// If this exports a new descriptor, `exported` owns it.
absl::StatusOr<RangeOffer> Offer(const cuda::Device& device,
                                 const MemoryRange& range, bool crosses_gpus,
                                 bool crosses_processes, UniqueFd& exported) {
  RangeOffer offer = {range.data, range.size};
  if (range.size == 0) return offer;
  COTERIE_ASSIGN_OR_RETURN(const Backing backing, FindBacking(device, range));
  messages::GpuRangeLocation location;
  location.set_device_ordinal(device.properties().ordinal);
  location.set_allocation_size(backing.size);
  location.set_offset(backing.offset);

  if ((crosses_gpus || crosses_processes) && !backing.holds_range) {
    return UnshareableError("it runs past the end of its allocation");
  }
  if (backing.physical == nullptr && (crosses_gpus || crosses_processes)) {
    // Within a process the handle is never opened. It only proves that the
    // memory came from cudaMalloc.
    CUipcMemHandle handle = {};
    if (!COTERIE_CUDA(cuIpcGetMemHandle, &handle, cuda::AddressOf(backing.base))
             .ok()) {
      return UnshareableError("its allocator does not export memory");
    }
    location.set_ipc_handle(handle.reserved, sizeof handle.reserved);
  } else if (crosses_processes && range.descriptor.has_value()) {
    offer.descriptor = range.descriptor;
  } else if (crosses_processes) {
    if (!backing.is_exportable) {
      return UnshareableError(
          "it was not created for export as a file descriptor");
    }
    COTERIE_ASSIGN_OR_RETURN(exported, cuda::ExportPhysical(backing.physical));
    offer.descriptor = exported.get();
  }
  offer.location = location.SerializeAsString();
  return offer;
}

// Lets `device` access memory that another GPU of this process owns. The access
// is never revoked, because other registrations may depend on it.
absl::Status GainAccess(const cuda::Device& device,
                        const messages::GpuRangeLocation& location,
                        std::byte* data) {
  if (location.device_ordinal() == device.properties().ordinal)
    return absl::OkStatus();
  if (!location.has_ipc_handle()) {
    const CUmemAccessDesc access = cuda::AccessFor(device);
    return COTERIE_CUDA(cuMemSetAccess,
                        cuda::AddressOf(data - location.offset()),
                        location.allocation_size(), &access, 1);
  }
  COTERIE_ASSIGN_OR_RETURN(const cuda::Device* owner,
                           cuda::Device::Get(location.device_ordinal()));
  const CUresult result =
      cuda::TheDriver().cuCtxEnablePeerAccess(owner->context(), 0);
  if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) return absl::OkStatus();
  return cuda::ToStatus(result, "cuCtxEnablePeerAccess");
}

absl::StatusOr<std::byte*> Reach(cuda::Device& device, const Member& owner,
                                 const RangeOffer& offer,
                                 Resources& resources) {
  COTERIE_ASSIGN_OR_RETURN(
      const auto location,
      ParseMessage<messages::GpuRangeLocation>(offer.location));
  if (owner.is_in_this_process) {
    COTERIE_RETURN_IF_ERROR(GainAccess(device, location, offer.data));
    return offer.data;
  }
  if (!location.has_ipc_handle()) {
    COTERIE_ASSIGN_OR_RETURN(
        const std::shared_ptr<cuda::VirtualMemory> mapping,
        cuda::VirtualMemory::Import(offer.descriptor.value_or(-1),
                                    location.allocation_size(), {&device}));
    resources.emplace_back(mapping);
    return mapping->data() + location.offset();
  }
  CUipcMemHandle handle = {};
  location.ipc_handle().copy(handle.reserved, sizeof handle.reserved);
  CUdeviceptr opened = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuIpcOpenMemHandle, &opened, handle,
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  auto* base = reinterpret_cast<std::byte*>(opened);
  resources.emplace_back(
      std::shared_ptr<std::byte>(base, [&device](std::byte* mapped) {
        const cuda::DeviceScope scope(device);
        cuda::TheDriver().cuIpcCloseMemHandle(cuda::AddressOf(mapped));
      }));
  return base + location.offset();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(cuda::Device& device,
                                                           size_t size) {
  COTERIE_ASSIGN_OR_RETURN(size,
                           cuda::VirtualMemory::RoundUpSize(device, size));
  COTERIE_ASSIGN_OR_RETURN(
      const std::shared_ptr<cuda::VirtualMemory> memory,
      cuda::VirtualMemory::Allocate(device, size, {&device}));
  return TrackAllocation({memory->data(), size, -1, memory});
}

absl::StatusOr<Backing> FindBacking(const cuda::Device& device,
                                    const MemoryRange& range) {
  const CUdeviceptr address = cuda::AddressOf(range.data);
  CUdeviceptr base = 0;
  Backing backing = {};
  int ordinal = -1;
  if (cuda::TheDriver().cuMemGetAddressRange(&base, &backing.size, address) !=
          CUDA_SUCCESS ||
      cuda::TheDriver().cuPointerGetAttribute(
          &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) !=
          CUDA_SUCCESS ||
      ordinal != device.properties().ordinal) {
    return absl::InvalidArgumentError(absl::StrCat(
        "range is not memory of this rank's device, GPU ",
        device.properties().ordinal, "; take it from Allocation_Create"));
  }
  backing.base = reinterpret_cast<std::byte*>(base);
  backing.offset = address - base;
  backing.holds_range =
      Holds(backing.base, backing.size, range.data, range.size);

  const auto overrun = [] {
    return absl::InvalidArgumentError(
        "range runs past the end of its allocation");
  };
  CUmemGenericAllocationHandle handle = 0;
  if (cuda::TheDriver().cuMemRetainAllocationHandle(&handle, backing.base) !=
      CUDA_SUCCESS) {
    if (backing.holds_range) return backing;
    return overrun();
  }
  backing.physical = cuda::OwnPhysical(device, handle);
  // The range may continue into further mappings, as long as there is no gap.
  for (size_t size = backing.size; base + size < address + range.size;) {
    if (cuda::TheDriver().cuMemGetAddressRange(&base, &size, base + size) !=
        CUDA_SUCCESS)
      return overrun();
  }
  CUmemAllocationProp properties = {};
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemGetAllocationPropertiesFromHandle,
                                       &properties, handle));
  backing.is_exportable = (properties.requestedHandleTypes &
                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0;
  return backing;
}

absl::StatusOr<SymmetricMemory> MapRanges(
    BootstrapGroup& bootstrap, cuda::Device& device, bool crosses_gpus,
    const absl::StatusOr<MemoryRange>& range) {
  UniqueFd exported;
  return ExchangeRanges(
      bootstrap,
      range.ok() ? Offer(device, *range, crosses_gpus,
                         bootstrap.CrossesProcesses(), exported)
                 : range.status(),
      [&](const Member& owner, const RangeOffer& offer, Resources& resources) {
        return Reach(device, owner, offer, resources);
      });
}

}  // namespace coterie::gpu
