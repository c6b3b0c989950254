// Kernels as a user of coterie/kernel.h would write them, for GPUs and CPUs.
// Each is a struct of parameters, whose Run does the work of one block.
#ifndef COTERIE_TESTS_SUPPORT_KERNELS_KERNELS_H_
#define COTERIE_TESTS_SUPPORT_KERNELS_KERNELS_H_

#include "coterie/coterie.h"
#include "coterie/kernel.h"

namespace coterie::test {

// In each round, every rank sends every rank a fresh letter and checks those it
// got, with nothing but barriers in between. Block b uses the barriers
// `first_barrier` + 2b and the next, and the window's Mailbox number b.
struct ExchangeKernel {
  static constexpr const char* kName = "coterie_test_exchange";
  static constexpr int kLetterWords = 80;

  struct Tally {
    // Also makes the letters differ from one launch or replay to the next.
    unsigned rounds_done;
    unsigned saw_wrong_word;
    unsigned gave_up;
  };

  // Starts as zeros.
  struct Mailbox {
    Tally tally;
    unsigned letters[COTERIE_KERNEL_MAX_RANKS][kLetterWords];
  };

  COTERIE_KERNEL_INLINE void Run(int block) const {
    Mailbox& own = MailboxOn(kernel::Rank(window), block);
    kernel::Barrier delivery(communicator, first_barrier + 2 * block);
    kernel::Barrier detour(communicator, first_barrier + 2 * block + 1);
    const unsigned first_round = own.tally.rounds_done;
    for (unsigned round = first_round; round < first_round + rounds; ++round) {
      bool is_sound = Deliver(block, round, delivery, detour);
      if (is_sound) {
        Dawdle(round + 1);
        CheckLetters(own, round);
        is_sound = delivery.Sync();  // The next round overwrites them.
      }
      if (kernel::ThreadIndex() == 0)
        (is_sound ? own.tally.rounds_done : own.tally.gave_up) += 1;
      if (!is_sound) return;
    }
  }

  COTERIE_KERNEL_INLINE bool Deliver(int block, unsigned round,
                                     kernel::Barrier& delivery,
                                     kernel::Barrier& detour) const {
    // Odd ranks arrive only after the detour, which even ranks take between
    // Arrive and Wait. So an Arrive that waited would never return.
    const bool is_odd = kernel::Rank(communicator) % 2 == 1;
    if (split && is_odd && !detour.Sync()) return false;
    Dawdle(round);
    SendLetters(block, round);
    if (!split || is_odd) return delivery.Sync();
    delivery.Arrive();
    return detour.Sync() && delivery.Wait();
  }

  COTERIE_KERNEL_INLINE void SendLetters(int block, unsigned round) const {
    const int rank = kernel::Rank(window);
    for (int peer = 0; peer < kernel::NumRanks(window); ++peer) {
      for (int i = kernel::ThreadIndex(); i < kLetterWords;
           i += kernel::NumThreads()) {
        MailboxOn(peer, block).letters[rank][i] = Word(round, rank, i);
      }
    }
  }

  COTERIE_KERNEL_INLINE void CheckLetters(Mailbox& own, unsigned round) const {
    for (int peer = 0; peer < kernel::NumRanks(window); ++peer) {
      // Backwards, so that a thread reads what another one wrote.
      for (int i = kLetterWords - 1 - kernel::ThreadIndex(); i >= 0;
           i -= kernel::NumThreads()) {
        if (own.letters[peer][i] != Word(round, peer, i))
          own.tally.saw_wrong_word = 1;
      }
    }
  }

  // Holds up one rank in turn, and in it the block's last thread.
  COTERIE_KERNEL_INLINE void Dawdle(unsigned turn) const {
    const int slow_rank =
        static_cast<int>(turn % (kernel::NumRanks(window) + 1));
    if (slow_rank != kernel::Rank(window) ||
        kernel::ThreadIndex() != kernel::NumThreads() - 1)
      return;
    const kernel::Uint64 end = kernel::internal::Nanoseconds() + 20'000;
    while (kernel::internal::Nanoseconds() < end) {
    }
  }

