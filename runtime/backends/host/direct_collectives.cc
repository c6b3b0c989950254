#include "runtime/backends/host/direct_collectives.h"

#include <algorithm>

#include "runtime/backends/host/reduce.h"
#include "runtime/base/host_device.h"
#include "runtime/base/status_macros.h"

namespace coterie::host {
namespace {

void ReduceSends(const Rounds& rounds, const Collective& call, size_t offset,
                 size_t size, std::byte* output) {
  const std::byte* inputs[kMaxRanks];
  for (int rank = 0; rank < rounds.num_ranks(); ++rank)
    inputs[rank] = call.SendOn(rank) + offset;
  Reduce(call.signature.type, call.signature.reduction,
         {inputs, static_cast<size_t>(rounds.num_ranks())}, output, size);
}

// Only this rank touches its piece, on any rank, so it works in place.
void AllReduce(const Rounds& rounds, const Collective& call) {
  // A result is copied to the others while it is still in the first-level
  // cache.
  constexpr size_t kTile = size_t{8} << 10;
  const size_t total = call.signature.bytes();
  const size_t piece =
      RoundUp(CeilDiv<size_t>(total, rounds.num_ranks()), kCacheLine);
  const size_t end = std::min((rounds.rank() + 1) * piece, total);
  for (size_t at = rounds.rank() * piece; at < end; at += kTile) {
    const size_t size = std::min(kTile, end - at);
    ReduceSends(rounds, call, at, size, call.recv + at);
    rounds.ForEachPeer(
        [&](int peer) { Copy(call.RecvOn(peer) + at, call.recv + at, size); });
  }
}

}  // namespace

absl::Status RunDirectly(Rounds& rounds, const Collective& call,
                         const Batch& batch) {
  const Operation operation = call.signature.operation;
  const size_t block = call.signature.bytes();
  const size_t own = rounds.rank() * block;

  // What the others will read from this rank's output.
  if (operation == Operation::kAllGather)
    Copy(call.recv + own, call.send, block);
  if (operation == Operation::kBroadcast &&
      rounds.rank() == call.signature.root) {
    Copy(call.recv, call.send, block);
  }
  COTERIE_RETURN_IF_ERROR(rounds.Exchange());

  if (operation == Operation::kAllReduce) {
    AllReduce(rounds, call);
  } else if (operation == Operation::kReduceScatter) {
    ReduceSends(rounds, call, own, block, call.recv);
  } else if (operation == Operation::kBroadcast) {
    Copy(call.recv, call.RecvOn(call.signature.root), block);
  } else if (operation == Operation::kAllGather) {
    rounds.ForEachPeer([&](int peer) {
      Copy(call.recv + peer * block, call.RecvOn(peer) + peer * block, block);
    });
  } else {
    const auto fetch = [&](int rank) {
      Copy(batch.blocks[call.first_block + rank].recv, call.SendOn(rank) + own,
           block);
    };
    fetch(rounds.rank());
    rounds.ForEachPeer(fetch);
  }
  return rounds.Exchange();
}

}  // namespace coterie::host
