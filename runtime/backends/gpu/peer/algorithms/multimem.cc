// The algorithm `multimem`, which NCCL calls NVLS. It works like `direct`, but
// the NVSwitch adds and broadcasts through multicast addresses.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/multimem.h"

namespace coterie::peer {

COTERIE_KERNEL(multimem_spread, DirectParams, MultimemSpread<Gpu>)
COTERIE_KERNEL(multimem_reduce_f16, DirectParams, MultimemReduce<Gpu, F16>)
COTERIE_KERNEL(multimem_reduce_bf16, DirectParams, MultimemReduce<Gpu, BF16>)
COTERIE_KERNEL(multimem_reduce_f32, DirectParams, MultimemReduce<Gpu, float>)

}  // namespace coterie::peer

#else  // The host code.

#include "runtime/backends/gpu/peer/peer_algorithm.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {
namespace {

const Kernel<DirectParams> kMultimemSpread("multimem_spread");
const KernelsByType<DirectParams> kMultimemReduce("multimem_reduce",
                                                  IsCommonFloat);

// NVLS adds in an order of its own, so it may not reduce reproducible calls.
bool MayUseNvls(const Collective& call, bool is_reproducible) {
  const auto has_multicast = [](const SymmetricMemory* window) {
    return window == nullptr || window->multicast != nullptr;
  };
  return !(is_reproducible && Reduces(call.signature.operation)) &&
         has_multicast(call.send_window) && has_multicast(call.recv_window);
}

// Whether each block of the call's symmetric buffers is aligned to a Vector.
// All ranks get the same answer, since each checks every rank's address, and a
// range has the same alignment in every process that maps it.
bool HasAlignedBlocks(const Collective& call, int num_ranks) {
  const Signature& signature = call.signature;
  const bool has_blocks =
      MessageSize(signature, num_ranks) != signature.bytes();
  if (has_blocks && signature.bytes() % kVectorSize != 0) return false;
  for (int rank = 0; rank < num_ranks; ++rank) {
    if ((call.send_window != nullptr &&
         !cuda::IsAligned(call.SendOn(rank), kVectorSize)) ||
        (call.recv_window != nullptr &&
         !cuda::IsAligned(call.RecvOn(rank), kVectorSize))) {
      return false;
    }
  }
  return true;
}

// Without NVLS the kernels loop over the ranks. That is slower than `direct`,
// so it happens only if the option `algorithm` forces `multimem`.
bool CanRunMultimem(const Collective& call, const AlgorithmContext& context) {
  const Signature& signature = call.signature;
  const bool has_kernel =
      !Reduces(signature.operation) ||
      (signature.reduction == Reduction::kSum && IsCommonFloat(signature.type));
  return has_kernel &&
         (context.is_forced || MayUseNvls(call, context.is_reproducible)) &&
         HasAlignedBlocks(call, context.num_ranks);
}

constexpr char kMultimemNeeds[] =
    "a window with multicast and blocks aligned to 16 bytes, and reduces only "
    "sums of f32, f16 and bf16, without the option reproducible";

// The multicast address that corresponds to an address in this rank's range.
std::byte* MulticastOf(const SymmetricMemory* window, const std::byte* own) {
  if (window == nullptr || own == nullptr) return nullptr;
  return window->multicast + (own - window->data());
}

absl::Status LaunchMultimem(Launcher& launcher, const CollectiveView& view) {
  const Signature& signature = view.signature();
  DirectParams params = {};
  DescribeDirect(launcher.plan(), view, params);
  if (MayUseNvls(view.call(), launcher.is_reproducible())) {
    params.multicast_input =
        MulticastOf(view.call().send_window, params.inputs[view.rank()]);
    params.multicast_output =
        MulticastOf(view.call().recv_window, params.outputs[view.rank()]);
  }
  return launcher.Launch(Reduces(view.operation())
                             ? kMultimemReduce[signature.type]
                             : kMultimemSpread,
                         params, signature, params.chunks.num_channels);
}

const PeerAlgorithm kMultimem({.name = "multimem",
                               .serves =
                                   [](Operation operation) {
                                     return !IsPairwise(operation) &&
                                            !HasBlockList(operation);
                                   },
                               .needs_symmetric_buffers = true,
                               .can_run = CanRunMultimem,
                               .needs = kMultimemNeeds,
                               .forced_fallback = "direct",
                               .is_tuned_only_on_separate_gpus = true},
                              LaunchMultimem);

}  // namespace
}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
