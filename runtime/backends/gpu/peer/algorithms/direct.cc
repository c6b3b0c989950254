// The algorithm `direct`: ranks read and write each other's symmetric buffers,
// with no staging.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/direct.h"

namespace coterie::peer {

COTERIE_KERNEL(direct_spread, DirectParams, DirectSpread<Gpu>)
COTERIE_KERNEL(direct_fetch, DirectParams, DirectFetch<Gpu>)
#define COTERIE_DIRECT_REDUCE(enumerator, T, name) \
  COTERIE_KERNEL(direct_reduce_##name, DirectParams, DirectReduce<Gpu, T>)
COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_DIRECT_REDUCE)
#undef COTERIE_DIRECT_REDUCE

}  // namespace coterie::peer

#else  // The host code.

#include <algorithm>

#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const Kernel<DirectParams> kDirectSpread("direct_spread");
const Kernel<DirectParams> kDirectFetch("direct_fetch");
const KernelsByType<DirectParams> kDirectReduce("direct_reduce");

// If the kernel has an output for each rank, rotates the lists so that each
// rank starts with the next rank. That spreads the load over the links. It also
// puts the rank itself last, where it is easy to leave out if its own data is
// already in place.
void StaggerOutputs(const CollectiveView& view, DirectParams& params) {
  if (params.num_outputs != view.num_ranks()) return;
  const auto rotate = [&](std::byte** ranges) {
    std::rotate(ranges, ranges + view.rank() + 1, ranges + view.num_ranks());
  };
  rotate(params.outputs);
  if (Scatters(view.operation()) && Gathers(view.operation())) {
    rotate(params.inputs);
  } else if (!Reduces(view.operation()) &&
             params.outputs[params.num_outputs - 1] == params.inputs[0]) {
    --params.num_outputs;
  }
}

absl::Status LaunchDirect(Launcher& launcher, const CollectiveView& view) {
  const Signature& signature = view.signature();
  DirectParams params = {};
  DescribeDirect(launcher.plan(), view, params);
  StaggerOutputs(view, params);
  const auto move = Scatters(view.operation()) ? kDirectFetch : kDirectSpread;
  return launcher.Launch(
      Reduces(view.operation()) ? kDirectReduce[signature.reduced_as()] : move,
      params, signature, params.chunks.num_channels);
}

const PeerAlgorithm kDirect({.name = "direct",
                             .serves = CanBeSymmetric,
                             .needs_symmetric_buffers = true},
                            LaunchDirect);

}  // namespace
}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
