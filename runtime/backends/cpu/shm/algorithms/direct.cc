// The algorithm `direct`: ranks read and write each other's symmetric buffers,
// and stage no input. A first empty round shows that all ranks are in the same
// call. A last round keeps a rank from leaving while another rank still uses
// its buffers.
#include <algorithm>
#include <atomic>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {
namespace {

// A peer that has stopped waiting for this rank may have poisoned or reused its
// buffers while this rank read them. So check that the clique has not failed,
// before entering the next round. The fence keeps those reads before the check,
// and pairs with the fence in PoisonOutputs.
absl::Status CheckReads(const Rounds& rounds) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return rounds.CheckHealth();
}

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

// Only the root has an output, and other ranks cannot reach it. So each of them
// reduces one piece of every chunk into its slot, and the root copies the
// pieces while they work on the next chunk. The root reduces nothing, since its
// copying is as much work as a rank's share.
absl::Status ReduceForRoot(Rounds& rounds, const CollectiveView& view) {
  constexpr size_t kLongestPiece = size_t{32} << 10;
  const int root = view.signature().root;
  const size_t total = view.longest();
  const size_t num_pieces = view.num_ranks() - 1;
  const size_t piece =
      std::min(RoundUp(CeilDiv(total, num_pieces), kCacheLine), kLongestPiece);
  const auto place_of = [&](int rank) {
    return (rank > root ? rank - 1 : rank) * piece;
  };
  const Writer writer(view.fresh_output_size());
  for (size_t start = 0; start < total; start += piece * num_pieces) {
    const size_t own = start + place_of(view.rank());
    if (view.rank() != root && own < total) {
      const std::byte* inputs[kMaxRanks];
      for (int rank = 0; rank < view.num_ranks(); ++rank)
        inputs[rank] = view.call().SendOn(rank) + own;
      Reduce(view.signature().type, view.signature().reduction,
             {inputs, num_pieces + 1}, rounds.outgoing(piece),
             std::min(piece, total - own));
    }
    COTERIE_RETURN_IF_ERROR(CheckReads(rounds));
    COTERIE_RETURN_IF_ERROR(rounds.Exchange());
    if (view.rank() != root) continue;
    rounds.ForEachPeer([&](int peer) {
      const ByteSpan output =
          view.From(root).Part(start + place_of(peer), piece);
      writer.Copy(output.data, {rounds.incoming(peer, piece), output.size});
    });
  }
  return absl::OkStatus();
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
  if (view.operation() == Operation::kReduce && view.num_ranks() > 2)
    return ReduceForRoot(rounds, view);
  if (ReducesToAll(view.operation())) {
    AllReduce(rounds, view);
  } else if (Reduces(view.operation())) {
    ReduceInputs(view, 0, output.size, {&output.data, 1});
  } else {
    Fetch(rounds, view);
  }
  COTERIE_RETURN_IF_ERROR(CheckReads(rounds));
  return rounds.Exchange();
}

const ShmAlgorithm kDirect({.name = "direct",
                            .serves = CanBeSymmetric,
                            .needs_symmetric_buffers = true},
                           RunDirectly);

}  // namespace
}  // namespace coterie::cpu::shm
