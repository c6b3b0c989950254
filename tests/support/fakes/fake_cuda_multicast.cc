// The driver's calls on multicast objects. They check the order and the
// arguments of calls, and record what is bound where for fake_cuda_switch.cc.
#include <unistd.h>

#include <algorithm>
#include <utility>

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

struct BindRequest {
  size_t offset;
  size_t size;
  std::shared_ptr<Object> memory;
  size_t memory_offset;
};

// Null if there is none.
const char* RuleAgainst(const BindRequest& binding, const Object& multicast) {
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
  if (!DeviceSet(multicast.header()->team)[GpuOf(memory.device)])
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
  const int gpu = GpuOf(device);
  uint32_t before = team;
  do {
    if (DeviceSet(before)[gpu])
      return Violation(__func__, "the device was added already");
    if (DeviceSet(before).count() == multicast->properties().team_size)
      return Violation(__func__, "the team is full");
  } while (!team.compare_exchange_weak(before, before | (1U << gpu)));
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                            CUmemGenericAllocationHandle memory_handle,
                            size_t memory_offset, size_t size,
                            unsigned long long flags) {
  const LockedMemory memory;
  const auto multicast = FindMulticast(memory, handle);
  if (multicast == nullptr) return Violation(__func__, kNotMulticast);
  const BindRequest binding = {offset, size, memory->Find(memory_handle),
                               memory_offset};
  if (binding.memory == nullptr || binding.memory->is_multicast())
    return Violation(__func__, "the second handle is no live allocation");
  if (flags != 0) return Violation(__func__, "flags must be zero");
  if (const char* rule = RuleAgainst(binding, *multicast))
    return Violation(__func__, rule);
  const CUdevice device = binding.memory->properties().device;
  const int gpu = GpuOf(device);
  if (multicast->FindBinding(gpu, offset, size) != nullptr)
    return Violation(__func__, "the device has memory bound there already");

  // A real switch's lack of room also shows only at this call.
  Object::Header& header = *multicast->header();
  Binding* entry = std::ranges::find_if(
      header.bindings[gpu],
      [](const Binding& candidate) { return !candidate.is_bound; });
  if (header.slot < 0 || entry == std::end(header.bindings[gpu]) ||
      IsToldToFail(__func__, device))
    return CUDA_ERROR_OUT_OF_MEMORY;
  if (IsToldToFail("multimem.ld_reduce", device))
    header.losing_loads |= 1U << gpu;
  if (IsToldToFail("multimem.st", device)) header.losing_stores |= 1U << gpu;
  if (IsToldToFail("multimem.stall", device)) header.must_stall = true;
  entry->offset = offset;
  entry->size = size;
  entry->memory_offset = memory_offset;
  entry->memory_id = binding.memory->header()->id;
  entry->process = getpid();
  entry->memory_descriptor = binding.memory->descriptor();
  entry->multicast_descriptor = multicast->descriptor();
  entry->is_bound = true;
  ++memory->num_bindings;
  return CUDA_SUCCESS;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device,
                           size_t offset, size_t size) {
  if (IsToldToFail(__func__, device)) return CUDA_ERROR_OUT_OF_MEMORY;
  const LockedMemory memory;
  const auto multicast = FindMulticast(memory, handle);
  if (multicast == nullptr) return Violation(__func__, kNotMulticast);
  if (!IsDevice(device)) return Violation(__func__, "there is no such device");
  Binding* found = multicast->FindBinding(GpuOf(device), offset, size);
  if (found == nullptr || found->offset != offset || found->size != size)
    return Violation(__func__, "the range is not the one that was bound");
  found->is_bound = false;
  --memory->num_bindings;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace coterie::fake
