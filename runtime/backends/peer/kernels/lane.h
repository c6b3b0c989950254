#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LANE_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LANE_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/peer/kernels/layout.h"
#include "runtime/backends/peer/kernels/packet.h"
#include "runtime/base/narrow_float.h"

namespace coterie::peer {

// One thread's view of its block's lane during one kernel: waits that end, the
// comparison of signatures, and the report of a failure. Every thread of the
// block makes the same calls, except for Await.
//
// A kernel never traps. A block that gives up signals nothing more, so no rank
// takes its unfinished work for data, and its lane stays shut for later
// kernels.
template <typename Gpu>
class Lane {
 public:
  // Runs `body(lane)`, which returns false as soon as a method of the lane
  // does.
  template <typename Body>
  COTERIE_DEVICE static void Run(const Params& params, const Body& body) {
    Lane lane(params);
    if (lane.counters_.has_failed != 0) return;
    lane.Announce();
    const bool has_succeeded = body(lane) && lane.Verify();
    // Also keeps the store below behind the other threads' loads of the
    // counters.
    Gpu::Sync();
    if (Gpu::Thread() != 0) return;
    if (has_succeeded) {
      lane.header(params.rank).counters = lane.counters_;
    } else {
      lane.Fail();
    }
  }

  // This block's part of the message is [begin, end).
  COTERIE_DEVICE uint64_t begin() const { return Gpu::Block() * params_.share; }
  COTERIE_DEVICE uint64_t end() const {
    return begin() + ClippedLength(begin(), params_.share, params_.size);
  }

  COTERIE_DEVICE const Params& params() const { return params_; }
  COTERIE_DEVICE int rank() const { return params_.rank; }
  COTERIE_DEVICE int num_ranks() const { return params_.geometry.num_ranks; }
  COTERIE_DEVICE LaneCounters& counters() { return counters_; }

  COTERIE_DEVICE std::byte* base(int rank) const {
    return params_.arenas[rank] + offset_;
  }
  COTERIE_DEVICE LaneHeader& header(int rank) const {
    return *reinterpret_cast<LaneHeader*>(base(rank));
  }

  // Calls `visit(peer)` for the other ranks, starting from a different one on
  // each rank, to spread the load over the links.
  template <typename Visitor>
  COTERIE_DEVICE void ForEachPeer(const Visitor& visit) const {
    COTERIE_NO_UNROLL
    for (int peer = rank() + 1; peer < rank() + num_ranks(); ++peer) {
      visit(peer < num_ranks() ? peer : peer - num_ranks());
    }
  }

  // Shares out the other ranks among the block's threads.
  template <typename Visitor>
  COTERIE_DEVICE void SharePeers(const Visitor& visit) const {
    COTERIE_NO_UNROLL
    for (int peer = Gpu::Thread(); peer < num_ranks();
         peer += Gpu::NumThreads()) {
      if (peer != rank()) visit(peer);
    }
  }

  // Spins until `missing()`, a mask of ranks, is empty. At the deadline or when
  // told to stop, it gives up, and then each later wait of this thread looks
  // only once. The block learns of that at its next Sync.
  template <typename Missing>
  COTERIE_DEVICE void Await(const Missing& missing) {
    Patience patience;
    COTERIE_NO_UNROLL
    for (uint32_t spins = 1;; ++spins) {
      const uint32_t ranks = missing();
      if (ranks == 0) return;
      if (has_given_up_ ||
          (spins % kSpinsPerLook == 0 && HasRunOut(patience))) {
        has_given_up_ = true;
        Gpu::FetchOr(header(rank()).absent_ranks, ranks);
        return;
      }
      Gpu::Relax();
    }
  }

  // A barrier within the block. False if any of its threads has given up.
  COTERIE_DEVICE bool Sync() const { return Gpu::All(!has_given_up_); }

  // Call before first waiting for data, which a rank in another call would
  // never send. With staging, block 0 compares signatures for all: if they
  // differ, it fails the call, and stops the other blocks.
  COTERIE_DEVICE bool Verify() {
    if (!Compares() || is_verified_) return true;
    is_verified_ = true;
    bool agrees = true;
    SharePeers([&](int peer) {
      Halves theirs = {};
      Await([&] { return TryReadSignature(peer, theirs) ? 0 : 1U << peer; });
      agrees = agrees && theirs == BitCast<Halves>(params_.signature);
    });
    return Gpu::All(agrees && !has_given_up_);
  }

