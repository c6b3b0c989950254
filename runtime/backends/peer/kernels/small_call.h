// The commonest small calls, in as few instructions and arguments as it takes:
// each of those that a kernel touches is a cache miss. To other ranks this is
// the same as a PacketRound, so each rank chooses for itself.

#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_SMALL_CALL_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_SMALL_CALL_H_

#include <cstdint>
#include <type_traits>

#include "runtime/backends/peer/kernels/post.h"
#include "runtime/base/ranges.h"
#include "runtime/cuda/kernels/reduction.h"

namespace coterie::peer {

// Gives each rank its word of `words`, and replaces that with the rank's own.
// A word is half of a packet.
template <typename Gpu, int kWidth>
COTERIE_DEVICE void TradeWords(Lane<Gpu>& lane, Post<Gpu>& post, uint32_t index,
                               uint64_t (&words)[kWidth]) {
  if (lane.has_given_up()) return;
  const auto place = [&](int owner, int sender) -> Vector& {
    return post.InboxOf(owner)[sender].halves[index % 2][index / 2];
  };
  const uint32_t peers = ((1U << lane.num_ranks()) - 1) ^ 1U << lane.rank();
  COTERIE_UNROLL
  for (int peer = 0; peer < kWidth; ++peer) {
    if (peers >> peer & 1)
      SendTagged<Gpu>(place(peer, lane.rank()), words[peer], post.tag());
  }
  lane.Await([&] {
    post.LookForDigest();
    Vector loaded[kWidth] = {};
    COTERIE_UNROLL
    for (int peer = 0; peer < kWidth; ++peer) {
      if (peers >> peer & 1)
        loaded[peer] = Gpu::LoadHalves(place(lane.rank(), peer));
    }
    uint32_t missing = 0;
    COTERIE_UNROLL
    for (int peer = 0; peer < kWidth; ++peer) {
      if ((peers >> peer & 1) && !Untag(loaded[peer], post.tag(), words[peer]))
        missing |= 1U << peer;
    }
    return missing;
  });
}

template <typename Gpu>
COTERIE_DEVICE_COLD void PoisonSmallCall(const SmallCallParams& params,
                                         uint32_t index, bool reduces) {
  const uint32_t start = index * params.chunk;
  const uint32_t size = ClippedLength(start, params.chunk, params.size);
  const int num_blocks = reduces ? 1 : params.context.geometry.num_ranks;
  COTERIE_NO_UNROLL
  for (int block = 0; block < num_blocks; ++block) {
    uint64_t* output = params.output + block * params.size;
    // A block that a move leaves in place is right already.
    if (!reduces && output == params.input) continue;
    cuda::Poison<Gpu>(reinterpret_cast<std::byte*>(output + start),
                      size * sizeof(uint64_t));
  }
}

// For up to `kWidth` ranks. It sums elements of T, or moves bytes if T is void.
template <typename Gpu, typename T, int kWidth>
COTERIE_DEVICE void SmallCall(const SmallCallParams& params) {
  const auto trade = [&](Lane<Gpu>& lane) {
    const uint32_t start = lane.index() * params.chunk;
    const uint32_t size = ClippedLength(start, params.chunk, params.size);
    Post<Gpu> post(lane);
    COTERIE_NO_UNROLL
    for (uint32_t index = Gpu::Thread(); index < RoundUp(size, 2U);
         index += Gpu::NumThreads()) {
      uint64_t words[kWidth] = {};
      COTERIE_UNROLL
      for (int rank = 0; rank < kWidth; ++rank) {
        if (rank < lane.num_ranks() && index < size)
          words[rank] =
              params.input[rank * params.input_stride + start + index];
      }
      TradeWords(lane, post, index, words);
      if (index >= size) break;
      uint64_t* output = params.output + start + index;
      if constexpr (std::is_void_v<T>) {
        COTERIE_UNROLL
        for (int rank = 0; rank < kWidth; ++rank) {
          if (rank < lane.num_ranks()) output[rank * params.size] = words[rank];
        }
      } else {
        Vector vectors[kWidth] = {};
        COTERIE_UNROLL
        for (int rank = 0; rank < kWidth; ++rank)
          vectors[rank].low = words[rank];
        *output =
            cuda::SumVectors<T>(Reduction::kSum, lane.num_ranks(), vectors).low;
      }
    }
    return post.End();
  };
  Lane<Gpu>::Run(params.context, params.signature, trade, [&](uint32_t index) {
    PoisonSmallCall<Gpu>(params, index, !std::is_void_v<T>);
  });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_SMALL_CALL_H_
