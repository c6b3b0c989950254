// Memory. A physical allocation is a memfd, and its handle is the descriptor.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <string>

#include "tests/support/fakes/fake_cuda.h"

namespace {

using coterie::fake::CpuGrid;
using coterie::fake::CurrentContext;
using coterie::fake::Enqueue;
using coterie::fake::IsToldToFail;

constexpr size_t kGranularity = size_t{64} << 10;

void* PointerTo(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

CUresult ResultOf(bool has_succeeded) {
  return has_succeeded ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void* Reserve(void* address, size_t size) {
  return mmap(address, size, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
                  (address != nullptr ? MAP_FIXED : 0),
              -1, 0);
}

CUresult Copy(void* to, const void* from, size_t size, CUstream stream) {
  return Enqueue(stream, [=](CpuGrid&) { std::memcpy(to, from, size); });
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, size) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(PointerTo(address));
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned /*flags*/) {
  return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(memory), size);
}

CUresult cuMemGetAllocationGranularity(
    size_t* granularity, const CUmemAllocationProp* /*properties*/,
    CUmemAllocationGranularity_flags /*option*/) {
  *granularity = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* /*properties*/,
                     unsigned long long /*flags*/) {
  if (IsToldToFail("cuMemCreate")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (size == 0 || size % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  const int memory = memfd_create("fake-gpu", MFD_CLOEXEC);
  *handle = memory;
  // New GPU memory is not promised to be zero.
  const std::string junk(kGranularity, '\xab');
  return ResultOf(write(memory, junk.data(), junk.size()) > 0 &&
                  ftruncate(memory, size) == 0);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return ResultOf(close(static_cast<int>(handle)) == 0);
}

CUresult cuMemExportToShareableHandle(void* descriptor,
                                      CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/,
                                      unsigned long long /*flags*/) {
  const int copy = dup(static_cast<int>(handle));
  *static_cast<int*>(descriptor) = copy;
  return ResultOf(copy >= 0);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle,
                                        void* descriptor,
                                        CUmemAllocationHandleType /*type*/) {
  if (IsToldToFail("cuMemImportFromShareableHandle"))
    return CUDA_ERROR_OUT_OF_MEMORY;
  const int copy =
      fcntl(static_cast<int>(reinterpret_cast<intptr_t>(descriptor)),
            F_DUPFD_CLOEXEC, 0);
  *handle = copy;
  return ResultOf(copy >= 0);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size,
                             size_t /*alignment*/, CUdeviceptr /*hint*/,
                             unsigned long long /*flags*/) {
  if (size % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  void* reserved = Reserve(nullptr, size);
  if (reserved == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(reserved);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return ResultOf(munmap(PointerTo(address), size) == 0);
}

// A mapping covers a whole allocation, and is unusable until cuMemSetAccess.
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  const int memory = static_cast<int>(handle);
  struct stat about{};
  return ResultOf(offset == 0 && fstat(memory, &about) == 0 &&
                  static_cast<size_t>(about.st_size) == size &&
                  mmap(PointerTo(address), size, PROT_NONE,
                       MAP_SHARED | MAP_FIXED, memory, 0) != MAP_FAILED);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return ResultOf(Reserve(PointerTo(address), size) != MAP_FAILED);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size,
                        const CUmemAccessDesc* /*access*/, size_t count) {
  return ResultOf(count > 0 && mprotect(PointerTo(address), size,
                                        PROT_READ | PROT_WRITE) == 0);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return Copy(PointerTo(to), PointerTo(from), size, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return Copy(to, PointerTo(from), size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size,
                           CUstream stream) {
  return Copy(PointerTo(to), from, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size,
                         CUstream stream) {
  return Enqueue(stream,
                 [=](CpuGrid&) { std::memset(PointerTo(to), value, size); });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value,
                              unsigned /*flags*/) {
  return Enqueue(stream, [=](CpuGrid&) {
    std::atomic_ref(*static_cast<uint32_t*>(PointerTo(to))).store(value);
  });
}
