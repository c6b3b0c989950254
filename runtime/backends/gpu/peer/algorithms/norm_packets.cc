// The algorithm `norm_packets`: an all-reduce with an RMSNorm on the
// low-latency (LL) protocol, with one block for each row.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/ll_norm.h"

namespace coterie::peer {

#define COTERIE_LL_NORM_KERNELS(T, name)                                \
  COTERIE_NARROW_KERNEL(pair_norm_##name, LLNormParams,                 \
                        RunLLNorm<Gpu, T, LLNormForm::kAlignedPair>)    \
  COTERIE_NARROW_KERNEL(two_shot_norm_##name, LLNormParams,             \
                        RunLLNorm<Gpu, T, LLNormForm::kAlignedTwoShot>) \
  COTERIE_NARROW_KERNEL(any_ll_norm_##name, LLNormParams,               \
                        RunLLNorm<Gpu, T, LLNormForm::kAny>)
COTERIE_LL_NORM_KERNELS(F16, f16)
COTERIE_LL_NORM_KERNELS(BF16, bf16)
COTERIE_LL_NORM_KERNELS(float, f32)
#undef COTERIE_LL_NORM_KERNELS

}  // namespace coterie::peer

#else  // The host code.

#include <algorithm>
#include <bit>

#include "runtime/backends/gpu/peer/norm_launch.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"

namespace coterie::peer {
namespace {

const KernelsByType<LLNormParams> kPairNorm("pair_norm", RmsNorm::Takes);
const KernelsByType<LLNormParams> kTwoShotNorm("two_shot_norm", RmsNorm::Takes);
const KernelsByType<LLNormParams> kAnyLLNorm("any_ll_norm", RmsNorm::Takes);

absl::Status LaunchLLNorm(Launcher& launcher, const CollectiveView& view) {
  const uint32_t share = std::max(
      CeilDiv<uint32_t>(view.norm().row_size, view.num_ranks()), kVectorSize);
  LLNormParams params = {
      .rows = DescribeRows(launcher.plan(), view, /*most_rows=*/1),
      .share_bits = static_cast<uint32_t>(std::bit_width(share - 1)),
      .signature = view.signature()};
  const auto& aligned = view.num_ranks() == 2 ? kPairNorm : kTwoShotNorm;
  const auto& kernels = params.rows.is_aligned ? aligned : kAnyLLNorm;
  return launcher.Launch(kernels[view.signature().type], params,
                         view.signature(), params.rows.num_channels);
}

const PeerAlgorithm kNormPackets(
    {.name = "norm_packets",
     .serves = Normalizes,
     .applies_norm = true,
     .can_run =
         [](const Collective& call, const AlgorithmContext& context) {
           return call.signature.row_size() <=
                  LLNormParams::LongestRow(context.num_ranks);
         },
     .needs = "a row of at most 4 KiB for each rank, or 16 KiB with two ranks",
     .max_tuned_bytes = 4 << 20},
    LaunchLLNorm);

}  // namespace
}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
