// Part of coterie/kernel.h: barriers among ranks.
#ifndef COTERIE_KERNEL_BARRIER_H_
#define COTERIE_KERNEL_BARRIER_H_

#include "coterie/kernel/platform.h"
#include "coterie/kernel_abi.h"

namespace coterie::kernel {

// A barrier among one block on each rank. All threads of the block make the
// same calls. An index serves one block of a rank at a time, and may be used
// again by later kernels and graph replays.
//
// What any rank's block did before Arrive happens before what every rank's
// block does after the matching Wait.
class Barrier {
 public:
  // `index` is below the communicator's `barrier_count`. The communicator must
  // outlive this object.
  COTERIE_KERNEL_INLINE Barrier(const Coterie_KernelCommunicator& communicator,
                                int index)
      : communicator_(communicator),
        offset_(index * communicator.barrier_stride) {
    if (index >= 0 && index < communicator.barrier_count) {
      count_ = On(communicator.rank).count;
      is_sound_ = On(communicator.rank).has_failed == 0;
    } else {
      internal::StoreRelaxed(&communicator.status->bad_barrier_index, 1U);
    }
  }

  // Tells the other ranks that this block is here, and does not wait for them.
  // Each Arrive needs its Wait before the next.
  COTERIE_KERNEL_INLINE void Arrive() {
    if (!is_sound_) return;
    ++count_;
    internal::SyncBlock();
    const int rank = communicator_.rank;
    for (int peer = ThreadIndex(); peer < communicator_.num_ranks;
         peer += NumThreads()) {
      // Pairs with the load in HasArrived.
      if (peer != rank)
        internal::StoreRelease(&On(peer).arrivals[rank], count_);
    }
    // Last, so that the stores above do not wait for it.
    if (ThreadIndex() == 0) On(rank).count = count_;
  }

  // Waits for every rank to arrive. False, on all threads, if the clique's
  // deadline passed or it was poisoned. The kernel should then return: the host
  // learns the cause from Clique_CheckHealth, and this barrier fails at once
  // from now on.
  [[nodiscard]] COTERIE_KERNEL_INLINE bool Wait() {
    if (!is_sound_) return false;
    bool all_have_arrived = true;
    for (int peer = ThreadIndex(); peer < communicator_.num_ranks;
         peer += NumThreads()) {
      all_have_arrived = all_have_arrived && Await(peer);
    }
    is_sound_ = internal::AllOfBlock(all_have_arrived);
    if (!is_sound_) Fail();
    return is_sound_;
  }

  [[nodiscard]] COTERIE_KERNEL_INLINE bool Sync() {
    Arrive();
    return Wait();
  }

 private:
  COTERIE_KERNEL_INLINE Coterie_KernelBarrier& On(int rank) const {
    return *reinterpret_cast<Coterie_KernelBarrier*>(
        static_cast<char*>(communicator_.barriers[rank]) + offset_);
  }

  COTERIE_KERNEL_INLINE bool HasArrived(int peer) const {
    return peer == communicator_.rank ||
           internal::LoadAcquire(&On(communicator_.rank).arrivals[peer]) >=
               count_;
  }

  COTERIE_KERNEL_INLINE bool Await(int peer) const {
    constexpr int kSpinsPerLook = 128;
    // On a GPU, the status is across the bus.
    constexpr Uint64 kStatusPeriodNs = 1'000'000;
    Uint64 start = 0;
    Uint64 last_look = 0;
    for (int spins = 0; !HasArrived(peer);) {
      if (++spins < kSpinsPerLook) continue;
      spins = 0;
      const Uint64 now = internal::Nanoseconds();
      if (start == 0 || now < last_look) start = last_look = now;
      internal::Pause(now - start);
      if (now - last_look < kStatusPeriodNs) continue;
      last_look = now;
      if (internal::LoadRelaxed(&communicator_.status->must_stop) != 0)
        return false;
      if (now - start >= communicator_.timeout_ns) return HasArrived(peer);
    }
    return true;
  }

  COTERIE_KERNEL_INLINE void Fail() const {
    if (ThreadIndex() == 0) {
      On(communicator_.rank).has_failed = 1;
      Uint64 absent = 0;
      for (int peer = 0; peer < communicator_.num_ranks; ++peer) {
        if (!HasArrived(peer)) absent |= Uint64{1} << peer;
      }
      // If the late rank has just come, this one has still left the barrier.
      internal::StoreRelaxed(
          &communicator_.status->absent_ranks,
          absent != 0 ? absent : Uint64{1} << communicator_.rank);
    }
    // So that all threads of a later Barrier see `has_failed`.
    internal::SyncBlock();
  }

  const Coterie_KernelCommunicator& communicator_;
  Uint64 offset_;
  Uint64 count_ = 0;
  bool is_sound_ = false;
};

}  // namespace coterie::kernel

#endif  // COTERIE_KERNEL_BARRIER_H_
