// Uses all of coterie/kernel.h, with every element type, for each compiler to
// build. NVRTC has no standard headers, so this includes none.
#ifndef COTERIE_TESTS_C_API_EVERY_FUNCTION_H_
#define COTERIE_TESTS_C_API_EVERY_FUNCTION_H_

#include "coterie/kernel.h"

namespace coterie::test {

// Gives every rank the sum of all ranks' Vector number `index`.
template <typename T>
COTERIE_KERNEL_INLINE void AllReduce(const kernel::Multimem& multimem,
                                     int index) {
  kernel::MultimemFence(multimem);
  kernel::MultimemStore(multimem, index,
                        kernel::MultimemLoadSum<T>(multimem, index));
  kernel::MultimemFence(multimem);
}

// The window holds a Vector of each type, in the order below, and is the
// metadata's only parameter. False if a barrier fails or the arguments
// disagree.
COTERIE_KERNEL_INLINE bool UseEveryFunction(
    const Coterie_KernelCommunicator& communicator,
    const Coterie_KernelWindow& window,
    const Coterie_KernelMetadataHeader& metadata) {
  if (!kernel::IsCurrent(communicator) || !kernel::IsCurrent(window))
    return false;
  kernel::Barrier barrier(communicator, 0);
  if (!barrier.Sync()) return false;
  if (kernel::Rank(communicator) == 0 &&
      kernel::ThreadIndex() == kernel::NumThreads() - 1) {
    AllReduce<float>(window, 0);
    AllReduce<double>(window, 1);
    AllReduce<int>(window, 2);
    AllReduce<unsigned>(window, 3);
    AllReduce<kernel::F16>(window, 4);
    AllReduce<kernel::BF16>(
        {window.multimem_address, metadata.table, kernel::NumRanks(window)}, 5);
  }
  barrier.Arrive();
  const int rank = kernel::Rank(window);
  const bool pointers_agree =
      kernel::PeerPointer<char>(window, rank) ==
      kernel::PeerPointer<char>(metadata, kernel::NumRanks(communicator), 0,
                                rank);
  return barrier.Wait() && pointers_agree;
}

// Passes a word to the next rank of a ring, at the start of its window.
COTERIE_KERNEL_INLINE bool PassOn(const Coterie_KernelSignals& signals,
                                  const Coterie_KernelWindow& window,
                                  const int* word) {
  const int rank = kernel::Rank(signals);
  const int num_ranks = kernel::NumRanks(signals);
  const int next = (rank + 1) % num_ranks;
  return kernel::Put(signals, window, next, 0, word, 1) &&
         kernel::Signal(signals, next, 0) &&
         kernel::WaitSignal(signals, (rank + num_ranks - 1) % num_ranks, 0);
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_C_API_EVERY_FUNCTION_H_