  // Orders all that this block did before it ahead of all that the other ranks'
  // blocks do after it. The chain is: any thread here, the first sync, one
  // thread's release store, a peer thread's acquire load, the peer's last sync,
  // any thread there.
  COTERIE_DEVICE bool Barrier() {
    const uint64_t barrier = ++counters_.num_barriers;
    Gpu::Sync();
    SharePeers([&](int peer) {
      Gpu::StoreRelease(header(peer).arrivals[rank()], barrier);
    });
    if (!Verify()) return false;
    SharePeers([&](int peer) {
      uint64_t& arrivals = header(rank()).arrivals[peer];
      Await([&] {
        return Gpu::LoadAcquire(arrivals) >= barrier ? 0 : 1U << peer;
      });
    });
    return Sync();
  }

 private:
  static constexpr uint32_t kSpinsPerLook = 64;
  // Reading host memory is slow, and thousands of threads may be waiting.
  static constexpr uint64_t kStopLookPeriodNs = 2'000'000;
  // Block 0 knows best who is absent, so it gets to the deadline first.
  static constexpr uint64_t kHeadStartNs = 50'000'000;

  struct Halves {
    COTERIE_DEVICE bool operator==(const Halves& other) const {
      return first.low == other.first.low && first.high == other.first.high &&
             second.low == other.second.low && second.high == other.second.high;
    }

    Vector first;
    Vector second;
  };

  struct Patience {
    uint64_t start = 0;
    uint64_t last_look = 0;
  };

  COTERIE_DEVICE explicit Lane(const Params& params)
      : params_(params),
        offset_(Gpu::Block() * params.geometry.lane_size()),
        counters_(header(params.rank).counters) {}

  COTERIE_DEVICE bool Compares() const {
    return Gpu::Block() == 0 || params_.is_direct;
  }

  // A rank reads all signatures of a call before it sends its next one, so two
  // places suffice, and since every call rewrites one, no tag there grows
  // stale.
  COTERIE_DEVICE void Announce() {
    if (!Compares()) return;
    const uint64_t call = ++counters_.num_calls;
    const auto own = BitCast<Halves>(params_.signature);
    SharePeers([&](int peer) {
      Packet* packets = header(peer).signatures[call % 2][rank()];
      SendPacket<Gpu>(packets[0], own.first, TagOf(call));
      SendPacket<Gpu>(packets[1], own.second, TagOf(call));
    });
  }

  COTERIE_DEVICE bool TryReadSignature(int peer, Halves& signature) const {
    const uint64_t call = counters_.num_calls;
    Packet* packets = header(rank()).signatures[call % 2][peer];
    // Both are loaded before either is looked at.
    const bool has_first =
        TryReceivePacket<Gpu>(packets[0], TagOf(call), signature.first);
    const bool has_second =
        TryReceivePacket<Gpu>(packets[1], TagOf(call), signature.second);
    return has_first && has_second;
  }

  COTERIE_DEVICE bool HasRunOut(Patience& patience) const {
    const uint64_t now = Gpu::Nanoseconds();
    if (patience.start == 0 || now < patience.last_look) patience = {now, now};
    if (now - patience.last_look < kStopLookPeriodNs) return false;
    patience.last_look = now;
    return Gpu::LoadRelaxed(params_.report->must_stop) != 0 ||
           now - patience.start >=
               params_.timeout_ns + (Gpu::Block() == 0 ? 0 : kHeadStartNs);
  }

  // On one thread. The first block to fail writes the report, unless the host
  // has asked for the stop and so knows the cause already. A mismatch is left
  // to block 0, which sees it too, and knows which call it is.
  COTERIE_DEVICE void Fail() {
    header(rank()).counters.has_failed = 1;
    Report& report = *params_.report;
    auto& first_lane = *reinterpret_cast<LaneHeader*>(params_.arenas[rank()]);
    const uint32_t absent_ranks = Gpu::LoadRelaxed(header(rank()).absent_ranks);
    const bool is_mismatch = absent_ranks == 0;
    if (Gpu::LoadRelaxed(report.must_stop) != 0 ||
        (is_mismatch && Gpu::Block() != 0) ||
        Gpu::FetchOr(first_lane.is_reporting, 1) != 0) {
      return;
    }
    report.absent_ranks = absent_ranks;
    report.thunk_tag = params_.thunk_tag;
    report.sequence = Gpu::Block() == 0 ? counters_.num_calls : 0;
    COTERIE_NO_UNROLL
    for (int peer = 0; peer < num_ranks(); ++peer) {
      auto signature = BitCast<Halves>(params_.signature);
      if (is_mismatch && peer != rank()) TryReadSignature(peer, signature);
      report.signatures[peer] = BitCast<Signature>(signature);
    }
    // Pairs with the host's acquire load.
    Gpu::StoreRelease(report.failure,
                      is_mismatch ? Failure::kMismatch : Failure::kAbsence);
    Gpu::StoreRelease(report.must_stop, 1U);
  }

  const Params& params_;
  const uint32_t offset_;
  LaneCounters counters_;
  bool has_given_up_ = false;
  bool is_verified_ = false;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LANE_H_
