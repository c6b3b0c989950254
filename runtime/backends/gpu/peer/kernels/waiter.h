// The bounded waits of the peer kernels, and their report of a failure.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_WAITER_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_WAITER_H_

#include <cstdint>

#include "runtime/backends/gpu/peer/kernels/params.h"

namespace coterie::peer {

// One thread's waits, each of which ends by the deadline. Every thread of the
// block makes the same calls, except for Await.
//
// A kernel never traps. A block that gives up signals nothing more, and nor do
// the rank's later kernels, so no rank mistakes unfinished work or poison for
// data. The block poisons its own part of the output (fills it with all-one
// bits), and ends with EndFailedBlock.
template <typename Gpu>
class Waiter {
 public:
  // `absent_ranks` is the mask in which this block notes the ranks that it gave
  // up on. The signature check knows best which ranks are absent, so it should
  // be the first to report. All other waits therefore get a slightly later
  // deadline.
  COTERIE_DEVICE Waiter(const Context& context, uint32_t& absent_ranks,
                        bool is_signature_check = false)
      : context_(context),
        absent_ranks_(absent_ranks),
        is_signature_check_(is_signature_check),
        failed_earlier_(Gpu::LoadRelaxed(arena(context.rank).has_failed) != 0),
        has_given_up_(failed_earlier_) {}

  COTERIE_DEVICE const Context& context() const { return context_; }
  COTERIE_DEVICE int rank() const { return context_.rank; }
  COTERIE_DEVICE int num_ranks() const { return context_.geometry.num_ranks; }
  COTERIE_DEVICE ArenaHeader& arena(int rank) const {
    return *reinterpret_cast<ArenaHeader*>(context_.arenas[rank]);
  }

  // The rank that is `step` places after this rank, wrapping around. Each rank
  // visits its peers in this order, which spreads the load over the links.
  COTERIE_DEVICE int RankAfter(int step) const {
    const int other = rank() + step;
    return other < num_ranks() ? other : other - num_ranks();
  }

  // Calls `visit(peer)` once for each other rank, each on a different thread if
  // there are enough.
  template <typename Visitor>
  COTERIE_DEVICE void SharePeers(const Visitor& visit) const {
    COTERIE_NO_UNROLL
    for (int peer = Gpu::Thread(); peer < num_ranks();
         peer += Gpu::NumThreads()) {
      if (peer != rank()) visit(peer);
    }
  }

  // Like SharePeers, but uses the block's last threads, which are the least
  // likely to have data.
  template <typename Visitor>
  COTERIE_DEVICE void SharePeersFromLast(const Visitor& visit) const {
    COTERIE_NO_UNROLL
    for (int peer = Gpu::NumThreads() - 1 - Gpu::Thread(); peer < num_ranks();
         peer += Gpu::NumThreads()) {
      if (peer != rank()) visit(peer);
    }
  }

  // Spins until `missing()` returns an empty mask of ranks. The thread gives up
  // at the deadline, or when FailureReport::must_stop is set. Each of its later
  // waits then polls only once. The rest of the block learns of that at the
  // next Sync.
  //
  // The result does NOT say whether the wait succeeded; has_given_up() and Sync
  // do. It is true only if the wait succeeded at once, within kSpinsPerLook
  // polls, and false after a longer wait as well as after a failure. Only
  // Channel::AwaitReadyFlags needs it, to know that what it saw is still fresh.
  template <typename Missing>
  COTERIE_DEVICE bool Await(const Missing& missing) {
    WaitTimer timer;
    COTERIE_NO_UNROLL
    for (uint32_t spins = 1;; ++spins) {
      const uint32_t ranks = missing();
      if (ranks == 0) return timer.start == 0;
      if (has_given_up_ ||
          (spins % kSpinsPerLook == 0 && HasRunOut(timer, ranks))) {
        has_given_up_ = true;
        if (!failed_earlier_) Gpu::FetchOr(absent_ranks_, ranks);
        return false;
      }
      Gpu::Relax();
    }
  }

