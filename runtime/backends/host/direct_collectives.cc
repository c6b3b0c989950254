#include "runtime/backends/host/direct_collectives.h"

#include <algorithm>
#include <atomic>

#include "runtime/backends/host/writer.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::host {
namespace {

// Reduces a range of every rank's block for this rank.
void ReduceInputs(const Shape& shape, size_t offset, size_t size,
                  absl::Span<std::byte* const> outputs) {
  if (size == 0) return;
  const std::byte* inputs[kMaxRanks];
  for (int rank = 0; rank < shape.num_ranks(); ++rank)
    inputs[rank] = shape.InputOn(rank).data + offset;
  Writer(shape.fresh_output_size())
      .Reduce(shape.signature(),
              {inputs, static_cast<size_t>(shape.num_ranks())}, outputs, size);
}

// Only this rank touches its piece, on any rank, so it works in place.
void AllReduce(const Rounds& rounds, const Shape& shape) {
  const size_t total = shape.longest();
  const size_t piece =
      RoundUp(CeilDiv<size_t>(total, shape.num_ranks()), kCacheLine);
  const size_t start = std::min(shape.rank() * piece, total);
  std::byte* outputs[kMaxRanks];
  size_t num_outputs = 0;
  outputs[num_outputs++] = shape.call().recv + start;
  rounds.ForEachPeer([&](int peer) {
    outputs[num_outputs++] = shape.call().RecvOn(peer) + start;
  });
  ReduceInputs(shape, start, ClippedLength(start, piece, total),
               {outputs, num_outputs});
}

// The others read this rank's block from its output, unless they each have
// their own.
void Fetch(const Rounds& rounds, const Shape& shape) {
  const Writer writer(shape.fresh_output_size());
  rounds.ForEachPeer([&](int peer) {
    writer.Copy(shape.From(peer).data, Scatters(shape.operation())
                                           ? shape.InputOn(peer)
                                           : shape.OutputOn(peer, peer));
  });
}

}  // namespace

absl::Status RunDirectly(Rounds& rounds, const Shape& shape) {
  const Block output = shape.From(shape.rank());
  if (!Reduces(shape.operation()))
    Writer(shape.fresh_output_size()).Copy(output.data, shape.To(shape.rank()));
  COTERIE_RETURN_IF_ERROR(rounds.Exchange());
  if (shape.operation() == Operation::kAllReduce) {
    AllReduce(rounds, shape);
  } else if (Reduces(shape.operation())) {
    ReduceInputs(shape, 0, output.size, {&output.data, 1});
  } else {
    Fetch(rounds, shape);
  }
  // A rank that has given up on this one may have poisoned or reused its
  // buffers while they were being read. The fence keeps those reads before this
  // check, and pairs with the fence in PoisonOutputs.
  std::atomic_thread_fence(std::memory_order_acquire);
  COTERIE_RETURN_IF_ERROR(rounds.CheckHealth());
  return rounds.Exchange();
}

}  // namespace coterie::host
