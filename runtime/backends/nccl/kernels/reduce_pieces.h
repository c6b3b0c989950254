#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_KERNELS_REDUCE_PIECES_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_KERNELS_REDUCE_PIECES_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/kernels/reduction.h"

namespace coterie::nccl {

// What one block reduces.
inline constexpr uint32_t kBytesPerBlock = 16 << 10;

struct ReduceParams {
  // Rank r's piece is at `received + r * stride`, except for this rank's.
  const std::byte* received;
  const std::byte* own;
  std::byte* output;
  uint32_t stride;
  uint32_t size;
  int32_t rank;
  int32_t num_ranks;
  Reduction reduction;
};

template <typename Gpu, typename T>
COTERIE_DEVICE void ReducePieces(const ReduceParams& params) {
  const uint32_t start = Gpu::Block() * kBytesPerBlock;
  const auto input_of = [&](int rank) {
    return (rank == params.rank ? params.own
                                : params.received + rank * params.stride) +
           start;
  };
  cuda::ReduceRange<Gpu, T>(params.reduction, params.num_ranks, input_of,
                            ClippedLength(start, kBytesPerBlock, params.size),
                            params.output + start);
}

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_KERNELS_REDUCE_PIECES_H_
