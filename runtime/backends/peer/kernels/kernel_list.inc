// The peer kernels. See runtime/cuda/kernels/kernel.h.
#include "runtime/backends/peer/kernels/packet_rounds.h"
#include "runtime/backends/peer/kernels/staged_rounds.h"

namespace coterie::peer {

COTERIE_KERNEL(all_gather_packets, Params, PacketAllGather<Gpu>)
COTERIE_KERNEL(all_gather_one_shot, Params, OneShotAllGather<Gpu>)

#define COTERIE_ALL_REDUCE_KERNELS(enumerator, T, name)                        \
  COTERIE_KERNEL(all_reduce_packets_##name, Params, PacketAllReduce<Gpu, T>)   \
  COTERIE_KERNEL(all_reduce_one_shot_##name, Params, OneShotAllReduce<Gpu, T>) \
  COTERIE_KERNEL(all_reduce_two_shot_##name, Params, TwoShotAllReduce<Gpu, T>)
COTERIE_FOR_EACH_ELEMENT_TYPE(COTERIE_ALL_REDUCE_KERNELS)
#undef COTERIE_ALL_REDUCE_KERNELS

}  // namespace coterie::peer
