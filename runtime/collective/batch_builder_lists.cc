// Checks the calls that take lists of buffers, and appends them to the batch.
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/batch_builder.h"

namespace coterie {
namespace {

[[gnu::cold]] absl::Status ListSizeError(const char* field, size_t size,
                                         int num_ranks) {
  return absl::InvalidArgumentError(absl::StrCat(
      field, " is ", size, ", but the clique has ", num_ranks, " ranks"));
}

absl::Status CheckListSize(const char* field, size_t size, int num_ranks) {
  if (size == static_cast<size_t>(num_ranks)) return absl::OkStatus();
  return ListSizeError(field, size, num_ranks);
}

absl::Status CheckCounts(const char* field, absl::Span<const uint64_t> counts,
                         int32_t type, int num_ranks) {
  COTERIE_RETURN_IF_ERROR(
      CheckListSize("num_blocks", counts.size(), num_ranks));
  COTERIE_RETURN_IF_ERROR(CheckElements({type, 0}));
  uint64_t sum = 0;
  bool overflows = false;
  for (const uint64_t count : counts)
    overflows = overflows || __builtin_add_overflow(sum, count, &sum);
  if (!overflows && CheckElements({type, sum}).ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the sum of ", field, " overflows as a size in bytes"));
}

uint64_t SumOf(absl::Span<const uint64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

// A hash of the counts, so that ranks can compare them within a Signature.
int32_t DigestOf(absl::Span<const uint64_t> counts) {
  Digest digest;
  for (const uint64_t count : counts) digest.Add(count);
  return static_cast<int32_t>(digest.value());
}

// Returns where the blocks of one `side` (send or receive) start if they are
// contiguous, and null otherwise. Empty blocks are ignored.
std::byte* StartIfPacked(absl::Span<const BlockPair> blocks,
                         ByteSpan BlockPair::* side) {
  std::byte* start = nullptr;
  std::byte* end = nullptr;
  for (const BlockPair& pair : blocks) {
    const ByteSpan& block = pair.*side;
    if (block.size == 0) continue;
    if (start == nullptr) start = end = block.data;
    if (block.data != end) return nullptr;
    end += block.size;
  }
  return start;
}

}  // namespace

inline absl::Status BatchBuilder::CheckBlock(const Field& field, int index,
                                             Buffer buffer, Elements elements,
                                             ByteSpan& block) {
  COTERIE_RETURN_IF_ERROR(CheckBuffer(field.At(index), buffer, elements));
  block = {buffer.start(), elements.bytes()};
  if (elements.count != 0)
    extents_.emplace_back() = {field.At(index), buffer.start(),
                               elements.bytes()};
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const AllToAllCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckListSize("num_blocks", call.send.size, num_ranks_));
  extents_.clear();
  for (int rank = 0; rank < num_ranks_; ++rank) {
    auto& [send, recv] = batch_.lists.blocks.emplace_back();
    COTERIE_RETURN_IF_ERROR(
        CheckBlock(kSend, rank, call.send.at(rank), call.elements, send));
    COTERIE_RETURN_IF_ERROR(
        CheckBlock(kRecv, rank, call.recv.at(rank), call.elements, recv));
  }
  return AddBlocks(Operation::kAllToAll, call.elements);
}

absl::Status BatchBuilder::Add(const GatherCall& call) {
  return AddRootedBlocks(Operation::kGather, call.send, call.recv,
                         call.elements, call.root);
}

absl::Status BatchBuilder::Add(const ScatterCall& call) {
  return AddRootedBlocks(Operation::kScatter, call.recv, call.send,
                         call.elements, call.root);
}

absl::Status BatchBuilder::AddRootedBlocks(Operation operation, Buffer buffer,
                                           const BufferList& list,
                                           Elements elements, int32_t root) {
  COTERIE_RETURN_IF_ERROR(CheckElements(elements, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckRank({"root"}, root, num_ranks_));
  const bool gathers = operation == Operation::kGather;
  UnsharedVector<BlockPair>& blocks = batch_.lists.blocks;
  blocks.resize(blocks.size() + num_ranks_);
  const auto pairs = absl::MakeSpan(blocks).last(num_ranks_);
  const auto check = [&](bool is_send, int index, Buffer given, int peer) {
    return CheckBlock(is_send ? kSend : kRecv, index, given, elements,
                      is_send ? pairs[peer].send : pairs[peer].recv);
  };
  extents_.clear();
  COTERIE_RETURN_IF_ERROR(check(gathers, -1, buffer, root));
  if (rank_ == root) {
    COTERIE_RETURN_IF_ERROR(CheckListSize("num_blocks", list.size, num_ranks_));
    // In an in-place call, the buffer is also the root's entry of the list.
    // Only that entry is checked for overlaps, and nothing moves between them.
    const bool is_in_place = buffer.data == list.at(root).data;
    if (is_in_place) extents_.clear();
    for (int rank = 0; rank < num_ranks_; ++rank)
      COTERIE_RETURN_IF_ERROR(check(!gathers, rank, list.at(rank), rank));
    if (is_in_place) pairs[root] = {};
  }
  return AddBlocks(operation, elements, /*reduction=*/0, root);
}

absl::Status BatchBuilder::Add(const AllGatherVCall& call) {
  COTERIE_RETURN_IF_ERROR(
      CheckCounts("counts", call.counts, call.type, num_ranks_));
  extents_.clear();
  ByteSpan send{};
  COTERIE_RETURN_IF_ERROR(
      CheckBlock(kSend, -1, call.send, {call.type, call.counts[rank_]}, send));
  // In an in-place call, the input is also this rank's block of the output.
  // Only that block is checked for overlaps, since the two would overlap each
  // other.
  if (send.data == call.recv.at(rank_).data) extents_.clear();
  for (int rank = 0; rank < num_ranks_; ++rank) {
    BlockPair& pair = batch_.lists.blocks.emplace_back();
    pair.send = send;
    COTERIE_RETURN_IF_ERROR(CheckBlock(kRecv, rank, call.recv.at(rank),
                                       {call.type, call.counts[rank]},
                                       pair.recv));
  }
  return AddBlocks(Operation::kAllGatherV, {call.type, SumOf(call.counts)},
                   /*reduction=*/0, DigestOf(call.counts));
}

absl::Status BatchBuilder::Add(const ReduceScatterVCall& call) {
  COTERIE_RETURN_IF_ERROR(
      CheckCounts("counts", call.counts, call.type, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckReduction(call.reduction, call.type));
  extents_.clear();
  ByteSpan recv{};
  COTERIE_RETURN_IF_ERROR(
      CheckBlock(kRecv, -1, call.recv, {call.type, call.counts[rank_]}, recv));
  for (int rank = 0; rank < num_ranks_; ++rank) {
    BlockPair& pair = batch_.lists.blocks.emplace_back();
    pair.recv = recv;
    COTERIE_RETURN_IF_ERROR(CheckBlock(kSend, rank, call.send.at(rank),
                                       {call.type, call.counts[rank]},
                                       pair.send));
    // In an in-place call, this rank's block of the input is also the output,
    // which is in `extents_` already.
    if (rank == rank_ && pair.send.size != 0 && pair.send.data == recv.data)
      extents_.pop_back();
  }
  return AddBlocks(Operation::kReduceScatterV, {call.type, SumOf(call.counts)},
                   call.reduction, DigestOf(call.counts));
}

absl::Status BatchBuilder::Add(const AllToAllVCall& call) {
  COTERIE_RETURN_IF_ERROR(
      CheckCounts("send_counts", call.send_counts, call.type, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckCounts("recv_counts", call.recv_counts, call.type, num_ranks_));
  if (call.send_counts[rank_] != call.recv_counts[rank_]) {
    return absl::InvalidArgumentError(absl::StrCat(
        "send_counts[", rank_, "] is ", call.send_counts[rank_],
        " and recv_counts[", rank_, "] is ", call.recv_counts[rank_],
        ", but both are what this rank gives itself"));
  }

  UnsharedVector<Transfer>& transfers = batch_.lists.transfers;
  Collective& whole = batch_.collectives.emplace_back();
  whole.signature = {0, Operation::kAllToAllV,
                     static_cast<ElementType>(call.type)};
  whole.first_entry = transfers.size();
  extents_.clear();
  for (int rank = 0; rank < num_ranks_; ++rank) {
    const Elements out = {call.type, call.send_counts[rank]};
    const Elements in = {call.type, call.recv_counts[rank]};
    ByteSpan send{};
    ByteSpan recv{};
    COTERIE_RETURN_IF_ERROR(
        CheckBlock(kSend, rank, call.send.at(rank), out, send));
    COTERIE_RETURN_IF_ERROR(
        CheckBlock(kRecv, rank, call.recv.at(rank), in, recv));
    if (rank == rank_) {
      AddCopy({send.data, recv.data, send.size});
    } else {
      AppendTransfer(transfers, out, rank, true, send.data);
      AppendTransfer(transfers, in, rank, false, recv.data);
    }
  }
  return CheckOutputsDisjoint(absl::MakeSpan(extents_));
}

absl::Status BatchBuilder::AddBlocks(Operation operation, Elements elements,
                                     int32_t reduction, int32_t root) {
  COTERIE_RETURN_IF_ERROR(CheckOutputsDisjoint(absl::MakeSpan(extents_)));
  const auto blocks = absl::MakeConstSpan(batch_.lists.blocks).last(num_ranks_);
  const bool may_be_symmetric =
      !windows_.is_empty() && CanBeSymmetric(operation);
  AddCollective(
      operation, elements,
      may_be_symmetric ? StartIfPacked(blocks, &BlockPair::send) : nullptr,
      may_be_symmetric ? StartIfPacked(blocks, &BlockPair::recv) : nullptr,
      reduction, root);
  Collective& call = batch_.collectives.back();
  call.first_entry = batch_.lists.blocks.size() - num_ranks_;
  for (const auto& [send, recv] : blocks)
    call.longest_block = std::max({call.longest_block, send.size, recv.size});
  return absl::OkStatus();
}

}  // namespace coterie
