// cuMemAlloc's memory, the ways to share it, and questions about pointers.
#include "tests/support/fakes/fake_cuda_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "tests/support/fakes/fake_machine.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

namespace coterie::fake {
namespace {

// Around each block, so that it is aligned no better than CUDA promises, and
// AddressSanitizer sees an overrun.
constexpr size_t kMargin = 256;

struct IpcHandle {
  pid_t process;
  int descriptor;
  uint64_t id;
};

CUresult MapBlock(Region::Kind kind, std::shared_ptr<Object> object,
                  const LockedMemory& memory, CUdeviceptr* address) {
  const CUdeviceptr start =
      object != nullptr ? object->Map(0, PROT_READ | PROT_WRITE) : 0;
  if (start == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t size = object->properties().size - (2 * kMargin);
  *address = start + kMargin;
  ASAN_POISON_MEMORY_REGION(PointerTo(start), kMargin);
  ASAN_POISON_MEMORY_REGION(PointerTo(*address + size), kMargin);
  memory->regions[*address] = {.kind = kind,
                               .size = size,
                               .object = std::move(object),
                               .users = DeviceSet().set(CurrentDevice()),
                               .num_opens = 1};
  return CUDA_SUCCESS;
}

CUresult Allocate(Region::Kind kind, size_t size, CUdeviceptr* address) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  std::shared_ptr<Object> object =
      Object::Create({.size = size + (2 * kMargin),
                      .device = CurrentDevice(),
                      .gpu = GpuOf(CurrentDevice())});
  return MapBlock(kind, std::move(object), LockedMemory(), address);
}

CUresult Free(const char* function, Region::Kind kind, CUdeviceptr address) {
  const LockedMemory memory;
  const auto found = memory->regions.find(address);
  if (found == memory->regions.end() || found->second.kind != kind)
    return Violation(function, "no block of that kind starts at the address");
  if (--found->second.num_opens > 0) return CUDA_SUCCESS;
  const size_t size = found->second.object->properties().size;
  ASAN_UNPOISON_MEMORY_REGION(PointerTo(address - kMargin), size);
  munmap(PointerTo(address - kMargin), size);
  memory->regions.erase(found);
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  num_allocated_bytes += size;
  return Allocate(Region::kDevice, size, address);
}

int64_t FakeCudaCountAllocatedBytes() { return num_allocated_bytes; }

CUresult cuMemFree(CUdeviceptr address) {
  return address == 0 ? CUDA_SUCCESS
                      : Free("cuMemFree", Region::kDevice, address);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size,
                         CUstream /*stream*/) {
  return cuMemAlloc(address, size);
}

// The task owns the memory, so a graph that has captured it keeps the memory.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const std::shared_ptr<void> memory(PointerTo(address),
                                     [address](void*) { cuMemFree(address); });
  return Enqueue(stream, [memory](CpuGrid&) {});
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return Allocate(Region::kHost, size, reinterpret_cast<CUdeviceptr*>(pointer));
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size,
                              CUdeviceptr address) {
  if (IsToldToFail("cuMemGetAddressRange")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const LockedMemory memory;
  const auto* found = memory->RegionAt(address);
  if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
  if (base != nullptr) *base = found->first;
  if (size != nullptr) *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  const LockedMemory memory;
  const auto* found = memory->RegionAt(address);
  if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Region& region = found->second;
  const CUdevice device = region.object->properties().device;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      // Virtual memory belongs to no context.
      *static_cast<CUcontext*>(value) =
          region.kind == Region::kVirtual ? nullptr : PrimaryContext(device);
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *static_cast<int*>(value) = device;
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      *static_cast<unsigned long long*>(value) = region.object->header()->id;
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *static_cast<unsigned*>(value) = region.kind == Region::kHost
                                           ? CU_MEMORYTYPE_HOST
                                           : CU_MEMORYTYPE_DEVICE;
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device,
                               CUdevice peer) {
  if (!IsDevice(device) || !IsDevice(peer)) return CUDA_ERROR_INVALID_DEVICE;
  *can_access = device != peer && CanAccess(GpuOf(device), GpuOf(peer)) &&
                        !IsToldToFail("cuCtxEnablePeerAccess", device)
                    ? 1
                    : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (CurrentContext() == nullptr || peer == nullptr ||
      peer == CurrentContext())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (flags != 0) return Violation(__func__, "flags must be zero");
  if (!CanAccess(GpuOf(CurrentDevice()), GpuOf(DeviceOf(peer))))
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const LockedMemory memory;
  DeviceSet& users = memory->peers[DeviceOf(peer)];
  if (users[CurrentDevice()]) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  users.set(CurrentDevice());
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const LockedMemory memory;
  const auto* found = memory->RegionAt(address);
  if (found == nullptr || found->second.kind != Region::kDevice)
    return CUDA_ERROR_INVALID_VALUE;
  if (found->first != address)
    return Violation(__func__, "the address must be the allocation's base");
  const Object& object = *found->second.object;
  const IpcHandle contents = {getpid(), object.descriptor(),
                              object.header()->id};
  *handle = {};
  std::memcpy(handle, &contents, sizeof contents);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle,
                            unsigned flags) {
  constexpr const char* kName = "cuIpcOpenMemHandle";
  if (IsToldToFail(kName)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    return Violation(kName, "flags must ask for lazy peer access");
  IpcHandle contents;
  std::memcpy(&contents, &handle, sizeof contents);
  if (contents.process == getpid())
    return Violation(kName, "the handle is this process's own");
  const LockedMemory memory;
  for (auto& [base, region] : memory->regions) {
    if (region.kind == Region::kIpc && region.users[CurrentDevice()] &&
        region.object->header()->id == contents.id) {
      ++region.num_opens;
      *address = base;
      return CUDA_SUCCESS;
    }
  }
  const std::string path = "/proc/" + std::to_string(contents.process) +
                           "/fd/" + std::to_string(contents.descriptor);
  std::shared_ptr<Object> object =
      Object::Open(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (object == nullptr || object->header()->id != contents.id)
    return CUDA_ERROR_INVALID_HANDLE;
  if (!CanAccess(GpuOf(CurrentDevice()), object->properties().gpu))
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return MapBlock(Region::kIpc, std::move(object), memory, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  if (IsToldToFail(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return Free(__func__, Region::kIpc, address);
}

}  // extern "C"
}  // namespace coterie::fake
