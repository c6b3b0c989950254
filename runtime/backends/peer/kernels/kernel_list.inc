// The peer kernels. See runtime/cuda/kernels/kernel.h.
#include "runtime/backends/peer/kernels/direct.h"
#include "runtime/backends/peer/kernels/multimem.h"
#include "runtime/backends/peer/kernels/packet_rounds.h"
#include "runtime/backends/peer/kernels/staged_rounds.h"

namespace coterie::peer {

COTERIE_KERNEL(all_gather_packets, Params, PacketAllGather<Gpu>)
COTERIE_KERNEL(all_gather_one_shot, Params, OneShotAllGather<Gpu>)
COTERIE_KERNEL(all_gather_direct, Params, DirectAllGather<Gpu>)

COTERIE_KERNEL(all_reduce_multimem_f16, Params, MultimemAllReduce<Gpu, F16>)
COTERIE_KERNEL(all_reduce_multimem_bf16, Params, MultimemAllReduce<Gpu, BF16>)
COTERIE_KERNEL(all_reduce_multimem_f32, Params, MultimemAllReduce<Gpu, float>)

#define COTERIE_ALL_REDUCE_KERNELS(enumerator, T, name)                        \
  COTERIE_KERNEL(all_reduce_packets_##name, Params, PacketAllReduce<Gpu, T>)   \
  COTERIE_KERNEL(all_reduce_one_shot_##name, Params, OneShotAllReduce<Gpu, T>) \
  COTERIE_KERNEL(all_reduce_two_shot_##name, Params, TwoShotAllReduce<Gpu, T>) \
  COTERIE_KERNEL(all_reduce_direct_##name, Params, DirectAllReduce<Gpu, T>)
COTERIE_FOR_EACH_ELEMENT_TYPE(COTERIE_ALL_REDUCE_KERNELS)
#undef COTERIE_ALL_REDUCE_KERNELS

}  // namespace coterie::peer
