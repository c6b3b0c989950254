// The nccl backend's kernels. See runtime/cuda/kernels/kernel.h.
#include "runtime/backends/gpu/nccl/kernels/checks.h"
#include "runtime/backends/gpu/nccl/kernels/epilogue.h"
#include "runtime/backends/gpu/nccl/kernels/normalize.h"
#include "runtime/backends/gpu/nccl/kernels/pieces.h"

namespace coterie::nccl {

COTERIE_NARROW_KERNEL(post_calls, PostCallsParams, PostCalls<Gpu>)
COTERIE_NARROW_KERNEL(post_transfers, PostTransfersParams, PostTransfers<Gpu>)
COTERIE_NARROW_KERNEL(vote_to_commit, VoteParams, VoteToCommit<Gpu>)
COTERIE_NARROW_KERNEL(epilogue, EpilogueParams, Epilogue<Gpu>)
COTERIE_KERNEL(stage_pieces, PieceParams, StagePieces<Gpu>)
COTERIE_KERNEL(normalize_f16, NormalizeParams, NormalizeRows<Gpu, F16>)
COTERIE_KERNEL(normalize_bf16, NormalizeParams, NormalizeRows<Gpu, BF16>)
COTERIE_KERNEL(normalize_f32, NormalizeParams, NormalizeRows<Gpu, float>)

#define COTERIE_REDUCE_KERNEL(enumerator, T, name) \
  COTERIE_KERNEL(reduce_pieces_##name, PieceParams, ReducePieces<Gpu, T>)
COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_REDUCE_KERNEL)
#undef COTERIE_REDUCE_KERNEL

}  // namespace coterie::nccl
