// The peer kernels that several algorithms share, and then each algorithm's own.
// runtime/cuda/kernels/kernel.h explains the macros.
#include "runtime/backends/gpu/peer/kernels/ll.h"
#include "runtime/backends/gpu/peer/kernels/ll_small.h"
#include "runtime/backends/gpu/peer/kernels/staged.h"

namespace coterie::peer {

COTERIE_NARROW_KERNEL(check_calls, CheckParams, CheckCalls<Gpu>)
COTERIE_NARROW_KERNEL(ll_move, ExchangeParams, RunLL<Gpu, void>)
COTERIE_NARROW_KERNEL(ll_fused, FusedParams, RunFused<Gpu>)
COTERIE_KERNEL(staged_move, StagedParams, StagedMove<Gpu>)

#define COTERIE_SMALL_KERNELS(T, name) \
  COTERIE_NARROW_KERNEL(among_2_##name, SmallCallParams, SmallCall<Gpu, T, 2>::Run) \
  COTERIE_NARROW_KERNEL(among_2_long_##name, SmallCallParams, SmallCall<Gpu, T, 2, 4>::Run) \
  COTERIE_NARROW_KERNEL(among_4_##name, SmallCallParams, SmallCall<Gpu, T, 4>::Run) \
  COTERIE_NARROW_KERNEL(among_8_##name, SmallCallParams, SmallCall<Gpu, T, 8>::Run)
COTERIE_SMALL_KERNELS(void, move)
COTERIE_SMALL_KERNELS(F16, sum_f16)
COTERIE_SMALL_KERNELS(BF16, sum_bf16)
COTERIE_SMALL_KERNELS(float, sum_f32)
#undef COTERIE_SMALL_KERNELS

#define COTERIE_REDUCE_KERNELS(enumerator, T, name)                      \
  COTERIE_NARROW_KERNEL(ll_reduce_##name, ExchangeParams, RunLL<Gpu, T>) \
  COTERIE_KERNEL(staged_reduce_##name, StagedParams, StagedReduce<Gpu, T>)
COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_REDUCE_KERNELS)
#undef COTERIE_REDUCE_KERNELS

}  // namespace coterie::peer

#include "runtime/backends/gpu/peer/algorithms/kernel_list.inc"
