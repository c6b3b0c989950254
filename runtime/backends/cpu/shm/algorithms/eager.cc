// The algorithm `eager`: a broadcast or a reduce in which the ranks that only
// send run ahead of those that receive, as in MPI's eager protocol. A long
// message flows through the ring of slots, a chunk in each round.
#include <algorithm>

#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/backends/cpu/shm/slot_pieces.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {
namespace {

constexpr size_t kEagerChunk = Rounds::kEagerCapacity;

absl::Status BroadcastEagerly(Rounds& rounds, const CollectiveView& view) {
  const Collective& call = view.call();
  const int root = call.signature.root;
  const int receiver = root == 0 ? view.num_ranks() - 1 : 0;
  const size_t total = view.longest();
  for (size_t at = 0; at < total; at += kEagerChunk) {
    const size_t size = std::min(total - at, kEagerChunk);
    if (view.rank() == root) {
      const ByteSpan input = {const_cast<std::byte*>(call.send) + at, size};
      COTERIE_RETURN_IF_ERROR(rounds.SendEagerly(input, receiver));
      Copy(call.recv + at, input);
    } else {
      COTERIE_RETURN_IF_ERROR(rounds.ReceiveEagerly(size));
      Copy(call.recv + at, {rounds.eager_incoming(root, size), size});
    }
  }
  return absl::OkStatus();
}

absl::Status ReduceEagerly(Rounds& rounds, const CollectiveView& view) {
  const Collective& call = view.call();
  const int root = call.signature.root;
  const size_t total = view.longest();
  for (size_t at = 0; at < total; at += kEagerChunk) {
    const size_t size = std::min(total - at, kEagerChunk);
    const ByteSpan input = {const_cast<std::byte*>(call.send) + at, size};
    if (view.rank() == root) {
      COTERIE_RETURN_IF_ERROR(rounds.ReceiveEagerly(size));
      ReduceIncoming(
          Writer(0), view, input,
          [&](int peer) { return rounds.eager_incoming(peer, size); },
          call.recv + at);
    } else {
      COTERIE_RETURN_IF_ERROR(rounds.SendEagerly(input, root));
    }
  }
  return absl::OkStatus();
}

absl::Status RunEagerly(Protocols protocols, const CollectiveView& view) {
  return view.operation() == Operation::kReduce
             ? ReduceEagerly(protocols.rounds, view)
             : BroadcastEagerly(protocols.rounds, view);
}

const ShmAlgorithm kEager({.name = "eager",
                           .serves =
                               [](Operation operation) {
                                 return HasRoot(operation) &&
                                        !HasBlockList(operation);
                               }},
                          RunEagerly);

}  // namespace
}  // namespace coterie::cpu::shm
