// Collectives for small messages. Each rank pushes its input to all the others
// as packets, and polls only its own memory: one trip over the link, and no
// fence.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_ROUNDS_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_ROUNDS_H_

#include <cstdint>

#include "runtime/backends/peer/kernels/lane.h"
#include "runtime/backends/peer/kernels/packet.h"
#include "runtime/cuda/kernels/reduction.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

template <typename Gpu>
COTERIE_DEVICE Packet* InboxOf(const Lane<Gpu>& lane, int rank,
                               uint64_t round) {
  return reinterpret_cast<Packet*>(lane.base(rank) +
                                   lane.params().geometry.inbox_offset(round));
}

// A packet that no later round overwrote would look new when its tag came round
// again, so twice in a period a rank wipes each inbox. The next round's inbox
// is idle now: this rank has read it, and no peer writes to it before it has
// this round's packets, which the fence keeps behind the wipe.
template <typename Gpu>
COTERIE_DEVICE void WipeStaleTags(const Lane<Gpu>& lane, uint64_t round) {
  if ((round + 2) % (kTagPeriod / 2) >= 2) return;
  auto* inbox =
      reinterpret_cast<Vector*>(InboxOf(lane, lane.rank(), round + 1));
  cuda::ForEachVector<Gpu>(
      lane.params().geometry.inbox_size(),
      [&](uint32_t at) { Gpu::StoreHalves(inbox[at / kVectorSize], {}); });
  Gpu::Fence();
  Gpu::Sync();
}

// Sends the lane's part of the message, and calls `consume(offset, left,
// fetch)` for each vector of it. `left` bytes remain from `offset`, and `fetch`
// waits for the ranks' vectors, as ReduceVector expects.
//
// Two inboxes suffice. A rank writes to one again two rounds later, by when it
// has had a packet of the round between from every rank, sent after that rank's
// block had finished reading.
template <typename Gpu, typename Consumer>
COTERIE_DEVICE bool ExchangePackets(Lane<Gpu>& lane, const Consumer& consume) {
  const Params& params = lane.params();
  const uint32_t per_rank = params.geometry.packets_per_rank;
  const uint64_t chunk = per_rank * kVectorSize;

  for (uint64_t start = lane.begin(); start < lane.end(); start += chunk) {
    const auto size =
        static_cast<uint32_t>(ClippedLength(start, chunk, lane.end()));
    const uint64_t round = ++lane.counters().num_packet_rounds;
    const uint32_t tag = TagOf(round);
    WipeStaleTags(lane, round);

    cuda::ForEachVector<Gpu>(size, [&](uint32_t at) {
      const Vector own = cuda::LoadVector(params.send + start + at, size - at);
      const uint32_t index = lane.rank() * per_rank + at / kVectorSize;
      lane.ForEachPeer([&](int peer) {
        SendPacket<Gpu>(InboxOf(lane, peer, round)[index], own, tag);
      });
    });
    if (!lane.Verify()) return false;

    cuda::ForEachVector<Gpu>(size, [&](uint32_t at) {
      const Vector own = cuda::LoadVector(params.send + start + at, size - at);
      Packet* packets = InboxOf(lane, lane.rank(), round) + at / kVectorSize;
      consume(start + at, size - at, [&](int first, cuda::Fetched& fetched) {
        lane.Await([&] {
          uint32_t missing = 0;
          COTERIE_UNROLL
          for (int i = 0; i < cuda::kRanksPerFetch; ++i) {
            const int rank = first + i;
            if (rank == lane.rank() || rank >= lane.num_ranks()) {
              fetched[i] = own;
            } else if (!TryReceivePacket<Gpu>(packets[rank * per_rank], tag,
                                              fetched[i])) {
              missing |= 1U << rank;
            }
          }
          return missing;
        });
      });
    });
    if (!lane.Sync()) return false;
  }
  return true;
}

template <typename Gpu, typename T>
COTERIE_DEVICE void PacketAllReduce(const Params& params) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    return ExchangePackets(
        lane, [&](uint64_t offset, uint32_t left, const auto& fetch) {
          cuda::StoreVector(params.recv + offset, left,
                            cuda::ReduceVector<T>(params.signature.reduction,
                                                  lane.num_ranks(), fetch));
        });
  });
}

template <typename Gpu>
COTERIE_DEVICE void PacketAllGather(const Params& params) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    return ExchangePackets(lane, [&](uint64_t offset, uint32_t left,
                                     const auto& fetch) {
      COTERIE_NO_UNROLL
      for (int first = 0; first < lane.num_ranks();
           first += cuda::kRanksPerFetch) {
        cuda::Fetched fetched = {};
        fetch(first, fetched);
        COTERIE_UNROLL
        for (int i = 0; i < cuda::kRanksPerFetch; ++i) {
          if (first + i >= lane.num_ranks()) break;
          cuda::StoreVector(params.recv + (first + i) * params.size + offset,
                            left, fetched[i]);
        }
      }
    });
  });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_ROUNDS_H_
