#ifndef COTERIE_RUNTIME_CORE_SHAPE_H_
#define COTERIE_RUNTIME_CORE_SHAPE_H_

#include <cstddef>

#include "absl/types/span.h"
#include "runtime/core/batch.h"

namespace coterie {

// One rank's part in a collective, as a block that it gives to each rank and
// one that it takes from each, itself included. It copies the blocks that it
// takes, or reduces them into one. Algorithms written over this serve many
// operations. A view.
class Shape {
 public:
  // `lists` may be null if the call has none.
  Shape(const Collective& call, const Lists* lists, int rank, int num_ranks)
      : call_(call),
        lists_(lists),
        rank_(rank),
        num_ranks_(num_ranks),
        size_(call.signature.bytes()) {}

  const Collective& call() const { return call_; }
  const Signature& signature() const { return call_.signature; }
  Operation operation() const { return call_.signature.operation; }
  int rank() const { return rank_; }
  int num_ranks() const { return num_ranks_; }

  // The size of the longest block on any rank.
  size_t longest() const {
    return HasSharedCounts(operation()) ? call_.longest_block : size_;
  }

  // The size of all ranks' outputs together, or 0 if the call works in place.
  size_t fresh_output_size() const {
    if (call_.send == call_.recv && Reduces(operation()) &&
        !Scatters(operation()))
      return 0;
    const size_t size = MessageSize(signature(), num_ranks_);
    const bool is_shared_out =
        Reduces(operation()) && operation() != Operation::kAllReduce;
    return is_shared_out ? size : size * num_ranks_;
  }

  // Only to be read.
  Block To(int peer) const {
    auto* send = const_cast<std::byte*>(call_.send);
    switch (operation()) {
      case Operation::kBroadcast:
        return {send, rank_ == signature().root ? size_ : 0};
      case Operation::kReduce:
        return {send, peer == signature().root ? size_ : 0};
      case Operation::kReduceScatter:
        return {send + peer * size_, size_};
      case Operation::kAllToAll:
      case Operation::kAllGatherV:
      case Operation::kReduceScatterV:
        return lists_->blocks[call_.first_entry + peer].send;
      default:
        return {send, size_};
    }
  }

  // Where the block from `peer` goes. For a reduction, that is the result.
  Block From(int peer) const {
    switch (operation()) {
      case Operation::kBroadcast:
        return {call_.recv, peer == signature().root ? size_ : 0};
      case Operation::kReduce:
        return {call_.recv, rank_ == signature().root ? size_ : 0};
      case Operation::kAllGather:
        return {call_.recv + peer * size_, size_};
      case Operation::kAllToAll:
      case Operation::kAllGatherV:
      case Operation::kReduceScatterV:
        return lists_->blocks[call_.first_entry + peer].recv;
      default:
        return {call_.recv, size_};
    }
  }

  // The same, but empty for a reduction's result unless `peer` is this rank,
  // and for a block that stays in place. A failed call must poison all of
  // these.
  Block Overwritten(int peer) const {
    if (Reduces(operation())) return peer == rank_ ? From(peer) : Block{};
    return peer == rank_ && From(peer).data == To(peer).data ? Block{}
                                                             : From(peer);
  }

  // Unless the operation Scatters: the one block that others may take.
  Block Offer() const {
    if (operation() != Operation::kReduce) return To(rank_);
    return rank_ == signature().root ? Block{} : To(signature().root);
  }

  // With symmetric inputs: the block that `peer` has for this rank.
  Block InputOn(int peer) const {
    const Block own = To(rank_);
    if (own.size == 0) return {};
    return {call_.SendOn(peer) + (own.data - call_.send), own.size};
  }

  // With symmetric outputs: where `peer` keeps the block from `source`.
  Block OutputOn(int peer, int source) const {
    const Block own = From(source);
    if (own.size == 0) return {};
    return {call_.RecvOn(peer) + (own.data - call_.recv), own.size};
  }

  // An uneven all-to-all has no blocks, and these instead.
  absl::Span<const Transfer> transfers() const {
    if (operation() != Operation::kAllToAllV) return {};
    return absl::MakeConstSpan(lists_->transfers)
        .subspan(call_.first_entry, 2 * (num_ranks_ - 1));
  }

 private:
  const Collective& call_;
  const Lists* lists_;
  int rank_;
  int num_ranks_;
  size_t size_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CORE_SHAPE_H_
