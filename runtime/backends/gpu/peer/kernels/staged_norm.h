// The kernel that fuses a larger all-reduce with an RMSNorm. In each round a
// channel takes a chunk of rows. Each rank sums its share of them into a slot
// (slot_sum.h), and then normalizes all of them, straight from the ranks'
// slots. A row that is longer than a slot is a chunk by itself, and takes
// several rounds.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/common/kernels/row_norm.h"
#include "runtime/backends/gpu/peer/kernels/norm_params.h"
#include "runtime/backends/gpu/peer/kernels/slot_sum.h"

namespace coterie::peer {

template <typename Gpu, typename T>
class StagedNorm {
 public:
  COTERIE_DEVICE static void Run(const StagedNormParams& params) {
    SlotSum<Gpu, T>::Run(
        params,
        [&](const SlotSum<Gpu, T>& slots) {
          return StagedNorm(slots, params).RunRounds();
        },
        [&](uint32_t index) { PoisonRows<Gpu>(params.rows, index); });
  }

 private:
  COTERIE_DEVICE StagedNorm(const SlotSum<Gpu, T>& slots,
                            const StagedNormParams& params)
      : slots_(slots),
        params_(params),
        normalizer_(params.rows.norm, params.rows.is_aligned,
                    params.rows.rows_per_chunk) {}

  COTERIE_DEVICE bool RunRounds() {
    const uint32_t row_size = params_.rows.norm.row_size;
    const uint32_t slot_size = params_.context.geometry.slot_size;
    return params_.rows.ForEachChunk(
        slots_.channel().index(), [&](uint64_t first_row, uint32_t num_rows) {
          COTERIE_NO_UNROLL
          for (uint32_t begin = 0; begin < row_size; begin += slot_size) {
            const uint32_t length = ClippedLength(begin, slot_size, row_size);
            if (!RunRound({first_row, begin, begin + length}, num_rows))
              return false;
          }
          return true;
        });
  }

  // `first` is the part of the chunk's first row that the round takes.
  COTERIE_DEVICE bool RunRound(const gpu::RowPart& first, uint32_t num_rows) {
    const Channel<Gpu>& channel = slots_.channel();
    const uint32_t num_ranks = channel.num_ranks();
    // Share s of the rows belongs to rank s + `turn`, wrapping around. So the
    // ranks take turns if there are fewer rows than ranks.
    const uint32_t turn = channel.index() + slots_.num_rounds();
    const uint32_t length = first.end - first.begin;
    const uint32_t rows_per_share = CeilDiv(num_rows, num_ranks);
    const uint32_t own_share =
        (channel.rank() + num_ranks - turn % num_ranks) % num_ranks;
    if (!slots_.SumShare(first.row * params_.rows.norm.row_size + first.begin,
                         num_rows * length, own_share, rows_per_share * length))
      return false;
    normalizer_.Run(
        first.row, num_rows, first.begin, first.end, [&](uint32_t index) {
          const uint32_t share = index / rows_per_share;
          return slots_.Incoming(static_cast<int>((share + turn) % num_ranks)) +
                 (index - share * rows_per_share) * length - first.begin;
        });
    return true;
  }

  const SlotSum<Gpu, T>& slots_;
  const StagedNormParams& params_;
  gpu::RowNormalizer<Gpu, T> normalizer_;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_STAGED_NORM_H_
