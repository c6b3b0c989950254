// Describes any collective as the blocks of data that one rank sends and
// receives.
#ifndef COTERIE_RUNTIME_COLLECTIVE_COLLECTIVE_VIEW_H_
#define COTERIE_RUNTIME_COLLECTIVE_COLLECTIVE_VIEW_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "runtime/collective/batch.h"

namespace coterie {

// One rank's part in a collective: a block that it sends to each rank and a
// block that it receives from each rank, itself included. The rank either
// copies the blocks that it receives, or reduces them into one. An algorithm
// that is written against this view serves many operations at once.
//
// The view owns nothing. The call and its lists must outlive it.
class CollectiveView {
 public:
  // `lists` may be null if the call has none.
  CollectiveView(const Collective& call, const Lists* lists, int rank,
                 int num_ranks)
      : call_(call),
        lists_(lists),
        rank_(rank),
        num_ranks_(num_ranks),
        info_(InfoOf(call.signature.operation)),
        size_(call.signature.bytes()),
        send_(Divide(const_cast<std::byte*>(call.send), info_.send)),
        recv_(Divide(call.recv, info_.recv)) {}

  const Collective& call() const { return call_; }
  const Signature& signature() const { return call_.signature; }
  Operation operation() const { return call_.signature.operation; }
  int rank() const { return rank_; }
  int num_ranks() const { return num_ranks_; }

  // The size of the longest block on any rank.
  size_t longest() const {
    return info_.counts == Counts::kShared ? call_.longest_block : size_;
  }

  // The bytes of all ranks' outputs together, or 0 for an all-reduce or a
  // reduce that works in place, and so writes only where it has just read. CPU
  // backends use it to decide whether the outputs fit in the cache.
  size_t fresh_output_size() const {
    if (call_.send == call_.recv && ReducesWholeInputs(operation())) return 0;
    const size_t size = MessageSize(signature(), num_ranks_);
    const bool has_one_copy =
        (info_.reduces || info_.has_root) && !ReplicatesOutput(operation());
    return has_one_copy ? size : size * num_ranks_;
  }

  // The block that this rank sends to `peer`. It must only be read.
  ByteSpan To(int peer) const {
    return info_.has_block_list ? ListedBlocks(peer).send : send_.At(peer);
  }

  // Where the block from `peer` goes. In a reduction, all peers' blocks go into
  // the same result.
  ByteSpan From(int peer) const {
    return info_.has_block_list ? ListedBlocks(peer).recv : recv_.At(peer);
  }

  // Like From, but the blocks of all peers together cover each byte that the
  // call overwrites exactly once. A failed call must poison all of these
  // blocks. So a reduction's result is returned only when `peer` is this rank,
  // and this rank's own block is empty if it stays in place.
  ByteSpan Overwritten(int peer) const {
    if (Reduces(operation())) return peer == rank_ ? From(peer) : ByteSpan{};
    return peer == rank_ && From(peer).data == To(peer).data ? ByteSpan{}
                                                             : From(peer);
  }

  // The one block that the other ranks read from this rank, which is empty if
  // they read nothing. The operation must not scatter (send a different block
  // to each rank).
  ByteSpan CommonInput() const {
    if (info_.send != Layout::kToOrFromRoot) return To(rank_);
    return rank_ == signature().root ? ByteSpan{} : To(signature().root);
  }

  // The block that `peer` has for this rank, in the peer's own send buffer. The
  // send buffers must be symmetric.
  ByteSpan InputOn(int peer) const {
    const ByteSpan own = To(rank_);
    if (own.size == 0) return {};
    return {call_.SendOn(peer) + (own.data - call_.send), own.size};
  }

  // Where the block from `source` goes in the receive buffer of `peer`. The
  // receive buffers must be symmetric.
  ByteSpan OutputOn(int peer, int source) const {
    const ByteSpan own = From(source);
    if (own.size == 0) return {};
    return {call_.RecvOn(peer) + (own.data - call_.recv), own.size};
  }

  // The sends and receives of an uneven all-to-all, which has no blocks because
  // only each pair of ranks knows its sizes. Empty for other collectives.
  absl::Span<const Transfer> transfers() const {
    if (info_.counts != Counts::kPairwise) return {};
    return absl::MakeConstSpan(lists_->transfers)
        .subspan(call_.first_entry, 2 * (num_ranks_ - 1));
  }

  // These two are only for an operation that Normalizes.
  const RmsNorm& norm() const { return lists_->norms[call_.first_entry]; }
  uint64_t num_rows() const { return signature().count / norm().hidden_size; }

  // What the call reads and writes on this rank besides its blocks. Most calls
  // have only empty ranges here. A failed call must poison the output too.
  std::array<ByteSpan, 3> FurtherInputs() const {
    if (!info_.normalizes || size_ == 0) return {};
    const auto span = [](const void* data, size_t size) {
      return ByteSpan{static_cast<std::byte*>(const_cast<void*>(data)),
                      data != nullptr ? size : 0};
    };
    return {span(norm().residual, size_), span(norm().weight, norm().row_size),
            span(norm().output_scale, sizeof(float))};
  }
  ByteSpan FurtherOutput() const {
    if (!info_.normalizes) return {};
    return {norm().normed, num_rows() * norm().normed_row_size()};
  }

 private:
  // The blocks of one buffer. They are worked out once, because algorithms ask
  // for a block for each peer and each chunk.
  struct Blocks {
    static constexpr int kEveryPeer = -1;

    ByteSpan At(int peer) const {
      const bool has_block = only_peer == kEveryPeer || only_peer == peer;
      return {first + peer * stride, has_block ? size : 0};
    }

    std::byte* first = nullptr;
    size_t size = 0;
    size_t stride = 0;
    int only_peer = kEveryPeer;
  };

  const BlockPair& ListedBlocks(int peer) const {
    return lists_->blocks[call_.first_entry + peer];
  }

  Blocks Divide(std::byte* buffer, Layout layout) const {
    if (layout == Layout::kNone) return {};
    const int root = signature().root;
    return {.first = buffer,
            .size = layout == Layout::kOnRootOnly && rank_ != root ? 0 : size_,
            .stride = layout == Layout::kPerRank ? size_ : 0,
            .only_peer =
                layout == Layout::kToOrFromRoot ? root : Blocks::kEveryPeer};
  }

  const Collective& call_;
  const Lists* lists_;
  int rank_;
  int num_ranks_;
  const OperationInfo& info_;
  size_t size_;
  Blocks send_;
  Blocks recv_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_COLLECTIVE_VIEW_H_
