// The kernels for larger collectives, which stage data in bulk memory (like
// NCCL's Simple protocol). Each channel has three staging buffers, called
// slots, which it uses in turn. In each round a rank copies a chunk into its
// own slot, meets the other ranks at a barrier, and may then read their slots
// until the next barrier. While it waits at the barrier, it fills the next
// round's slot.
//
// Three slots suffice. A rank fills the slot of round r + 3 after it has passed
// the barrier of round r + 1. Every rank has reached that barrier, and so has
// finished reading the slot of round r.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/common/kernels/reduction.h"
#include "runtime/backends/gpu/peer/kernels/channel.h"
#include "runtime/backends/gpu/peer/kernels/poison.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

// The steps that staged algorithms are made of. Each step works on the chunk
// that begins at byte `start`. If the call scatters (sends different data to
// each rank), a slot is divided into one place for each rank. Otherwise the
// slot holds a single chunk, which all ranks read.
template <typename Gpu>
class Stage {
 public:
  // Runs each channel's rounds. `consume(stage, start)` reads the peers' slots
  // for a chunk. With two shots, an empty chunk follows a channel's last one.
  template <typename Consumer>
  COTERIE_DEVICE static void Run(const StagedParams& params, bool copies_own,
                                 const Consumer& consume) {
    Channel<Gpu>::Run(
        params.context, params.call.signature,
        [&](Channel<Gpu>& channel) {
          // A rank that has failed must not refill its slots, because a peer
          // may still be reading them.
          return channel.Sync() &&
                 Stage(channel, params).RunRounds(copies_own, consume);
        },
        [&](uint32_t index) {
          PoisonExchange<Gpu>(params.context, params.call, index);
        });
  }

  // Copies from the other ranks' slots to the output. In a two-shot reduction
  // (see StagedReduce), it copies the slices that those ranks have reduced.
  COTERIE_DEVICE void Collect(uint64_t start) const {
    const bool has_root = call_.signature.operation == Operation::kBroadcast;
    const int num_parts = has_root ? call_.signature.root != channel_.rank()
                                   : channel_.num_ranks() - 1;
    cuda::ForEachPart<Gpu>(num_parts, [&](int part, cuda::Team team) {
      const int peer =
          has_root ? call_.signature.root : channel_.RankAfter(part + 1);
      const Piece output = PieceOf(call_.from[peer], start);
      cuda::CopyRange<Gpu>(
          team, output.data,
          Incoming(peer, call_.has_two_shots ? peer : channel_.rank()),
          output.size, {.outputs = 1});
    });
  }

  // Reduces this rank's input with the peers' slots, into the output. With two
  // shots, the result also goes to this rank's own place in its next slot,
  // where the peers Collect it.
  template <typename T>
  COTERIE_DEVICE void Reduce(uint64_t start) const {
    const int rank = channel_.rank();
    const Piece input = PieceOf(call_.to[rank], start);
    const Piece output = PieceOf(call_.from[rank], start);
    const int num_own = output.size != 0 ? 1 : 0;
    gpu::ReduceRange<Gpu, T>(
        call_.signature.reduction, channel_.num_ranks(),
        [&](int peer) {
          return peer == rank ? input.data : Incoming(peer, rank);
        },
        input.size, num_own + call_.has_two_shots,
        [&](int index) {
          return index < num_own ? output.data : Outgoing(rank);
        },
        call_.is_aligned,
        {.inputs = 1U << rank, .outputs = static_cast<uint32_t>(num_own)});
  }

 private:
  COTERIE_DEVICE Stage(Channel<Gpu>& channel, const StagedParams& params)
      : channel_(channel), call_(params.call), bulk_(params.bulk) {}

