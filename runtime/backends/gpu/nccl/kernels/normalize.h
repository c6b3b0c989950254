// The kernel that normalizes rows after an ordered reduction has summed them.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_KERNELS_NORMALIZE_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_KERNELS_NORMALIZE_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/common/kernels/row_norm.h"
#include "runtime/base/ranges.h"

namespace coterie::nccl {

struct NormalizeParams {
  RmsNorm norm;
  const std::byte* sums;
  uint32_t num_rows;
  uint32_t rows_per_block;
  bool is_aligned;
};

template <typename Gpu, typename T>
COTERIE_DEVICE void NormalizeRows(const NormalizeParams& params) {
  const uint32_t row_size = params.norm.row_size;
  const uint32_t first = Gpu::Block() * params.rows_per_block;
  gpu::RowNormalizer<Gpu, T>(params.norm, params.is_aligned,
                             params.rows_per_block)
      .Run(first, ClippedLength(first, params.rows_per_block, params.num_rows),
           0, row_size, [&](uint32_t index) {
             return params.sums + uint64_t{first + index} * row_size;
           });
}

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_KERNELS_NORMALIZE_H_
