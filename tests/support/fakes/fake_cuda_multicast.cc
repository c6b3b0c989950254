// Multicast objects. They move no data: they check the order and the arguments
// of calls, and remember what is bound where.
#include <algorithm>
#include <utility>

#include "tests/support/fake_queries.h"
#include "tests/support/fakes/fake_cuda_memory.h"

namespace coterie::fake {
namespace {

// Far above the minimum, as on real switches.
constexpr size_t kRecommendedGranularity = 256 * kGranularity;
constexpr const char* kNotMulticast = "the handle is no live multicast object";

std::shared_ptr<Object> FindMulticast(const LockedMemory& memory,
                                      CUmemGenericAllocationHandle handle) {
  std::shared_ptr<Object> object = memory->Find(handle);
  return object != nullptr && object->is_multicast() ? object : nullptr;
}

// The first of the device's bindings that overlaps the range.
std::vector<Binding>::iterator FindBinding(const LockedMemory& memory,
                                           const Object& multicast,
                                           CUdevice device, size_t offset,
                                           size_t size) {
  return std::ranges::find_if(memory->bindings, [&](const Binding& binding) {
    return binding.multicast_id == multicast.header()->id &&
           binding.memory->properties().device == device &&
           binding.offset < offset + size &&
           offset < binding.offset + binding.size;
  });
}

// Null if there is none.
const char* RuleAgainst(const Binding& binding, const Object& multicast) {
  const Object::Properties& memory = binding.memory->properties();
  if (!multicast.is_complete())
    return "it would block until all devices are added";
  if (binding.size == 0 ||
      !AreGranular(binding.size, binding.offset, binding.memory_offset))
    return "a size or offset is off the granularity";
  if (!Fits(binding.memory_offset, binding.size, memory.size))
    return "the range ends past the allocation";
  if (!Fits(binding.offset, binding.size, multicast.properties().size))
    return "the range ends past the multicast object";
  if (!DeviceSet(multicast.header()->team)[memory.device])
    return "the memory's device was not added";
  if (multicast.properties().is_shareable && !memory.is_shareable)
    return "a shareable object takes only shareable memory";
  return nullptr;
}

}  // namespace

extern "C" {

CUresult cuMulticastGetGranularity(size_t* granularity,
                                   const CUmulticastObjectProp* /*properties*/,
                                   CUmulticastGranularity_flags option) {
  if (NumMulticastSlots() < 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  *granularity = option == CU_MULTICAST_GRANULARITY_MINIMUM
                     ? kGranularity
                     : kRecommendedGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle,
                           const CUmulticastObjectProp* properties) {
  if (NumMulticastSlots() < 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (properties->flags != 0) return Violation(__func__, "flags must be zero");
  if (properties->numDevices < 2)
    return Violation(__func__, "a team needs two devices");
  if (properties->size == 0 || !AreGranular(properties->size))
    return Violation(__func__, "the size is off the granularity");
  const LockedMemory memory;
  if (memory->CountMulticastObjects() >= NumMulticastSlots())
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::shared_ptr<Object> object = Object::Create(
      {.size = properties->size,
       .is_shareable = (properties->handleTypes &
                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0,
       .team_size = properties->numDevices});
  if (object == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  memory->created_multicasts.push_back(object->header());
  *handle = memory->AddHandle(std::move(object));
  return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle,
                              CUdevice device) {
  if (IsToldToFail(__func__, device)) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto multicast = FindMulticast(LockedMemory(), handle);
  if (multicast == nullptr) return Violation(__func__, kNotMulticast);
  if (!IsDevice(device)) return Violation(__func__, "there is no such device");
  // Other processes add theirs meanwhile.
  std::atomic<uint32_t>& team = multicast->header()->team;
  uint32_t before = team;
  do {
    if (DeviceSet(before)[device])
      return Violation(__func__, "the device was added already");
    if (DeviceSet(before).count() == multicast->properties().team_size)
      return Violation(__func__, "the team is full");
  } while (!team.compare_exchange_weak(before, before | (1U << device)));
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                            CUmemGenericAllocationHandle memory_handle,
                            size_t memory_offset, size_t size,
                            unsigned long long flags) {
  const LockedMemory memory;
  const auto multicast = FindMulticast(memory, handle);
  if (multicast == nullptr) return Violation(__func__, kNotMulticast);
  const Binding binding = {multicast->header()->id, offset, size,
                           memory->Find(memory_handle), memory_offset};
  if (binding.memory == nullptr || binding.memory->is_multicast())
    return Violation(__func__, "the second handle is no live allocation");
  if (flags != 0) return Violation(__func__, "flags must be zero");
  if (const char* rule = RuleAgainst(binding, *multicast))
    return Violation(__func__, rule);
  const CUdevice device = binding.memory->properties().device;
  if (FindBinding(memory, *multicast, device, offset, size) !=
      memory->bindings.end())
    return Violation(__func__, "the device has memory bound there already");
  if (IsToldToFail(__func__, device)) return CUDA_ERROR_OUT_OF_MEMORY;
  memory->bindings.push_back(binding);
  return CUDA_SUCCESS;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device,
                           size_t offset, size_t size) {
  if (IsToldToFail(__func__, device)) return CUDA_ERROR_OUT_OF_MEMORY;
  const LockedMemory memory;
  const auto multicast = FindMulticast(memory, handle);
  if (multicast == nullptr) return Violation(__func__, kNotMulticast);
  const auto found = FindBinding(memory, *multicast, device, offset, size);
  if (found == memory->bindings.end() || found->offset != offset ||
      found->size != size)
    return Violation(__func__, "the range is not the one that was bound");
  memory->bindings.erase(found);
  return CUDA_SUCCESS;
}

bool FakeCudaReadMulticast(int device, const void* address, uint32_t* word) {
  const LockedMemory memory;
  const auto* region = memory->RegionAt(AddressOf(address));
  if (region == nullptr) return false;
  const size_t offset = AddressOf(address) - region->first;
  const auto found =
      FindBinding(memory, *region->second.object, device, offset, 1);
  return found != memory->bindings.end() &&
         found->memory->Read(found->memory_offset + offset - found->offset,
                             word);
}

}  // extern "C"
}  // namespace coterie::fake
