// The nccl backend's kernels. See runtime/cuda/kernels/kernel.h.
#include "runtime/backends/nccl/kernels/pieces.h"
#include "runtime/backends/nccl/kernels/signatures.h"

namespace coterie::nccl {

COTERIE_KERNEL(post_signatures, PostParams, PostSignatures<Gpu>)
COTERIE_KERNEL(compare_signatures, CompareParams, CompareSignatures<Gpu>)
COTERIE_KERNEL(stage_pieces, PieceParams, StagePieces<Gpu>)

#define COTERIE_REDUCE_KERNEL(enumerator, T, name) \
  COTERIE_KERNEL(reduce_pieces_##name, PieceParams, ReducePieces<Gpu, T>)
COTERIE_FOR_EACH_ELEMENT_TYPE(COTERIE_REDUCE_KERNEL)
#undef COTERIE_REDUCE_KERNEL

}  // namespace coterie::nccl
