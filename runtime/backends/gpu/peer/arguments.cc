// Fills in the arguments of the LL, staged and direct kernels.
#include "runtime/backends/gpu/peer/arguments.h"

#include <algorithm>

#include "runtime/base/ranges.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {
namespace {

// Chunks are short so that, at any moment, all channels work at nearby
// addresses and share the same pages of memory.
constexpr ChunkLimits kDirectLimits = {4 << 10, 64 << 10};

bool IsAligned(const std::byte* address) {
  return cuda::IsAligned(address, kVectorSize);
}

Range RangeOf(ByteSpan block) { return {block.data, block.size}; }

// Lists this rank's slice of every rank's input and output, for a reduction to
// all ranks.
template <typename Outputs>
void ListSlices(const CollectiveView& view, const Outputs& output_on,
                DirectParams& params) {
  const uint64_t slice = SliceSize(view.longest(), view.num_ranks());
  const uint64_t start = std::min(view.rank() * slice, view.longest());
  params.size = ClippedLength<uint64_t>(start, slice, view.longest());
  params.num_outputs = view.num_ranks();
  for (int peer = 0; peer < view.num_ranks(); ++peer) {
    params.inputs[peer] = view.call().SendOn(peer) + start;
    params.outputs[peer] = output_on(peer) + start;
  }
}

// Fills in the rest of `params`, once its ranges are listed.
void PlanDirect(const Plan& plan, const CollectiveView& view,
                DirectParams& params) {
  params.signature = view.signature();
  params.chunks =
      plan.PlanChunks(ReducesToAll(view.operation())
                          ? SliceSize(view.longest(), view.num_ranks())
                          : view.longest(),
                      kDirectLimits);
  params.is_aligned = std::ranges::all_of(params.inputs, IsAligned) &&
                      std::ranges::all_of(params.outputs, IsAligned);
}

// Lists the ranges that this rank's kernel reads and writes. Each block of data
// is handled by the rank that can do so in a single pass. A rank reads the
// blocks that it reduces, or that are meant for it alone, from the other ranks'
// inputs. It writes a block that many ranks need to their outputs.
void ListDirectRanges(const CollectiveView& view, DirectParams& params) {
  const Operation operation = view.operation();
  const int rank = view.rank();
  const int num_ranks = view.num_ranks();
  for (int peer = 0; peer < num_ranks; ++peer)
    params.results[peer] = RangeOf(view.Overwritten(peer));
  if (ReducesToAll(operation)) {
    const uint64_t slice = SliceSize(view.longest(), num_ranks);
    ListSlices(
        view, [&](int peer) { return view.call().RecvOn(peer); }, params);
    for (int peer = 0; peer < num_ranks; ++peer)
      params.results[peer] = RangeOf(view.From(peer).Part(peer * slice, slice));
  } else if (Reduces(operation) || Scatters(operation)) {
    params.size = view.To(rank).size;
    params.num_outputs = Reduces(operation) ? 1 : num_ranks;
    for (int peer = 0; peer < num_ranks; ++peer) {
      params.inputs[peer] = view.InputOn(peer).data;
      params.outputs[peer] = view.From(peer).data;
    }
  } else {
    params.size = view.CommonInput().size;
    params.inputs[0] = view.CommonInput().data;
    params.num_outputs = num_ranks;
    for (int peer = 0; peer < num_ranks; ++peer)
      params.outputs[peer] = view.OutputOn(peer, rank).data;
  }
}

}  // namespace

void DescribeExchange(const Plan& plan, const CollectiveView& view, Shots shots,
                      ChunkLimits limits, Exchange& exchange) {
  const bool has_two_shots = shots == Shots::kTwo;
  const uint64_t longest = has_two_shots
                               ? SliceSize(view.longest(), view.num_ranks())
                               : view.longest();
  exchange.signature = view.signature();
  exchange.reduces = Reduces(view.operation());
  exchange.scatters = has_two_shots || Scatters(view.operation());
  exchange.has_two_shots = has_two_shots;
  exchange.chunks = plan.PlanChunks(longest, limits);
  exchange.common_input =
      exchange.scatters ? Range{} : RangeOf(view.CommonInput());
  exchange.is_aligned = true;
  const ByteSpan input = {const_cast<std::byte*>(view.call().send),
                          view.longest()};
  for (int peer = 0; peer < view.num_ranks(); ++peer) {
    const ByteSpan from = view.From(peer);
    exchange.to[peer] = RangeOf(
        has_two_shots ? input.Part(peer * longest, longest) : view.To(peer));
    exchange.from[peer] =
        RangeOf(has_two_shots ? from.Part(peer * longest, longest) : from);
    exchange.is_aligned &= IsAligned(exchange.to[peer].data) &&
                           IsAligned(exchange.from[peer].data);
  }
}

bool DescribeSmallCall(const Plan& plan, const Exchange& call,
                       SmallCallParams& params) {
  constexpr uint32_t kWord = sizeof(uint64_t);
  // The kernels count the words of all ranks' blocks in 32 bits.
  constexpr uint64_t kLongest = 1 << 30;
  const Signature& signature = call.signature;
  const int num_ranks = plan.geometry.num_ranks;
  const uint64_t size = call.chunks.longest;
  const uint64_t input_stride = call.scatters ? size : 0;
  const auto are_regular = [&](const Range* ranges, uint64_t stride) {
    for (int rank = 0; rank < num_ranks; ++rank) {
      if (ranges[rank].size != size ||
          ranges[rank].data != ranges[0].data + rank * stride)
        return false;
    }
    return (reinterpret_cast<uintptr_t>(ranges[0].data) | size) % kWord == 0;
  };
  const bool has_kernel =
      !call.has_two_shots && num_ranks >= 2 &&
      num_ranks <= SmallCallParams::kMaxRanks &&
      (!call.reduces || (signature.reduction == Reduction::kSum &&
                         IsCommonFloat(signature.type)));
  if (!has_kernel || size == 0 || size > kLongest ||
      !are_regular(call.to, input_stride) ||
      !are_regular(call.from, call.reduces ? 0 : size)) {
    return false;
  }
  params.input = reinterpret_cast<const uint64_t*>(call.to[0].data);
  params.output = reinterpret_cast<uint64_t*>(call.from[0].data);
  params.input_stride = static_cast<uint32_t>(input_stride / kWord);
  params.size = static_cast<uint32_t>(size / kWord);
  params.chunk = call.chunks.chunk / kWord;
  params.chunk_stride = params.chunk * call.chunks.num_channels;
  params.signature = signature;
  return true;
}

void DescribeDirect(const Plan& plan, const CollectiveView& view,
                    DirectParams& params) {
  ListDirectRanges(view, params);
  PlanDirect(plan, view, params);
}

// Each rank writes to the next rank first, which spreads the load over the
// links.
void DescribeDirectSum(const Plan& plan, const CollectiveView& view,
                       const BulkAddresses& outputs, DirectParams& params) {
  ListSlices(
      view,
      [&](int index) {
        return outputs.of_rank[(view.rank() + 1 + index) % view.num_ranks()];
      },
      params);
  PlanDirect(plan, view, params);
}

}  // namespace coterie::peer
