// A communicator's GPU, and the few objects of CUDA that the drop-in needs.
#ifndef COTERIE_CLIENTS_NCCL_GPU_H_
#define COTERIE_CLIENTS_NCCL_GPU_H_

#include <cuda.h>

#include <cstddef>
#include <memory>

namespace coterie::drop_in {

// Every function here throws if CUDA fails.
struct Gpu {
  // Refuses an ordinal that no GPU has.
  static Gpu At(int ordinal);
  // The GPU that cudaGetDevice would give this thread.
  static Gpu Current();

  int ordinal;
  CUcontext context;  // The primary context, which is never released.
  CUuuid uuid;
};

// Makes the GPU current on this thread for a while.
class GpuScope {
 public:
  explicit GpuScope(const Gpu& gpu);
  ~GpuScope();
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
};

using CudaEvent = std::unique_ptr<CUevent_st, CUresult (*)(CUevent)>;

// The rest need their GPU to be current.

CudaEvent MakeEvent();

// Makes the later work of `follower` wait for the work that `leader` has now.
void OrderStreams(CUstream leader, CUstream follower);

// Memory for the work that is put on `stream` while this object lives. It is
// allocated and freed in the stream's order, so a graph can capture it.
struct FreeOnStream {
  void operator()(std::byte* data) const;
  CUstream stream;
};
using Scratch = std::unique_ptr<std::byte, FreeOnStream>;
Scratch AllocateScratch(size_t size, CUstream stream);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_GPU_H_
