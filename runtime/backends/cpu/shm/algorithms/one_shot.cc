// The algorithm `one_shot`: for each chunk, every rank copies its input to its
// slot, and reads all that it needs from the other ranks' slots. That takes the
// fewest rounds.
#include <algorithm>

#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/backends/cpu/shm/slot_pieces.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {
namespace {

// If the operation scatters, a slot holds a piece of the block for each other
// rank. Otherwise it holds a piece of the one block that all ranks read.
absl::Status OneShot(Protocols protocols, const CollectiveView& view) {
  Rounds& rounds = protocols.rounds;
  const int rank = view.rank();
  const bool scatters = Scatters(view.operation());
  const bool reduces = Reduces(view.operation());
  const size_t num_places = scatters ? std::max(view.num_ranks() - 1, 1) : 1;
  const size_t longest = view.longest();
  const size_t piece = longest * num_places <= Rounds::kCapacity
                           ? longest
                           : PieceCapacity(num_places);
  const size_t payload = piece * num_places;
  const auto place_in = [&](int owner, int taker) {
    return scatters ? (taker > owner ? taker - 1 : taker) * piece : 0;
  };
  const auto incoming = [&](int peer) {
    return rounds.incoming(peer, payload) + place_in(peer, rank);
  };

  const size_t output_size = view.fresh_output_size();
  const Writer writer(output_size);
  for (size_t at = 0; at < longest; at += piece) {
    if (scatters) {
      rounds.ForEachPeer([&](int peer) {
        Copy(rounds.outgoing(payload) + place_in(rank, peer),
             view.To(peer).Part(at, piece));
      });
    } else {
      // With a root, data flows one way, so the slot is never in this core's
      // cache. A large call then fills the slot with streaming stores, which
      // avoid fetching its lines first.
      Writer(HasRoot(view.operation()) ? output_size : 0)
          .Copy(rounds.outgoing(payload), view.CommonInput().Part(at, piece));
    }
    rounds.Publish();
    const ByteSpan own = view.To(rank).Part(at, piece);
    std::byte* own_output = view.From(rank).Part(at, piece).data;
    if (!reduces) writer.Copy(own_output, own);
    COTERIE_RETURN_IF_ERROR(rounds.AwaitAll(payload));

    if (reduces) {
      ReduceIncoming(writer, view, own, incoming, own_output);
    } else {
      rounds.ForEachPeer([&](int peer) {
        const ByteSpan output = view.From(peer).Part(at, piece);
        writer.Copy(output.data, {incoming(peer), output.size});
      });
    }
  }
  return absl::OkStatus();
}

const ShmAlgorithm kOneShot({.name = "one_shot", .serves = IsNotPairwise},
                            OneShot);

}  // namespace
}  // namespace coterie::cpu::shm
