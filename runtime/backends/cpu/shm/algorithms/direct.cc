// The algorithm `direct`: ranks read and write each other's symmetric buffers,
// with no staging. A first empty round shows that all ranks are in the same
// call. A second empty round keeps a rank from leaving while another rank still
// uses its buffers.
#include <algorithm>
#include <atomic>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {
namespace {

// Reduces a range of the blocks that the ranks have for this rank.
void ReduceInputs(const CollectiveView& view, size_t offset, size_t size,
                  absl::Span<std::byte* const> outputs) {
  if (size == 0) return;
  const std::byte* inputs[kMaxRanks];
  for (int rank = 0; rank < view.num_ranks(); ++rank)
    inputs[rank] = view.InputOn(rank).data + offset;
  Writer(view.fresh_output_size())
      .Reduce(view.signature(), {inputs, static_cast<size_t>(view.num_ranks())},
              outputs, size);
}

// Each rank reduces one piece into every rank's output. No other rank touches
// that piece in any buffer, so this also works in place.
void AllReduce(const Rounds& rounds, const CollectiveView& view) {
  const size_t total = view.longest();
  const size_t piece =
      RoundUp(CeilDiv<size_t>(total, view.num_ranks()), kCacheLine);
  const size_t start = std::min(view.rank() * piece, total);
  std::byte* outputs[kMaxRanks];
  size_t num_outputs = 0;
  outputs[num_outputs++] = view.call().recv + start;
  rounds.ForEachPeer([&](int peer) {
    outputs[num_outputs++] = view.call().RecvOn(peer) + start;
  });
  ReduceInputs(view, start, ClippedLength(start, piece, total),
               {outputs, num_outputs});
}

// Copies each peer's block. If the operation scatters, the block is in the
// peer's input. Otherwise the peer has copied it to its own output.
void Fetch(const Rounds& rounds, const CollectiveView& view) {
  const Writer writer(view.fresh_output_size());
  rounds.ForEachPeer([&](int peer) {
    writer.Copy(view.From(peer).data, Scatters(view.operation())
                                          ? view.InputOn(peer)
                                          : view.OutputOn(peer, peer));
  });
}

absl::Status RunDirectly(Protocols protocols, const CollectiveView& view) {
  Rounds& rounds = protocols.rounds;
  const ByteSpan output = view.From(view.rank());
  if (!Reduces(view.operation()))
    Writer(view.fresh_output_size()).Copy(output.data, view.To(view.rank()));
  COTERIE_RETURN_IF_ERROR(rounds.Exchange());
  if (ReducesToAll(view.operation())) {
    AllReduce(rounds, view);
  } else if (Reduces(view.operation())) {
    ReduceInputs(view, 0, output.size, {&output.data, 1});
  } else {
    Fetch(rounds, view);
  }
  // A peer that has stopped waiting for this rank may have poisoned or reused
  // its buffers while this rank read them. So check that the clique has not
  // failed. The fence keeps those reads before the check, and pairs with the
  // fence in PoisonOutputs.
  std::atomic_thread_fence(std::memory_order_acquire);
  COTERIE_RETURN_IF_ERROR(rounds.CheckHealth());
  return rounds.Exchange();
}

const ShmAlgorithm kDirect({.name = "direct",
                            .serves = CanBeSymmetric,
                            .needs_symmetric_buffers = true},
                           RunDirectly);

}  // namespace
}  // namespace coterie::cpu::shm
