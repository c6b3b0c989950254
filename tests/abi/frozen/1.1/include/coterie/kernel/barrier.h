// Part of coterie/kernel.h: barriers among ranks.
#ifndef COTERIE_KERNEL_BARRIER_H_
#define COTERIE_KERNEL_BARRIER_H_

#include "coterie/kernel/platform.h"
#include "coterie/kernel_abi.h"

namespace coterie::kernel {

// A barrier among one block on each rank. All threads of the block make the
// same calls. On each rank, an index serves one Barrier object at a time: once
// a new Barrier takes the index, in this kernel or another, the old Barrier
// must not be used again.
//
// What any rank's block did before Arrive happens before what every rank's
// block does after the matching Wait.
//
// Counterpart: ncclLsaBarrierSession.
class Barrier {
 public:
  // `index` is below the communicator's `barrier_count`. The communicator must
  // outlive this object.
  COTERIE_KERNEL_INLINE Barrier(const Coterie_KernelCommunicator& communicator,
                                int index)
      : communicator_(communicator),
        offset_(index * communicator.barrier_stride) {
    if (index < 0 || index >= communicator.barrier_count) {
      internal::StoreRelaxed(&communicator.status->has_bad_barrier_index, 1U);
      return;
    }
    own_ = &On(communicator.rank);
    count_ = own_->count;
    is_sound_ = own_->has_failed == 0;
    first_link_ = LinkTo(ThreadIndex());
  }

  // The object caches the barrier's count, which would go stale in a copy.
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;

  // Tells the other ranks that this block is here, and does not wait for them.
  // Each Arrive needs its Wait before the next.
  COTERIE_KERNEL_INLINE void Arrive() {
    if (!is_sound_) return;
    ++count_;
    internal::SyncBlock();
    // Pairs with the load in HasArrived.
    ForEachLink(
        [&](Link link) { internal::StoreRelease(link.outbox, count_); });
    // This store comes last, so that the release stores do not wait for it.
    if (ThreadIndex() == 0) own_->count = count_;
  }

  // Waits for every rank to arrive. False, on all threads, if the clique's
  // deadline passed or it was poisoned. The kernel should then return: the host
  // learns the cause from Clique_CheckHealth, and this barrier fails at once
  // from now on.
  [[nodiscard]] COTERIE_KERNEL_INLINE bool Wait() {
    if (!is_sound_) return false;
    is_sound_ = internal::AllOfBlock(
        !internal::WarpIsAmongFirst(communicator_.num_ranks) || AwaitLinks());
    if (!is_sound_) Fail();
    return is_sound_;
  }

  [[nodiscard]] COTERIE_KERNEL_INLINE bool Sync() {
    Arrive();
    return Wait();
  }

 private:
  // The two flags through which this rank and one peer signal each other. Both
  // are null if there is no such peer.
  struct Link {
    Uint64* outbox = nullptr;
    const Uint64* inbox = nullptr;
  };

  COTERIE_KERNEL_INLINE Coterie_KernelBarrier& On(int rank) const {
    return *reinterpret_cast<Coterie_KernelBarrier*>(
        static_cast<char*>(communicator_.barriers[rank]) + offset_);
  }

  COTERIE_KERNEL_INLINE Link LinkTo(int peer) const {
    if (peer >= communicator_.num_ranks || peer == communicator_.rank)
      return {};
    return {&On(peer).arrivals[communicator_.rank], &own_->arrivals[peer]};
  }

  // The peers are divided among the block's threads. A thread usually has at
  // most one peer, so the constructor computes that first link: with a single
  // warp running, nothing hides the latency of an instruction here.
  template <typename Visitor>
  COTERIE_KERNEL_INLINE void ForEachLink(const Visitor& visit) const {
    if (first_link_.outbox != nullptr) visit(first_link_);
    COTERIE_KERNEL_NO_UNROLL
    for (int peer = ThreadIndex() + NumThreads();
         peer < communicator_.num_ranks; peer += NumThreads()) {
      if (peer != communicator_.rank) visit(LinkTo(peer));
    }
  }

  COTERIE_KERNEL_INLINE bool HasArrived(Link link) const {
    return internal::LoadAcquire(link.inbox) >= count_;
  }

  COTERIE_KERNEL_INLINE bool LinksHaveArrived() const {
    bool all = true;
    ForEachLink([&](Link link) { all = HasArrived(link) && all; });
    return internal::AllOfWarp(all);
  }

  // The threads of a warp poll in lockstep, because a diverged warp is slow to
  // leave the loop.
  COTERIE_KERNEL_INLINE bool AwaitLinks() const {
    constexpr int kSpinsPerLook = 128;
    // The status is in host memory, which is slow for a GPU to read.
    constexpr Uint64 kStatusPeriodNs = 1'000'000;
    Uint64 start = 0;
    Uint64 last_look = 0;
    while (true) {
      COTERIE_KERNEL_NO_UNROLL
      for (int spin = 0; spin < kSpinsPerLook; ++spin) {
        if (LinksHaveArrived()) return true;
      }
      const Uint64 now = internal::Nanoseconds();
      if (start == 0 || now < last_look) start = last_look = now;
      internal::Pause(now - start, &communicator_.status->must_not_spin);
      bool may_wait = true;
      if (now - last_look >= kStatusPeriodNs) {
        last_look = now;
        may_wait =
            internal::LoadRelaxed(&communicator_.status->must_stop) == 0 &&
            now - start < communicator_.timeout_ns;
      }
      if (!internal::AllOfWarp(may_wait)) return LinksHaveArrived();
    }
  }

  COTERIE_KERNEL_INLINE void Fail() const {
    if (ThreadIndex() == 0) {
      own_->has_failed = 1;
      Uint64 absent = 0;
      COTERIE_KERNEL_NO_UNROLL
      for (int peer = 0; peer < communicator_.num_ranks; ++peer) {
        if (peer != communicator_.rank && !HasArrived(LinkTo(peer)))
          absent |= Uint64{1} << peer;
      }
      // If the late rank arrived just now, the mask is empty. This rank has
      // given up all the same, so it reports itself.
      internal::StoreRelaxed(
          &communicator_.status->absent_ranks,
          absent != 0 ? absent : Uint64{1} << communicator_.rank);
    }
    // Makes `has_failed` visible to all threads of a later Barrier.
    internal::SyncBlock();
  }

  const Coterie_KernelCommunicator& communicator_;
  Uint64 offset_;
  Coterie_KernelBarrier* own_ = nullptr;
  Link first_link_;
  Uint64 count_ = 0;
  bool is_sound_ = false;
};

}  // namespace coterie::kernel

#endif  // COTERIE_KERNEL_BARRIER_H_
