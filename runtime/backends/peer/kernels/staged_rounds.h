// Collectives for larger messages. In each round a rank copies into its own
// slot, meets the others at a barrier, and reads their slots until the next
// barrier.
//
// Two slots suffice. A rank refills one two rounds later, by when every rank
// has reached the barrier between, and so has finished reading it.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_STAGED_ROUNDS_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_STAGED_ROUNDS_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/peer/kernels/lane.h"
#include "runtime/cuda/kernels/reduction.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

// The slot to fill before the next barrier.
template <typename Gpu>
COTERIE_DEVICE std::byte* Outgoing(Lane<Gpu>& lane) {
  return lane.base(lane.rank()) +
         lane.params().geometry.slot_offset(lane.counters().num_barriers + 1);
}

// The slot that `rank` filled before the last barrier.
template <typename Gpu>
COTERIE_DEVICE const std::byte* Incoming(Lane<Gpu>& lane, int rank) {
  return lane.base(rank) +
         lane.params().geometry.slot_offset(lane.counters().num_barriers);
}

// Reduces `size` bytes of the message from `start` on: this rank's from its
// input, and the others' from `at` in their slots.
template <typename Gpu, typename T>
COTERIE_DEVICE void ReduceIncoming(Lane<Gpu>& lane, uint64_t start, uint32_t at,
                                   uint32_t size,
                                   std::byte* also_to = nullptr) {
  const Params& params = lane.params();
  const auto input_of = [&](int rank) {
    return rank == lane.rank() ? params.send + start
                               : Incoming(lane, rank) + at;
  };
  cuda::ReduceRange<Gpu, T>(params.signature.reduction, lane.num_ranks(),
                            input_of, size, params.recv + start, also_to);
}

// Calls `round(start, size)` for each slotful of the lane's part, while it
// gives true.
template <typename Gpu, typename Round>
COTERIE_DEVICE bool ForEachSlotful(const Lane<Gpu>& lane, const Round& round) {
  const uint64_t chunk = lane.params().geometry.slot_size;
  for (uint64_t start = lane.begin(); start < lane.end(); start += chunk) {
    if (!round(start, static_cast<uint32_t>(
                          ClippedLength(start, chunk, lane.end())))) {
      return false;
    }
  }
  return true;
}

// Every rank reduces everything: the fewest barriers.
template <typename Gpu, typename T>
COTERIE_DEVICE void OneShotAllReduce(const Params& params) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    return ForEachSlotful(lane, [&](uint64_t start, uint32_t size) {
      cuda::CopyRange<Gpu>(Outgoing(lane), params.send + start, size);
      if (!lane.Barrier()) return false;
      ReduceIncoming<Gpu, T>(lane, start, 0, size);
      return true;
    });
  });
}

// Each rank reduces one piece of every chunk, and the others copy it: the least
// traffic. A slot holds the coming chunk's inputs for the other ranks and, in
// the place left over, this rank's result for the chunk before. So each chunk
// costs one barrier, not two.
template <typename Gpu, typename T>
COTERIE_DEVICE void TwoShotAllReduce(const Params& params) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    const uint32_t piece = params.piece;
    const uint32_t chunk = piece * lane.num_ranks();
    const auto length_at = [&](uint64_t at) {
      return static_cast<uint32_t>(
          ClippedLength<uint64_t>(at, piece, lane.end()));
    };

    for (uint64_t start = lane.begin();; start += chunk) {
      lane.ForEachPeer([&](int peer) {
        const uint64_t at = start + peer * piece;
        cuda::CopyRange<Gpu>(Outgoing(lane) + peer * piece, params.send + at,
                             length_at(at));
      });
      if (!lane.Barrier()) return false;

      const uint32_t own = lane.rank() * piece;
      ReduceIncoming<Gpu, T>(lane, start + own, own, length_at(start + own),
                             Outgoing(lane) + own);
      if (start != lane.begin()) {
        lane.ForEachPeer([&](int peer) {
          const uint64_t at = start - chunk + peer * piece;
          cuda::CopyRange<Gpu>(params.recv + at,
                               Incoming(lane, peer) + peer * piece,
                               length_at(at));
        });
      }
      if (start >= lane.end()) return true;
    }
  });
}

template <typename Gpu>
COTERIE_DEVICE void OneShotAllGather(const Params& params) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    return ForEachSlotful(lane, [&](uint64_t start, uint32_t size) {
      const auto output_of = [&](int rank) {
        return params.recv + rank * params.size + start;
      };
      const std::byte* input = params.send + start;
      std::byte* own = output_of(lane.rank());
      cuda::CopyRange<Gpu>(Outgoing(lane), input, size,
                           own == input ? nullptr : own);
      if (!lane.Barrier()) return false;
      lane.ForEachPeer([&](int peer) {
        cuda::CopyRange<Gpu>(output_of(peer), Incoming(lane, peer), size);
      });
      return true;
    });
  });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_STAGED_ROUNDS_H_
