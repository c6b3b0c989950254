// Collectives on symmetric buffers, with no staging. Between two barriers, the
// ranks work on each other's buffers.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_DIRECT_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_DIRECT_H_

#include <cstdint>

#include "runtime/backends/peer/kernels/lane.h"
#include "runtime/cuda/kernels/reduction.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

// Calls `work(lane, start, size)` for pieces of the lane's part: for all of
// them, or with `is_shared_out` for this rank's only. The first barrier shows
// that every rank's input is ready and its output free, and the second that all
// have finished.
template <typename Gpu, typename Work>
COTERIE_DEVICE void RunDirectly(const Params& params, bool is_shared_out,
                                const Work& work) {
  Lane<Gpu>::Run(params, [&](Lane<Gpu>& lane) {
    if (!lane.Barrier()) return false;
    const uint64_t piece = params.piece;
    const uint64_t step = is_shared_out ? piece * lane.num_ranks() : piece;
    COTERIE_NO_UNROLL
    for (uint64_t start =
             lane.begin() + (is_shared_out ? piece * lane.rank() : 0);
         start < lane.end(); start += step) {
      work(lane, start,
           static_cast<uint32_t>(ClippedLength(start, piece, lane.end())));
    }
    return lane.Barrier();
  });
}

template <typename Gpu>
COTERIE_DEVICE void StoreOnEveryRank(const Lane<Gpu>& lane, uint64_t offset,
                                     uint32_t left, Vector value) {
  const auto store = [&](int rank) {
    cuda::StoreVector(lane.params().recvs[rank] + offset, left, value);
  };
  lane.ForEachPeer(store);
  store(lane.rank());
}

// Only one thread of one rank touches a vector, on any rank, so this works in
// place.
template <typename Gpu, typename T>
COTERIE_DEVICE void ReduceDirectly(const Lane<Gpu>& lane, uint64_t start,
                                   uint32_t size) {
  const Params& params = lane.params();
  cuda::ReduceEachVector<Gpu, T>(
      params.signature.reduction, lane.num_ranks(),
      [&](int rank) { return params.sends[rank] + start; }, size,
      [&](uint32_t at, Vector result) {
        StoreOnEveryRank(lane, start + at, size - at, result);
      });
}

template <typename Gpu, typename T>
COTERIE_DEVICE void DirectAllReduce(const Params& params) {
  RunDirectly<Gpu>(params, true,
                   [](const Lane<Gpu>& lane, uint64_t start, uint32_t size) {
                     ReduceDirectly<Gpu, T>(lane, start, size);
                   });
}

template <typename Gpu>
COTERIE_DEVICE void DirectAllGather(const Params& params) {
  RunDirectly<Gpu>(
      params, false, [&](const Lane<Gpu>& lane, uint64_t start, uint32_t size) {
        cuda::ForEachVector<Gpu>(size, [&](uint32_t at) {
          StoreOnEveryRank(
              lane, lane.rank() * params.size + start + at, size - at,
              cuda::LoadVector(params.send + start + at, size - at));
        });
      });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_DIRECT_H_