  template <typename Consumer>
  COTERIE_DEVICE bool RunRounds(bool copies_own,
                                const Consumer& consume) const {
    const ChunkPlan& chunks = call_.chunks;
    const uint64_t stride = chunks.stride();
    const uint64_t end = chunks.longest + (call_.has_two_shots ? stride : 0);
    COTERIE_NO_UNROLL
    for (uint64_t next = uint64_t{channel_.index()} * chunks.chunk;;
         next += stride) {
      if (next < chunks.longest) FillSlot(next, copies_own);
      if (next >= stride) {
        if (!channel_.AwaitArrivals()) return false;
        consume(*this, next - stride);
        if (next >= end) return true;
      }
      channel_.Arrive(Accesses::kWrites);
    }
  }

  // Fills this rank's slot from the input. With `copies_own`, it also copies
  // the data that the rank sends to itself straight to the output.
  COTERIE_DEVICE void FillSlot(uint64_t start, bool copies_own) const {
    if (call_.scatters) {
      const int num_parts = channel_.num_ranks() - (copies_own ? 0 : 1);
      cuda::ForEachPart<Gpu>(num_parts, [&](int part, cuda::Team team) {
        const int peer = channel_.RankAfter(part + 1);
        const Piece input = PieceOf(call_.to[peer], start);
        const bool is_own = copies_own && peer == channel_.rank();
        cuda::CopyRange<Gpu>(
            team,
            is_own ? PieceOf(call_.from[peer], start).data : Outgoing(peer),
            input.data, input.size, {.inputs = 1, .outputs = is_own});
      });
      return;
    }
    const Piece input = PieceOf(call_.common_input, start);
    std::byte* own = PieceOf(call_.from[channel_.rank()], start).data;
    cuda::SpreadRange<Gpu>(
        cuda::WholeBlock<Gpu>(), input.data, input.size,
        copies_own && own != input.data ? 2 : 1,
        [&](int output) { return output == 0 ? Outgoing(0) : own; },
        call_.is_aligned, {.inputs = 1, .outputs = 0b10});
  }

  COTERIE_DEVICE Piece PieceOf(const Range& range, uint64_t start) const {
    return call_.chunks.PieceOf(range, start);
  }
  COTERIE_DEVICE uint32_t OffsetOf(uint64_t barrier, int place) const {
    return channel_.context().geometry.slot_offset(channel_.index(), barrier) +
           (call_.scatters ? place * call_.chunks.chunk : 0);
  }
  // A place in the slot that this rank fills before it next arrives.
  COTERIE_DEVICE std::byte* Outgoing(int place) const {
    return bulk_.of_rank[channel_.rank()] +
           OffsetOf(channel_.counters().num_barriers + 1, place);
  }
  // A place in the slot that `peer` filled before the last barrier.
  COTERIE_DEVICE std::byte* Incoming(int peer, int place) const {
    return bulk_.of_rank[peer] +
           OffsetOf(channel_.counters().num_barriers, place);
  }

  Channel<Gpu>& channel_;
  const Exchange& call_;
  const BulkAddresses& bulk_;
};

template <typename Gpu>
COTERIE_DEVICE void StagedMove(const StagedParams& params) {
  Stage<Gpu>::Run(
      params, /*copies_own=*/true,
      [](const Stage<Gpu>& stage, uint64_t start) { stage.Collect(start); });
}

// Runs a reduction in one shot or two. With one shot, each rank reduces all the
// data that it needs. That takes the fewest barriers.
//
// With two shots, each rank reduces one slice and the other ranks copy the
// result. That causes the least traffic. The two shots are pipelined: a slot
// holds the next chunk's inputs for the other ranks and, in the rank's own
// place, its result for the previous chunk. So each chunk costs one barrier,
// not two.
template <typename Gpu, typename T>
COTERIE_DEVICE void StagedReduce(const StagedParams& params) {
  Stage<Gpu>::Run(params, /*copies_own=*/false,
                  [&](const Stage<Gpu>& stage, uint64_t start) {
                    stage.template Reduce<T>(start);
                    const uint64_t stride = params.call.chunks.stride();
                    if (params.call.has_two_shots && start >= stride)
                      stage.Collect(start - stride);
                  });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_H_
