// A stand-in for libcuda.so.1 whose GPU is CPU threads, so that the peer and
// nccl backends run unchanged where there is none. Device memory is host
// memory, and the kernels are the product's own source. It refuses what the
// real driver's documentation forbids.
//
// The environment shapes it, beyond what fake_machine.h says of the machine:
//   CUDA_VISIBLE_DEVICES       as in CUDA. The driver reads it only once.
//   FAKE_CUDA_DRIVER_VERSION=N what cuDriverGetVersion gives, such as 12080.
//   FAKE_CUDA_INIT_ERROR=N     cuInit fails with that CUresult.
//   FAKE_CUDA_MODULE_ERROR=N   cuModuleLoadData does.
//   FAKE_CUDA_FAIL=function    that function reports CUDA_ERROR_OUT_OF_MEMORY.
//   FAKE_CUDA_FAIL=function@D  it does so for device D only: the one that the
//                              call is about, or else the current one.
//   FAKE_CUDA_FAIL=multimem.st or multimem.ld_reduce
//                              new multicast objects skip the device's memory
//                              in such accesses. With multimem.stall, their
//                              first kernel takes two seconds.
//   FAKE_CUDA_MULTICAST=on     there is multicast, and the processes of one
//                              process group share 128 objects. A number in
//                              place of `on` sets another limit.
//   FAKE_CUDA_FABRIC=1         the devices support fabric handles.
//   FAKE_CUDA_NO_IMEX=1        cuMemCreate refuses them all the same.
//   FAKE_CUDA_STRICT_EXIT=1    the exiting thread aborts if it still uses the
//                              driver after the driver's own exit handler.
//   FAKE_CUDA_ONE_QUEUE=1      kernels of different streams never overlap.
//   FAKE_CUDA_BLOCKING_FREE=1  cuMemUnmap, cuEventDestroy and NCCL's release of
//                              a window wait for the work of every stream.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <functional>

namespace coterie::fake {

class CpuGrid;

inline constexpr int kMaxDevices = 16;

// Work on a stream. A graph may run it many times.
using Task = std::function<void(CpuGrid& grid)>;

CUresult Enqueue(CUstream stream, Task task);

// Obeys FAKE_CUDA_BLOCKING_FREE.
void AwaitTurnToFree();

// Null if the thread has none.
CUcontext CurrentContext();

// -1 if the thread has no context.
CUdevice CurrentDevice();
CUdevice DeviceOf(CUcontext context);
CUcontext PrimaryContext(CUdevice device);
bool IsDevice(CUdevice device);

// Convert between this process's devices and the machine's GPUs. OrdinalOf
// returns -1 for a GPU that the process cannot see.
int GpuOf(CUdevice device);
CUdevice OrdinalOf(int gpu);

bool IsToldToFail(const char* function, CUdevice device = CurrentDevice());

// Records a call that no correct program makes, and gives the error for it.
CUresult Violation(const char* function, const char* rule);

inline int NumberFromEnvironment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10))
                         : otherwise;
}

// Negative without multicast.
inline int NumMulticastSlots() {
  const char* text = std::getenv("FAKE_CUDA_MULTICAST");
  if (text != nullptr && std::strcmp(text, "on") == 0) return 128;
  return NumberFromEnvironment("FAKE_CUDA_MULTICAST", -1);
}

inline bool HasFabricHandles() {
  return std::getenv("FAKE_CUDA_FABRIC") != nullptr;
}

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_H_
