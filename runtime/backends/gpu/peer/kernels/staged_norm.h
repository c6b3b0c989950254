// The kernel that fuses a larger all-reduce with an RMSNorm. In each round a
// channel takes a chunk of rows through three steps:
//
// 1. Each rank makes its input available. It either copies the chunk to a
//    staging slot, or signals that its symmetric input is ready.
// 2. Each rank sums its share of the rows into its next slot.
// 3. Each rank normalizes all the rows, straight from the ranks' slots.
//
// The slots are used in turn, as staged.h explains. A row that is longer than a
// slot is a chunk by itself, and takes several rounds.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/common/kernels/reduction.h"
#include "runtime/backends/gpu/common/kernels/row_norm.h"
#include "runtime/backends/gpu/peer/kernels/channel.h"
#include "runtime/backends/gpu/peer/kernels/norm_params.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

template <typename Gpu, typename T>
class StagedNorm {
 public:
  COTERIE_DEVICE static void Run(const StagedNormParams& params) {
    int num_rounds = -1;  // The finished rounds, once the first has begun.
    Channel<Gpu>::Run(
        params.context, params.signature,
        [&](Channel<Gpu>& channel) {
          // A rank that has failed must not refill its slots, because a peer
          // may still be reading them.
          if (!channel.Sync()) return false;
          num_rounds = 0;
          return StagedNorm(channel, params).RunRounds(num_rounds);
        },
        [&](uint32_t index) {
          // An output may be the input that the peers are reading.
          if (IsDirect(params) && num_rounds >= 0)
            Channel<Gpu>::WithdrawBuffers(params.context, index, num_rounds);
          PoisonRows<Gpu>(params.rows, index);
        });
  }

 private:
  COTERIE_DEVICE StagedNorm(Channel<Gpu>& channel,
                            const StagedNormParams& params)
      : channel_(channel),
        params_(params),
        normalizer_(params.rows.norm, params.rows.is_aligned,
                    params.rows.rows_per_chunk) {}

  COTERIE_DEVICE static bool IsDirect(const StagedNormParams& params) {
    return params.inputs[0] != nullptr;
  }

  COTERIE_DEVICE bool RunRounds(int& num_rounds) {
    const uint32_t row_size = params_.rows.norm.row_size;
    const uint32_t slot_size = params_.context.geometry.slot_size;
    return params_.rows.ForEachChunk(
        channel_.index(), [&](uint64_t first_row, uint32_t num_rows) {
          COTERIE_NO_UNROLL
          for (uint32_t begin = 0; begin < row_size; begin += slot_size) {
            const uint32_t length = ClippedLength(begin, slot_size, row_size);
            if (!RunRound({first_row, begin, begin + length}, num_rows,
                          channel_.index() + num_rounds))
              return false;
            ++num_rounds;
          }
          return true;
        });
  }

  // `first` is the part of the chunk's first row that the round takes. Share s
  // of the rows belongs to rank s + `turn`, wrapping around. So the ranks take
  // turns if there are fewer rows than ranks.
  COTERIE_DEVICE bool RunRound(const gpu::RowPart& first, uint32_t num_rows,
                               uint32_t turn) {
    const uint32_t num_ranks = channel_.num_ranks();
    const uint32_t length = first.end - first.begin;
    const uint32_t rows_per_share = CeilDiv(num_rows, num_ranks);
    const uint32_t own_share =
        (channel_.rank() + num_ranks - turn % num_ranks) % num_ranks;
    if (!SumShare(first.row * params_.rows.norm.row_size + first.begin,
                  num_rows * length, own_share, rows_per_share * length))
      return false;
    normalizer_.Run(
        first.row, num_rows, first.begin, first.end, [&](uint32_t index) {
          const uint32_t share = index / rows_per_share;
          return Incoming(static_cast<int>((share + turn) % num_ranks)) +
                 (index - share * rows_per_share) * length - first.begin;
        });
    return true;
  }

  // Runs the first two steps for the `size` bytes of input at `start`.
  COTERIE_DEVICE bool SumShare(uint64_t start, uint32_t size, uint32_t share,
                               uint32_t share_size) {
    const std::byte* input = params_.rows.input + start;
    const uint32_t begin = ClippedLength(0U, share * share_size, size);
    const uint32_t end = begin + ClippedLength(begin, share_size, size);
    if (IsDirect(params_)) {
      if (!channel_.AwaitReadyFlags()) return false;
    } else {
      // No other rank reads this rank's own share.
      COTERIE_NO_UNROLL
      for (int side = 0; side < 2; ++side) {
        const uint32_t at = side == 0 ? 0 : end;
        cuda::CopyRange<Gpu>(cuda::WholeBlock<Gpu>(), Outgoing() + at,
                             input + at, side == 0 ? begin : size - end,
                             {.inputs = 1});
      }
      if (!channel_.Barrier(Accesses::kWrites)) return false;
    }
    gpu::ReduceRange<Gpu, T>(
        Reduction::kSum, channel_.num_ranks(),
        [&](int rank) -> const std::byte* {
          if (IsDirect(params_)) return params_.inputs[rank] + start + begin;
          return (rank == channel_.rank() ? input : Incoming(rank)) + begin;
        },
        end - begin, 1, [&](int) { return Outgoing(); },
        params_.rows.is_aligned,
        {.inputs = IsDirect(params_) ? ~0U : 1U << channel_.rank()});
    return channel_.Barrier(Accesses::kWrites);
  }

  COTERIE_DEVICE std::byte* SlotOf(int rank, uint64_t barrier) const {
    return params_.bulk.of_rank[rank] +
           params_.context.geometry.slot_offset(channel_.index(), barrier);
  }
  // The slot that this rank fills before its next barrier.
  COTERIE_DEVICE std::byte* Outgoing() const {
    return SlotOf(channel_.rank(), channel_.counters().num_barriers + 1);
  }
  // The slot that `rank` filled before the last barrier.
  COTERIE_DEVICE const std::byte* Incoming(int rank) const {
    return SlotOf(rank, channel_.counters().num_barriers);
  }

  Channel<Gpu>& channel_;
  const StagedNormParams& params_;
  gpu::RowNormalizer<Gpu, T> normalizer_;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_
