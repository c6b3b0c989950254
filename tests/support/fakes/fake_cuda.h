// A stand-in for libcuda.so.1 whose GPU is CPU threads, so that the peer and
// nccl backends run unchanged where there is none. Device memory is host
// memory, and the kernels are the product's own source. It refuses what the
// real driver's documentation forbids.
//
// The environment shapes it:
//   FAKE_CUDA_DEVICES=N        the number of GPUs (1).
//   FAKE_CUDA_FAIL=function    that function reports CUDA_ERROR_OUT_OF_MEMORY.
//   FAKE_CUDA_ONE_QUEUE=1      kernels of different streams never overlap.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <functional>

namespace coterie::fake {

class CpuGrid;

// Work on a stream. A graph may run it many times.
using Task = std::function<void(CpuGrid& grid)>;

CUresult Enqueue(CUstream stream, Task task);

// Null if the thread has none.
CUcontext CurrentContext();

inline bool IsToldToFail(const char* function) {
  const char* failing = std::getenv("FAKE_CUDA_FAIL");
  return failing != nullptr && std::strcmp(failing, function) == 0;
}

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_
