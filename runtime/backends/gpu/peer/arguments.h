// Turns a call into the arguments of the kernels that several algorithms share.
// Each function leaves the Context for the Launcher to fill in.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_ARGUMENTS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_ARGUMENTS_H_

#include <cstdint>

#include "runtime/backends/gpu/peer/kernels/params.h"
#include "runtime/backends/gpu/peer/plan.h"
#include "runtime/collective/collective_view.h"

namespace coterie::peer {

// How many times data crosses between the ranks. With one shot, each rank
// receives all the data that it needs. With two shots, a reduction is a
// reduce-scatter followed by an all-gather.
enum class Shots : uint8_t { kOne, kTwo };

// Fills in `exchange`, for the low-latency (LL) and the staged kernels. It must
// start out zeroed.
void DescribeExchange(const Plan& plan, const CollectiveView& view, Shots shots,
                      ChunkLimits limits, Exchange& exchange);

// Returns whether a kernel of ll_small.h can stand in for the general LL
// kernel, and if so fills in `params`.
bool DescribeSmallCall(const Plan& plan, const Exchange& call,
                       SmallCallParams& params);

// Fills in `params`, except for the multicast addresses, for the kernels that
// work on symmetric buffers. It must start out zeroed.
void DescribeDirect(const Plan& plan, const CollectiveView& view,
                    DirectParams& params);

// Likewise for a reduction to all ranks that reads symmetric inputs, and writes
// its result to the start of each rank's `outputs`. A failure poisons nothing.
void DescribeDirectSum(const Plan& plan, const CollectiveView& view,
                       const BulkAddresses& outputs, DirectParams& params);

// Whether reductions of `type` have an NVLS kernel and a small LL kernel, and
// can share a launch with other calls. RunFused, in kernels/ll.h, must have a
// branch for each of these types.
inline bool IsCommonFloat(ElementType type) {
  return type == ElementType::kF32 || type == ElementType::kF16 ||
         type == ElementType::kBF16;
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_ARGUMENTS_H_
