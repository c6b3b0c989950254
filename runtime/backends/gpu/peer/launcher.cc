// Launches the kernels of kernels/kernel_list.inc, which algorithms share. It
// also fuses a group's low-latency (LL) calls, by running them in one kernel.
#include "runtime/backends/gpu/peer/launcher.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/base/digest.h"

namespace coterie::peer {
namespace {

const Kernel<CheckParams> kCheckCalls("check_calls");
const Kernel<ExchangeParams> kLLMove("ll_move");
const KernelsByType<ExchangeParams> kLLReduce("ll_reduce");
const Kernel<FusedParams> kLLFused("ll_fused");
const Kernel<StagedParams> kStagedMove("staged_move");
const KernelsByType<StagedParams> kStagedReduce("staged_reduce");

// The kernels of kernels/ll_small.h for some number of ranks.
struct SmallKernels {
  SmallKernels(const char* move_name, const char* sum_prefix) noexcept
      : move(move_name), sum(sum_prefix, IsCommonFloat) {}

  Kernel<SmallCallParams> move;
  KernelsByType<SmallCallParams> sum;
};
const SmallKernels kAmongTwo("among_2_move", "among_2_sum");
const SmallKernels kAmongTwoLong("among_2_long_move", "among_2_long_sum");
const SmallKernels kAmongFour("among_4_move", "among_4_sum");
const SmallKernels kAmongEight("among_8_move", "among_8_sum");

Kernel<SmallCallParams> SmallKernelFor(const Exchange& call, int num_ranks) {
  // Each of a pair's kernels covers its longest chunk in one step.
  const bool is_long = call.chunks.chunk > LLSlot::kCapacity / 2;
  const SmallKernels& kernels = num_ranks > 4   ? kAmongEight
                                : num_ranks > 2 ? kAmongFour
                                : is_long       ? kAmongTwoLong
                                                : kAmongTwo;
  return call.reduces ? kernels.sum[call.signature.type] : kernels.move;
}

}  // namespace

uint64_t Launcher::DigestOf(absl::Span<const Signature> calls) {
  Digest digest;
  for (const Signature& call : calls) {
    for (const uint64_t word : std::bit_cast<SignatureWords>(call).at)
      digest.Add(word);
  }
  return digest.value();
}

absl::Status Launcher::LaunchCheck(absl::Span<const Signature> calls,
                                   gpu::StartMark start) {
  COTERIE_RETURN_IF_ERROR(Flush());
  while (!calls.empty()) {
    const auto part = calls.subspan(0, kMaxFusedCalls);
    calls.remove_prefix(part.size());
    CheckParams params = {.context = context_,
                          .start = calls.empty() ? start : gpu::StartMark{},
                          .num_calls = static_cast<int32_t>(part.size())};
    std::ranges::copy(part, params.calls);
    params.context.digest = DigestOf(part);
    COTERIE_RETURN_IF_ERROR(
        module_->Launch(kCheckCalls.index, &params, plan_.GridOf(1), stream_));
  }
  return absl::OkStatus();
}

absl::Status Launcher::MapBulk() {
  COTERIE_ASSIGN_OR_RETURN(bulk_, map_bulk_(Duration(context_.timeout_ns)));
  map_bulk_ = nullptr;
  return absl::OkStatus();
}

absl::Status Launcher::LaunchStaged(const CollectiveView& view, Shots shots) {
  COTERIE_RETURN_IF_ERROR(EnsureBulk());
  StagedParams params = {.bulk = bulk_};
  const Exchange& call = params.call;
  DescribeExchange(
      plan_, view, shots,
      plan_.StagingLimits(shots == Shots::kTwo || Scatters(view.operation())),
      params.call);
  return Launch(
      call.reduces ? kStagedReduce[call.signature.reduced_as()] : kStagedMove,
      params, call.signature, call.chunks.num_channels);
}

absl::Status Launcher::LaunchLL(const CollectiveView& view, Shots shots) {
  // With two shots, each shot uses half of an LL slot.
  const ChunkLimits limits = shots == Shots::kTwo
                                 ? ChunkLimits{2 << 10, LLSlot::kCapacity / 2}
                                 : ChunkLimits{1 << 10, LLSlot::kCapacity};
  ExchangeParams params = {};
  const Exchange& call = params.call;
  DescribeExchange(plan_, view, shots, limits, params.call);
  if (!may_fuse_ || (call.reduces && !IsCommonFloat(call.signature.type)))
    return LaunchLoneLL(params);

  const uint32_t num_channels = call.chunks.num_channels;
  if (fused_.num_calls == kMaxFusedCalls ||
      std::cmp_greater(num_fused_channels_ + num_channels,
                       plan_.geometry.num_channels)) {
    COTERIE_RETURN_IF_ERROR(Flush());
  }
  fused_.calls[fused_.num_calls++] = call;
  num_fused_channels_ += num_channels;
  return absl::OkStatus();
}

absl::Status Launcher::LaunchLoneLL(ExchangeParams& params) {
  const Exchange& call = params.call;
  if (call.chunks.longest == 0) return LaunchCheck({call.signature});
  if (SmallCallParams small = {}; DescribeSmallCall(plan_, call, small)) {
    return Launch(SmallKernelFor(call, plan_.geometry.num_ranks), small,
                  call.signature, call.chunks.num_channels);
  }
  return Launch(call.reduces ? kLLReduce[call.signature.reduced_as()] : kLLMove,
                params, call.signature, call.chunks.num_channels);
}

absl::Status Launcher::LaunchFused() {
  const uint32_t num_channels = std::exchange(num_fused_channels_, 0);
  // A single call has the same digest as it would outside a group, so another
  // rank may validly make it outside a group. It must therefore be launched
  // just as it would be there, and not with the fused kernel.
  if (fused_.num_calls == 1) {
    fused_.num_calls = 0;
    ExchangeParams params = {.call = fused_.calls[0]};
    return LaunchLoneLL(params);
  }
  std::array<Signature, kMaxFusedCalls> calls = {};
  for (int i = 0; i < fused_.num_calls; ++i)
    calls[i] = fused_.calls[i].signature;
  absl::Status status = LaunchWithDigest(
      kLLFused, fused_,
      DigestOf(absl::MakeConstSpan(calls).first(fused_.num_calls)),
      num_channels);
  fused_.num_calls = 0;
  return status;
}

}  // namespace coterie::peer
