#include "runtime/backends/peer/arguments.h"

#include <algorithm>

#include "runtime/base/ranges.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {
namespace {

bool IsAligned(const std::byte* address) {
  return cuda::IsAligned(address, kVectorSize);
}

Range RangeOf(Block block) { return {block.data, block.size}; }

// The side that works on a block is the one that can do with a single pass: who
// reduces it, or who has it to give to many.
void ListDirectRanges(const Shape& shape, DirectParams& params) {
  const Operation operation = shape.operation();
  const int rank = shape.rank();
  const int num_ranks = shape.num_ranks();
  for (int peer = 0; peer < num_ranks; ++peer)
    params.results[peer] = RangeOf(shape.Overwritten(peer));
  if (operation == Operation::kAllReduce) {
    const uint64_t slice = SliceSize(shape.longest(), num_ranks);
    const uint64_t start = std::min(rank * slice, shape.longest());
    params.size = ClippedLength<uint64_t>(start, slice, shape.longest());
    params.num_outputs = num_ranks;
    for (int peer = 0; peer < num_ranks; ++peer) {
      params.inputs[peer] = shape.call().SendOn(peer) + start;
      params.outputs[peer] = shape.call().RecvOn(peer) + start;
      params.results[peer] =
          RangeOf(shape.From(peer).Part(peer * slice, slice));
    }
  } else if (Reduces(operation) || Scatters(operation)) {
    params.size = shape.To(rank).size;
    params.num_outputs = Reduces(operation) ? 1 : num_ranks;
    for (int peer = 0; peer < num_ranks; ++peer) {
      params.inputs[peer] = shape.InputOn(peer).data;
      params.outputs[peer] = shape.From(peer).data;
    }
  } else {
    params.size = shape.Offer().size;
    params.inputs[0] = shape.Offer().data;
    params.num_outputs = num_ranks;
    for (int peer = 0; peer < num_ranks; ++peer)
      params.outputs[peer] = shape.OutputOn(peer, rank).data;
  }
}

// Ranks that each start with their neighbour spread their load over the links.
// That puts this rank last, where it is easily left out if it works in place.
void StaggerOutputs(const Shape& shape, DirectParams& params) {
  if (params.num_outputs != shape.num_ranks()) return;
  const auto rotate = [&](std::byte** ranges) {
    std::rotate(ranges, ranges + shape.rank() + 1, ranges + shape.num_ranks());
  };
  rotate(params.outputs);
  if (shape.operation() == Operation::kAllToAll) {
    rotate(params.inputs);
  } else if (!Reduces(shape.operation()) &&
             params.outputs[params.num_outputs - 1] == params.inputs[0]) {
    --params.num_outputs;
  }
}

int RouteOf(const Transfer& transfer) {
  return 2 * transfer.peer + (transfer.is_send ? 0 : 1);
}

}  // namespace

void Describe(const Plan& plan, const Shape& shape, Algorithm algorithm,
              uint32_t num_lanes, Exchange& exchange) {
  const bool has_two_shots = algorithm == Algorithm::kTwoShot ||
                             algorithm == Algorithm::kTwoShotPackets;
  const uint64_t longest = has_two_shots
                               ? SliceSize(shape.longest(), shape.num_ranks())
                               : shape.longest();
  exchange.signature = shape.signature();
  exchange.reduces = Reduces(shape.operation());
  exchange.scatters = has_two_shots || Scatters(shape.operation());
  exchange.has_two_shots = has_two_shots;
  exchange.deal =
      plan.DealOut(algorithm, longest, exchange.scatters, num_lanes);
  exchange.offer = exchange.scatters ? Range{} : RangeOf(shape.Offer());
  exchange.is_aligned = true;
  const Block input = {const_cast<std::byte*>(shape.call().send),
                       shape.longest()};
  for (int peer = 0; peer < shape.num_ranks(); ++peer) {
    const Block from = shape.From(peer);
    exchange.to[peer] = RangeOf(
        has_two_shots ? input.Part(peer * longest, longest) : shape.To(peer));
    exchange.from[peer] =
        RangeOf(has_two_shots ? from.Part(peer * longest, longest) : from);
    exchange.is_aligned &= IsAligned(exchange.to[peer].data) &&
                           IsAligned(exchange.from[peer].data);
  }
}

