// A kernel that uses everything in coterie/kernel.h, for nvcc and for a CPU.
#include "coterie/kernel.h"

namespace {

namespace kernel = coterie::kernel;

static_assert(kernel::Vector<kernel::F16>::kSize == 8);
static_assert(kernel::Vector<kernel::F16>{{{1}, {2}}}.at[1].bits == 2);
static_assert(kernel::Vector<kernel::BF16>{{{1}, {2}}}.at[1].bits == 2);
static_assert(sizeof(kernel::Uint64) == 8);

template <typename T>
COTERIE_KERNEL_INLINE void Sum(const kernel::Multimem& multimem, int into) {
  const kernel::Vector<T> sum = kernel::MultimemLoadSum<T>(multimem, 0);
  const kernel::Multimem same(multimem.address, multimem.peer_addresses,
                              multimem.num_ranks);
  kernel::MultimemStore(same, into, sum);
}

// Each rank sums the first vector into one of its own on all ranks, and leaves
// two marks on the next rank. All three arguments are of one range.
COTERIE_KERNEL_INLINE bool Run(const Coterie_KernelCommunicator& communicator,
                               const Coterie_KernelWindow& window,
                               const Coterie_KernelWindow& multimem,
                               const Coterie_KernelMetadataHeader& metadata) {
  if (!kernel::IsCurrent(communicator) || !kernel::IsCurrent(window))
    return false;
  const int rank = kernel::Rank(communicator);
  const int num_ranks = kernel::NumRanks(window);
  const int next = (rank + 1) % num_ranks;

  kernel::Barrier barrier(communicator, 1);
  barrier.Arrive();
  if (!barrier.Wait()) return false;
  if (kernel::ThreadIndex() == kernel::NumThreads() - 1) {
    kernel::MultimemFence(multimem);
    Sum<int>(multimem, 1 + rank);
    Sum<unsigned>(multimem, 16 + rank);
    Sum<float>(multimem, 32 + rank);
    Sum<double>(multimem, 48 + rank);
    Sum<kernel::F16>(multimem, 64 + rank);
    Sum<kernel::BF16>(multimem, 80 + rank);
    kernel::MultimemFence(multimem);
    kernel::PeerPointer<int>(window, next)[12] = 100 + rank;
    kernel::PeerPointer<int>(metadata, num_ranks, 0, next)[13] = 200 + rank;
  }
  return barrier.Sync();
}

// There are two ranks, so the next rank is also the previous one.
COTERIE_KERNEL_INLINE bool PutToNext(const Coterie_KernelSignals& signals,
                                     const Coterie_KernelWindow& window,
                                     int value) {
  const int next = 1 - signals.rank;
  return kernel::Put(signals, window, next, 0, &value, 1) &&
         kernel::Signal(signals, next, 1) &&
         kernel::WaitSignal(signals, next, 1);
}

}  // namespace

#ifdef __CUDACC__
extern "C" __global__ void RunKernel(
    const __grid_constant__ Coterie_KernelCommunicator communicator,
    const __grid_constant__ Coterie_KernelWindow window,
    const __grid_constant__ Coterie_KernelWindow multimem,
    const Coterie_KernelMetadataHeader* metadata) {
  Run(communicator, window, multimem, *metadata);
}

extern "C" __global__ void RunPutKernel(
    const __grid_constant__ Coterie_KernelSignals signals,
    const __grid_constant__ Coterie_KernelWindow window, int value) {
  PutToNext(signals, window, value);
}
#else
// As in a launch, each argument is cut to the size that this file knows.
extern "C" bool RunKernel(const Coterie_KernelCommunicator* communicator,
                          const Coterie_KernelWindow* window,
                          const Coterie_KernelWindow* multimem,
                          const Coterie_KernelMetadataHeader* metadata) {
  return Run(Coterie_KernelCommunicator(*communicator),
             Coterie_KernelWindow(*window), Coterie_KernelWindow(*multimem),
             *metadata);
}

extern "C" bool RunPutKernel(const Coterie_KernelSignals* signals,
                             const Coterie_KernelWindow* window, int value) {
  return PutToNext(Coterie_KernelSignals(*signals),
                   Coterie_KernelWindow(*window), value);
}
#endif