  COTERIE_KERNEL_INLINE Mailbox& MailboxOn(int rank, int block) const {
    return kernel::PeerPointer<Mailbox>(window, rank)[block];
  }

  COTERIE_KERNEL_INLINE static unsigned Word(unsigned round, int sender,
                                             int i) {
    return ((round + 1) * COTERIE_KERNEL_MAX_RANKS + sender) * kLetterWords + i;
  }

  Coterie_KernelCommunicator communicator;
  Coterie_KernelWindow window;
  int first_barrier;
  unsigned rounds;
  bool split;
};

// Sums the first half of a multimem into its second half, each rank taking a
// share of the vectors. For one block. The caller synchronizes the ranks.
struct MultimemSumKernel {
  static constexpr const char* kName = "coterie_test_multimem_sum";

  COTERIE_KERNEL_INLINE void Run(int /*block*/) const {
    if (type == COTERIE_TYPE_F16) Sum<kernel::F16>();
    if (type == COTERIE_TYPE_BF16) Sum<kernel::BF16>();
    if (type == COTERIE_TYPE_F32) Sum<float>();
    if (type == COTERIE_TYPE_F64) Sum<double>();
    if (type == COTERIE_TYPE_S32) Sum<int>();
    if (type == COTERIE_TYPE_U32) Sum<unsigned>();
  }

  template <typename T>
  COTERIE_KERNEL_INLINE void Sum() const {
    const kernel::Uint64 half = window.size / sizeof(kernel::Vector<T>) / 2;
    const int num_ranks = kernel::NumRanks(window);
    kernel::MultimemFence(window);
    for (kernel::Uint64 i =
             kernel::ThreadIndex() * num_ranks + kernel::Rank(window);
         i < half; i += kernel::NumThreads() * num_ranks) {
      kernel::MultimemStore(window, half + i,
                            kernel::MultimemLoadSum<T>(window, i));
    }
    kernel::MultimemFence(window);
  }

  Coterie_KernelWindow window;
  Coterie_ElementType type;
};

// Follows a block of metadata to this rank's byte of one parameter on every
// rank, and sets it to `base` plus that rank. For one block.
struct MarkParameterKernel {
  static constexpr const char* kName = "coterie_test_mark_parameter";

  COTERIE_KERNEL_INLINE void Run(int /*block*/) const {
    for (int peer = kernel::ThreadIndex(); peer < num_ranks;
         peer += kernel::NumThreads()) {
      kernel::PeerPointer<unsigned char>(*metadata, num_ranks, parameter,
                                         peer)[metadata->rank] = base + peer;
    }
  }

  const Coterie_KernelMetadataHeader* metadata;
  int num_ranks;
  int parameter;
  unsigned char base;
};

// Puts `size` bytes into the window of the next rank of a ring, and raises a
// signal there. Then it awaits that signal from the previous rank. Either half
// can be left out. For one block.
struct PutSignalKernel {
  static constexpr const char* kName = "coterie_test_put_signal";

  COTERIE_KERNEL_INLINE void Run(int /*block*/) const {
    const int rank = kernel::Rank(signals);
    const int num_ranks = kernel::NumRanks(signals);
    const int next = (rank + 1) % num_ranks;
    bool is_sound =
        !sends || (kernel::Put(signals, window, next, offset, source, size) &&
                   kernel::Signal(signals, next, signal));
    if (is_sound && waits)
      is_sound = kernel::WaitSignal(signals, (rank + num_ranks - 1) % num_ranks,
                                    signal);
    if (kernel::ThreadIndex() == kernel::NumThreads() - 1)
      *succeeded = is_sound ? 1 : 0;
  }

  Coterie_KernelSignals signals;
  Coterie_KernelWindow window;
  const unsigned char* source;
  kernel::Uint64 size;
  kernel::Uint64 offset;
  unsigned char* succeeded;
  int signal;
  bool sends;
  bool waits;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_KERNELS_KERNELS_H_