bool DescribeSmall(const Plan& plan, const Exchange& call,
                   SmallCallParams& params) {
  constexpr uint32_t kWord = sizeof(uint64_t);
  // A thread waits for its words in turn, so it gets two at most.
  constexpr uint32_t kLargestChunk = cuda::kThreadsPerBlock * kWord;
  const Signature& signature = call.signature;
  const int num_ranks = plan.geometry.num_ranks;
  const uint64_t size = call.deal.longest;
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
      !call.has_two_shots && num_ranks <= SmallCallParams::kMaxRanks &&
      (!call.reduces || (signature.reduction == Reduction::kSum &&
                         IsCommonFloat(signature.type)));
  if (!has_kernel || size == 0 || call.deal.chunk > kLargestChunk ||
      size > uint64_t{call.deal.chunk} * call.deal.num_lanes ||
      !are_regular(call.to, input_stride) ||
      !are_regular(call.from, call.reduces ? 0 : size)) {
    return false;
  }
  params.input = reinterpret_cast<const uint64_t*>(call.to[0].data);
  params.output = reinterpret_cast<uint64_t*>(call.from[0].data);
  params.input_stride = static_cast<uint32_t>(input_stride / kWord);
  params.size = static_cast<uint32_t>(size / kWord);
  params.chunk = call.deal.chunk / kWord;
  params.signature = signature;
  return true;
}

void Describe(const Plan& plan, const Shape& shape, Algorithm algorithm,
              DirectParams& params) {
  params.signature = shape.signature();
  params.deal = plan.DealOut(algorithm,
                             shape.operation() == Operation::kAllReduce
                                 ? SliceSize(shape.longest(), shape.num_ranks())
                                 : shape.longest(),
                             /*scatters=*/false, plan.geometry.num_lanes);
  ListDirectRanges(shape, params);
  params.is_aligned = std::ranges::all_of(params.inputs, IsAligned) &&
                      std::ranges::all_of(params.outputs, IsAligned);
  if (algorithm == Algorithm::kDirect) StaggerOutputs(shape, params);
}

size_t Describe(const Plan& plan, absl::Span<const Transfer> transfers,
                Wave wave, Routes& routes, Parcel* parcels) {
  size_t lengths[2 * kMaxRanks] = {};
  for (const Transfer& transfer : transfers) ++lengths[RouteOf(transfer)];

  Route* route_of[2 * kMaxRanks] = {};
  uint16_t num_parcels = 0;
  routes.count = 0;
  for (int index = 0; index < 2 * plan.geometry.num_ranks; ++index) {
    if (lengths[index] <= wave.first) continue;
    route_of[index] = &routes.at[routes.count++];
    *route_of[index] = {num_parcels, num_parcels,
                        static_cast<uint8_t>(index / 2), index % 2 == 0};
    num_parcels += std::min(lengths[index], wave.end) - wave.first;
  }

  size_t places[2 * kMaxRanks] = {};
  for (const Transfer& transfer : transfers) {
    const size_t place = places[RouteOf(transfer)]++;
    if (place < wave.first || place >= wave.end) continue;
    Route& route = *route_of[RouteOf(transfer)];
    Parcel& parcel = parcels[route.end_parcel++];
    parcel = plan.PackParcel(transfer.signature.bytes());
    parcel.data = transfer.data;
    parcel.type = transfer.signature.type;
    route.num_stripes = std::max(route.num_stripes, parcel.num_stripes);
  }

  uint32_t num_stripes = 0;
  for (int i = 0; i < routes.count; ++i)
    num_stripes += routes.at[i].num_stripes;
  routes.num_workers = std::min(num_stripes, plan.max_blocks);
  return num_parcels;
}

// An address is aligned alike in every process that maps it.
bool SuitsMultimem(const Collective& call, int num_ranks) {
  const Signature& signature = call.signature;
  if (Reduces(signature.operation) && (signature.reduction != Reduction::kSum ||
                                       !IsCommonFloat(signature.type))) {
    return false;
  }
  const bool has_blocks =
      MessageSize(signature, num_ranks) != signature.bytes();
  if (has_blocks && signature.bytes() % kVectorSize != 0) return false;
  for (int rank = 0; rank < num_ranks; ++rank) {
    if ((call.send_window != nullptr && !IsAligned(call.SendOn(rank))) ||
        (call.recv_window != nullptr && !IsAligned(call.RecvOn(rank)))) {
      return false;
    }
  }
  return true;
}

}  // namespace coterie::peer
