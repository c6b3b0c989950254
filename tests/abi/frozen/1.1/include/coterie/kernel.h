// The device API for writing collective kernels: peers' pointers, barriers,
// puts, signals and multimem. Its counterpart is NCCL's nccl_device.h. It is
// header-only C++17, for nvcc, NVRTC and host compilers alike. On a CPU, a
// block is one thread. docs/kernels.md teaches the API and its rules of memory
// order.
#ifndef COTERIE_KERNEL_H_
#define COTERIE_KERNEL_H_

#include "coterie/kernel/barrier.h"
#include "coterie/kernel/multimem.h"
#include "coterie/kernel/platform.h"
#include "coterie/kernel/signal.h"
#include "coterie/kernel_abi.h"

namespace coterie::kernel {

// In the next three functions, `argument` is a Coterie_KernelCommunicator, a
// Coterie_KernelWindow or a Coterie_KernelSignals.

// False if the plugin is older than this header. The argument then lacks fields
// that this header reads.
template <typename Argument>
COTERIE_KERNEL_INLINE bool IsCurrent(const Argument& argument) {
  return argument.version >= COTERIE_KERNEL_ABI_VERSION;
}

template <typename Argument>
COTERIE_KERNEL_INLINE int Rank(const Argument& argument) {
  return argument.rank;
}

template <typename Argument>
COTERIE_KERNEL_INLINE int NumRanks(const Argument& argument) {
  return argument.num_ranks;
}

// The start of the window on `rank`, which may be the caller's own rank.
// Counterpart: ncclGetPeerPointer.
template <typename T>
COTERIE_KERNEL_INLINE T* PeerPointer(const Coterie_KernelWindow& window,
                                     int rank) {
  return static_cast<T*>(window.peer_addresses[rank]);
}

// The start of a parameter on `rank`.
template <typename T>
COTERIE_KERNEL_INLINE T* PeerPointer(
    const Coterie_KernelMetadataHeader& metadata, int num_ranks, int parameter,
    int rank) {
  return static_cast<T*>(metadata.table[parameter * num_ranks + rank]);
}

}  // namespace coterie::kernel

#undef COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
#undef COTERIE_KERNEL_NO_UNROLL

#endif  // COTERIE_KERNEL_H_
