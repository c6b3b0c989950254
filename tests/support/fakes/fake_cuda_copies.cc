// Copies and fills on a stream.
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstring>

#include "tests/support/fakes/fake_cuda_memory.h"

namespace {

using coterie::fake::CpuGrid;
using coterie::fake::Enqueue;
using coterie::fake::PointerTo;

CUresult Copy(void* to, const void* from, size_t size, CUstream stream) {
  return Enqueue(stream, [=](CpuGrid&) { std::memcpy(to, from, size); });
}

// The plugin zeroes large buffers, of which a test uses little. Giving their
// shared pages back zeroes them much faster than touching each page.
void Fill(void* to, unsigned char value, size_t size) {
  constexpr size_t kLeastGivenBack = 64 << 10;
  if (value != 0 || size == 0 || size % kLeastGivenBack != 0 ||
      madvise(to, size, MADV_REMOVE) != 0)
    std::memset(to, value, size);
}

}  // namespace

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
  return Enqueue(stream, [=](CpuGrid&) { Fill(PointerTo(to), value, size); });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value,
                              unsigned /*flags*/) {
  return Enqueue(stream, [=](CpuGrid&) {
    std::atomic_ref(*static_cast<uint32_t*>(PointerTo(to))).store(value);
  });
}
