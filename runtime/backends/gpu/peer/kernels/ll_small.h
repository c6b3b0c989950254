// Kernels of the low-latency (LL) protocol for the commonest small calls. They
// have as few instructions and arguments as possible, since fetching either
// misses the cache. They send and receive exactly what an LLRound (ll.h) does,
// so each rank may choose for itself which of the two kernels to launch.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_SMALL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_SMALL_H_

#include <cstdint>
#include <type_traits>

#include "runtime/backends/gpu/common/kernels/reduction.h"
#include "runtime/backends/gpu/peer/kernels/ll_buffer.h"
#include "runtime/base/ranges.h"

namespace coterie::peer {

// Exchanges one 64-bit word per thread with each of up to `kWidth` ranks. A
// word travels as one LL line (ll_packet.h). `index` is the word's position in
// the chunk.
template <typename Gpu, int kWidth>
class WordExchange {
 public:
  COTERIE_DEVICE WordExchange(Channel<Gpu>& channel, LLBuffer<Gpu>& ll)
      : channel_(channel),
        ll_(ll),
        peers_(((1U << channel.num_ranks()) - 1) ^ 1U << channel.rank()) {}

  // Sends each peer its entry of `words`.
  COTERIE_DEVICE void Send(uint32_t index,
                           const uint64_t (&words)[kWidth]) const {
    if (channel_.has_given_up()) return;
    COTERIE_UNROLL
    for (int peer = 0; peer < kWidth; ++peer) {
      if (peers_ >> peer & 1) {
        StoreLine<Gpu>(Place(peer, channel_.rank(), index), words[peer],
                       ll_.flag());
      }
    }
  }

  // Replaces each peer's entry of `words` with the word that the peer has sent.
  COTERIE_DEVICE void Receive(uint32_t index, uint64_t (&words)[kWidth]) const {
    channel_.Await([&] {
      ll_.LookForDigest();
      Vector loaded[kWidth] = {};
      COTERIE_UNROLL
      for (int peer = 0; peer < kWidth; ++peer) {
        if (peers_ >> peer & 1)
          loaded[peer] = Gpu::LoadHalves(Place(channel_.rank(), peer, index));
      }
      uint32_t missing = 0;
      COTERIE_UNROLL
      for (int peer = 0; peer < kWidth; ++peer) {
        if ((peers_ >> peer & 1) &&
            !UnpackLine(loaded[peer], ll_.flag(), words[peer]))
          missing |= 1U << peer;
      }
      return missing;
    });
  }

 private:
  COTERIE_DEVICE Vector& Place(int owner, int sender, uint32_t index) const {
    return ll_.SlotsOn(owner)[sender].halves[index % 2][index / 2];
  }

  Channel<Gpu>& channel_;
  LLBuffer<Gpu>& ll_;
  const uint32_t peers_;
};

template <typename Gpu>
COTERIE_DEVICE_COLD void PoisonSmallCall(const SmallCallParams& params,
                                         uint32_t index, bool reduces) {
  const uint32_t start = index * params.chunk;
  const uint32_t size = ClippedLength(start, params.chunk, params.size);
  const int num_blocks = reduces ? 1 : params.context.geometry.num_ranks;
  COTERIE_NO_UNROLL
  for (int block = 0; block < num_blocks; ++block) {
    uint64_t* output = params.output + block * params.size;
    // In an in-place call, this rank's own part of the output is already right.
    if (!reduces && output == params.input) continue;
    gpu::Poison<Gpu>(reinterpret_cast<std::byte*>(output + start),
                     size * sizeof(uint64_t));
  }
}

// Sums elements of T, or moves bytes if T is void, among up to `kWidth` ranks.
template <typename Gpu, typename T, int kWidth>
COTERIE_DEVICE void SmallCall(const SmallCallParams& params) {
  // A thread block that runs only the signature check starts past the end of
  // the data, and so has no words.
  const uint32_t block = Gpu::Block();
  const uint32_t num_spare_blocks = params.context.num_spare_blocks;
  const uint32_t start = block < num_spare_blocks
                             ? params.size
                             : (block - num_spare_blocks) * params.chunk;
  const uint32_t size = ClippedLength(start, params.chunk, params.size);
  uint64_t words[kWidth];
  const auto load = [&](uint32_t index) {
    COTERIE_UNROLL
    for (int rank = 0; rank < kWidth; ++rank) {
      words[rank] =
          rank < params.context.geometry.num_ranks && index < size
              ? params.input[rank * params.input_stride + start + index]
              : 0;
    }
  };
  // This load comes first, so that it overlaps the channel's loads of its own
  // state.
  load(Gpu::Thread());

  const auto run_round = [&](Channel<Gpu>& channel) {
    LLBuffer<Gpu> ll(channel);
    const WordExchange<Gpu, kWidth> exchange(channel, ll);
    // A peer's LLRound waits for whole packets, which have two words.
    const uint32_t end = RoundUp(size, 2U);
    uint32_t index = Gpu::Thread();
    if (index < end) exchange.Send(index, words);
    ll.SendDigest();
    COTERIE_NO_UNROLL
    while (index < end) {
      exchange.Receive(index, words);
      if (index >= size) break;
      uint64_t* output = params.output + start + index;
      if constexpr (std::is_void_v<T>) {
        COTERIE_UNROLL
        for (int rank = 0; rank < kWidth; ++rank) {
          if (rank < channel.num_ranks())
            output[rank * params.size] = words[rank];
        }
      } else {
        Vector vectors[kWidth] = {};
        COTERIE_UNROLL
        for (int rank = 0; rank < kWidth; ++rank)
          vectors[rank].low = words[rank];
        *output =
            gpu::SumVectors<T>(Reduction::kSum, channel.num_ranks(), vectors)
                .low;
      }
      index += Gpu::NumThreads();
      if (index >= end) break;
      load(index);
      exchange.Send(index, words);
    }
    return ll.End();
  };
  Channel<Gpu>::Run(params.context, params.signature, run_round,
                    [&](uint32_t index) {
                      PoisonSmallCall<Gpu>(params, index, !std::is_void_v<T>);
                    });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_SMALL_H_