  // Whether the rank had already failed when this thread started. If so, the
  // thread must write nothing that a peer may read. The threads of a block can
  // get different answers.
  COTERIE_DEVICE bool failed_earlier() const { return failed_earlier_; }
  COTERIE_DEVICE bool has_given_up() const { return has_given_up_; }

  // A barrier within the block. Returns false if any of its threads has given
  // up.
  COTERIE_DEVICE bool Sync() const { return Gpu::All(!has_given_up_); }

  // Reports `failure` to the host, with the details that `fill(report)` writes,
  // and tells the rank's other blocks to stop. One thread of the block calls
  // this. Only the first block to fail writes a report. No block does if the
  // host has asked for the stop, or if an earlier kernel has failed.
  template <typename Filler>
  COTERIE_DEVICE void WriteReport(Failure failure, const Filler& fill) const {
    FailureReport& report = *context_.report;
    if (Gpu::LoadRelaxed(report.must_stop) != 0 ||
        Gpu::LoadRelaxed(arena(rank()).has_failed) != 0 ||
        Gpu::FetchOr(arena(rank()).is_reporting, 1) != 0) {
      return;
    }
    report.thunk_tag = context_.thunk_tag;
    fill(report);
    // Pairs with the acquire load in PeerTransport::FindFailure.
    Gpu::StoreRelease(report.failure, failure);
    Gpu::StoreRelease(report.must_stop, 1U);
  }

  COTERIE_DEVICE void ReportAbsence(const Signature& signature,
                                    uint64_t sequence = 0) const {
    WriteReport(Failure::kAbsence, [&](FailureReport& report) {
      report.ranks = Gpu::LoadRelaxed(absent_ranks_);
      report.sequence = sequence;
      report.timeout_ns = context_.timeout_ns;
      report.signatures[rank()] = signature;
    });
  }

 private:
  // How many polls a wait makes between two looks at the clock.
  static constexpr uint32_t kSpinsPerLook = 64;
  // How often a wait reads `must_stop`. That flag is in host memory, which is
  // slow to read, and thousands of threads may be waiting.
  static constexpr uint64_t kStopLookPeriodNs = 2'000'000;
  // How much earlier than other waits the signature check times out.
  static constexpr uint64_t kHeadStartNs = 50'000'000;

  struct WaitTimer {
    uint64_t start = 0;
    uint64_t last_look = 0;
  };

  // Returns whether the wait must give up. It also tells the host which ranks
  // are `missing`.
  COTERIE_DEVICE bool HasRunOut(WaitTimer& timer, uint32_t missing) const {
    const uint64_t now = Gpu::Nanoseconds();
    if (timer.start == 0 || now < timer.last_look) timer = {now, now};
    if (now - timer.last_look < kStopLookPeriodNs) return false;
    timer.last_look = now;
    int lowest = 0;
    COTERIE_NO_UNROLL
    while ((missing >> lowest & 1) == 0) ++lowest;
    Gpu::StoreRelaxed(context_.report->awaited[lowest], missing);
    return Gpu::LoadRelaxed(context_.report->must_stop) != 0 ||
           now - timer.start >=
               context_.timeout_ns + (is_signature_check_ ? 0 : kHeadStartNs);
  }

  const Context& context_;
  uint32_t& absent_ranks_;
  const bool is_signature_check_;
  const bool failed_earlier_;
  bool has_given_up_;
};

// The last step of a block that has failed: marks the rank as failed, and keeps
// the kernel running until the host has recorded the failure. All the block's
// threads call this.
template <typename Gpu>
COTERIE_DEVICE void EndFailedBlock(const Context& context) {
  if (Gpu::Thread() != 0) return;
  Gpu::StoreRelaxed(
      reinterpret_cast<ArenaHeader*>(context.arenas[context.rank])->has_failed,
      1U);
  gpu::HoldStream<Gpu>(*context.hold);
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_WAITER_H_
