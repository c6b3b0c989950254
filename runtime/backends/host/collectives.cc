#include "runtime/backends/host/collectives.h"

#include <algorithm>

#include "runtime/backends/host/direct_collectives.h"
#include "runtime/backends/host/reduce.h"
#include "runtime/base/host_device.h"
#include "runtime/base/status_macros.h"

namespace coterie::host {
namespace {

// The largest piece of which a slot holds one for each rank.
size_t PieceCapacity(const Rounds& rounds) {
  return RoundDown(Rounds::kCapacity / rounds.num_ranks(), kCacheLine);
}

// Calls `round(offset, size)` for each chunk of `total` bytes. An empty message
// gets one round too, in which the ranks compare signatures.
template <typename Round>
absl::Status ForEachChunk(size_t total, size_t chunk, Round round) {
  size_t offset = 0;
  do {
    COTERIE_RETURN_IF_ERROR(round(offset, std::min(chunk, total - offset)));
    offset += chunk;
  } while (offset < total);
  return absl::OkStatus();
}

// Reduces `size` bytes in rank order: `own`, and from each other rank the range
// at `offset` in its payload of `payload_size` bytes.
void ReduceIncoming(const Rounds& rounds, const Signature& signature,
                    const std::byte* own, size_t payload_size, size_t offset,
                    size_t size, std::byte* output) {
  const std::byte* inputs[kMaxRanks];
  for (int rank = 0; rank < rounds.num_ranks(); ++rank) {
    inputs[rank] = rounds.incoming(rank, payload_size) + offset;
  }
  inputs[rounds.rank()] = own;
  Reduce(signature.type, signature.reduction,
         {inputs, static_cast<size_t>(rounds.num_ranks())}, output, size);
}

// Every rank reduces everything: the fewest rounds.
absl::Status OneShotAllReduce(Rounds& rounds, const Collective& call) {
  return ForEachChunk(call.signature.bytes(), Rounds::kCapacity,
                      [&](size_t offset, size_t size) {
                        Copy(rounds.outgoing(size), call.send + offset, size);
                        COTERIE_RETURN_IF_ERROR(rounds.Exchange());
                        ReduceIncoming(rounds, call.signature,
                                       call.send + offset, size, 0, size,
                                       call.recv + offset);
                        return absl::OkStatus();
                      });
}

// Each rank reduces one piece of every chunk, and the others copy it: the least
// traffic. A slot holds the coming chunk's inputs for the other ranks and, in
// the place left over, this rank's result for the chunk before. So each chunk
// costs one round, not two.
absl::Status TwoShotAllReduce(Rounds& rounds, const Collective& call) {
  const size_t total = call.signature.bytes();
  const size_t num_ranks = rounds.num_ranks();
  const size_t piece = std::min(RoundUp(CeilDiv(total, num_ranks), kCacheLine),
                                PieceCapacity(rounds));
  const size_t chunk = piece * num_ranks;
  const size_t own = rounds.rank() * piece;

  for (size_t start = 0;; start += chunk) {
    rounds.ForEachPeer([&](int peer) {
      const size_t at = start + peer * piece;
      if (at >= total) return;
      Copy(rounds.outgoing(chunk) + peer * piece, call.send + at,
           ClippedLength(at, piece, total));
    });
    COTERIE_RETURN_IF_ERROR(rounds.Exchange());

    if (const size_t size = ClippedLength(start + own, piece, total);
        size > 0) {
      ReduceIncoming(rounds, call.signature, call.send + start + own, chunk,
                     own, size, call.recv + start + own);
      Copy(rounds.outgoing(chunk) + own, call.recv + start + own, size);
    }
    rounds.ForEachPeer([&](int peer) {
      const size_t at = start - chunk + peer * piece;
      if (start == 0 || at >= total) return;
      Copy(call.recv + at, rounds.incoming(peer, chunk) + peer * piece,
           ClippedLength(at, piece, total));
    });
    if (start >= total) return absl::OkStatus();
  }
}

absl::Status Broadcast(Rounds& rounds, const Collective& call) {
  const int root = call.signature.root;
  return ForEachChunk(
      call.signature.bytes(), Rounds::kCapacity,
      [&](size_t offset, size_t size) {
        const bool is_root = rounds.rank() == root;
        if (is_root) Copy(rounds.outgoing(size), call.send + offset, size);
        COTERIE_RETURN_IF_ERROR(rounds.Exchange());
        Copy(call.recv + offset,
             is_root ? call.send + offset : rounds.incoming(root, size), size);
        return absl::OkStatus();
      });
}

absl::Status AllGather(Rounds& rounds, const Collective& call) {
  const size_t block = call.signature.bytes();
  return ForEachChunk(block, Rounds::kCapacity,
                      [&](size_t offset, size_t size) {
                        Copy(rounds.outgoing(size), call.send + offset, size);
                        Copy(call.recv + rounds.rank() * block + offset,
                             call.send + offset, size);
                        COTERIE_RETURN_IF_ERROR(rounds.Exchange());
                        rounds.ForEachPeer([&](int peer) {
                          Copy(call.recv + peer * block + offset,
                               rounds.incoming(peer, size), size);
                        });
                        return absl::OkStatus();
                      });
}

absl::Status ReduceScatter(Rounds& rounds, const Collective& call) {
  const size_t block = call.signature.bytes();
  return ForEachChunk(
      block, PieceCapacity(rounds), [&](size_t offset, size_t size) {
        const size_t payload_size = size * rounds.num_ranks();
        rounds.ForEachPeer([&](int peer) {
          Copy(rounds.outgoing(payload_size) + peer * size,
               call.send + peer * block + offset, size);
        });
        COTERIE_RETURN_IF_ERROR(rounds.Exchange());
        ReduceIncoming(rounds, call.signature,
                       call.send + rounds.rank() * block + offset, payload_size,
                       rounds.rank() * size, size, call.recv + offset);
        return absl::OkStatus();
      });
}

absl::Status AllToAll(Rounds& rounds, size_t block, const BlockPair* blocks) {
  const int rank = rounds.rank();
  return ForEachChunk(
      block, PieceCapacity(rounds), [&](size_t offset, size_t size) {
        const size_t payload_size = size * rounds.num_ranks();
        rounds.ForEachPeer([&](int peer) {
          Copy(rounds.outgoing(payload_size) + peer * size,
               blocks[peer].send + offset, size);
        });
        Copy(blocks[rank].recv + offset, blocks[rank].send + offset, size);
        COTERIE_RETURN_IF_ERROR(rounds.Exchange());
        rounds.ForEachPeer([&](int peer) {
          Copy(blocks[peer].recv + offset,
               rounds.incoming(peer, payload_size) + rank * size, size);
        });
        return absl::OkStatus();
      });
}

}  // namespace

Algorithm ChooseAlgorithm(const Signature& signature, int num_ranks,
                          Algorithm preferred) {
  // Past this much reading for each rank, a second round pays for itself.
  constexpr size_t kOneShotTraffic = size_t{32} << 10;
  // Below this, staging costs less than the second round that skipping it
  // needs.
  constexpr size_t kSmallestDirect = size_t{2} << 10;

  const bool may_skip_staging =
      preferred == Algorithm::kDirect || preferred == Algorithm::kMultimem;
  if (may_skip_staging || preferred == Algorithm::kAuto) {
    if (signature.is_symmetric() &&
        (may_skip_staging || signature.bytes() >= kSmallestDirect))
      return Algorithm::kDirect;
    const bool is_large = signature.bytes() > kOneShotTraffic / num_ranks;
    preferred =
        is_large && num_ranks > 1 ? Algorithm::kTwoShot : Algorithm::kOneShot;
  }
  const bool has_two_shot = signature.operation == Operation::kAllReduce;
  return preferred == Algorithm::kTwoShot && has_two_shot ? preferred
                                                          : Algorithm::kOneShot;
}

absl::Status RunCollective(Rounds& rounds, const Collective& call,
                           const Batch& batch, Algorithm algorithm) {
  rounds.Begin(call.signature);
  if (algorithm == Algorithm::kDirect) return RunDirectly(rounds, call, batch);
  switch (call.signature.operation) {
    case Operation::kAllReduce:
      return algorithm == Algorithm::kTwoShot ? TwoShotAllReduce(rounds, call)
                                              : OneShotAllReduce(rounds, call);
    case Operation::kBroadcast:
      return Broadcast(rounds, call);
    case Operation::kReduceScatter:
      return ReduceScatter(rounds, call);
    case Operation::kAllGather:
      return AllGather(rounds, call);
    case Operation::kAllToAll:
      return AllToAll(rounds, call.signature.bytes(),
                      &batch.blocks[call.first_block]);
    case Operation::kTransfer:
      break;
  }
  return absl::InternalError("a transfer is not a collective");
}

}  // namespace coterie::host
