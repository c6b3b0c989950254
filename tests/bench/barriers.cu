// The kernels of barrier_versus_nccl. Each is one block on each rank.
#include <nccl_device.h>

#include <cstdint>
#include <cuda/ptx>

#include "coterie/kernel.h"

namespace {

// Writes the time that `count` calls of `sync` take, or stops at a failure.
template <typename Sync>
__device__ void Time(Sync sync, int count, uint64_t* nanoseconds) {
  // The ranks' launches are far apart, so the first is not timed.
  if (!sync()) return;
  const uint64_t start = cuda::ptx::get_sreg_globaltimer();
  for (int i = 0; i < count; ++i) {
    if (!sync()) return;
  }
  if (threadIdx.x == 0)
    *nanoseconds = cuda::ptx::get_sreg_globaltimer() - start;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(1024) coterie_barriers(
    const __grid_constant__ Coterie_KernelCommunicator communicator, int count,
    uint64_t* nanoseconds) {
  coterie::kernel::Barrier barrier(communicator, 0);
  Time([&] { return barrier.Sync(); }, count, nanoseconds);
}

extern "C" __global__ void __launch_bounds__(1024)
    nccl_barriers(const __grid_constant__ ncclDevComm communicator, int count,
                  uint64_t* nanoseconds) {
  ncclLsaBarrierSession<ncclCoopCta> barrier(
      ncclCoopCta(), communicator, ncclTeamTagLsa(), 0, /*multimem=*/false);
  Time(
      [&] {
        barrier.sync(ncclCoopCta(), cuda::memory_order_acq_rel);
        return true;
      },
      count, nanoseconds);
}
