#include "runtime/clique/batch_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

constexpr Field kSend = {"send"};
constexpr Field kRecv = {"recv"};

absl::Status CheckListSize(const char* field, const BufferList& list,
                           int num_ranks) {
  if (list.size == static_cast<size_t>(num_ranks)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      field, " is ", list.size, ", but the clique has ", num_ranks, " ranks"));
}

template <typename T>
void Truncate(std::vector<T>& list, size_t size) {
  list.erase(list.begin() + size, list.end());
}

}  // namespace

absl::Status BatchBuilder::Add(const AllReduceCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      Signature signature,
      CheckElements(Operation::kAllReduce, call.elements, 1));
  COTERIE_ASSIGN_OR_RETURN(signature.reduction,
                           CheckReduction(call.reduction, signature.type));
  COTERIE_ASSIGN_OR_RETURN(const Extent send,
                           CheckBuffer(kSend, call.send, signature));
  COTERIE_ASSIGN_OR_RETURN(const Extent recv,
                           CheckBuffer(kRecv, call.recv, signature));
  COTERIE_RETURN_IF_ERROR(CheckDisjointOrInPlace(send, recv));
  return AddCollective(signature, send.data, recv.data);
}

absl::Status BatchBuilder::Add(const BroadcastCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      Signature signature,
      CheckElements(Operation::kBroadcast, call.elements, 1));
  COTERIE_RETURN_IF_ERROR(CheckRank({"root"}, call.root, num_ranks_));
  signature.root = call.root;
  COTERIE_ASSIGN_OR_RETURN(const Extent recv,
                           CheckBuffer(kRecv, call.recv, signature));
  if (rank_ != call.root) return AddCollective(signature, nullptr, recv.data);
  COTERIE_ASSIGN_OR_RETURN(const Extent send,
                           CheckBuffer(kSend, call.send, signature));
  COTERIE_RETURN_IF_ERROR(CheckDisjointOrInPlace(send, recv));
  return AddCollective(signature, send.data, recv.data);
}

absl::Status BatchBuilder::Add(const ReduceScatterCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      Signature signature,
      CheckElements(Operation::kReduceScatter, call.elements, num_ranks_));
  COTERIE_ASSIGN_OR_RETURN(signature.reduction,
                           CheckReduction(call.reduction, signature.type));
  COTERIE_ASSIGN_OR_RETURN(
      const Extent send, CheckBuffer(kSend, call.send, signature, num_ranks_));
  COTERIE_ASSIGN_OR_RETURN(const Extent recv,
                           CheckBuffer(kRecv, call.recv, signature));
  COTERIE_RETURN_IF_ERROR(
      CheckDisjointOrInPlace(send, recv, rank_ * recv.size));
  return AddCollective(signature, send.data, recv.data);
}

absl::Status BatchBuilder::Add(const AllGatherCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      const Signature signature,
      CheckElements(Operation::kAllGather, call.elements, num_ranks_));
  COTERIE_ASSIGN_OR_RETURN(const Extent send,
                           CheckBuffer(kSend, call.send, signature));
  COTERIE_ASSIGN_OR_RETURN(
      const Extent recv, CheckBuffer(kRecv, call.recv, signature, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckDisjointOrInPlace(recv, send, rank_ * send.size));
  return AddCollective(signature, send.data, recv.data);
}

absl::Status BatchBuilder::Add(const AllToAllCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      const Signature signature,
      CheckElements(Operation::kAllToAll, call.elements, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckListSize("num_send", call.send, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckListSize("num_recv", call.recv, num_ranks_));

  absl::Status added = AddCollective(signature, nullptr, nullptr);
  sorted_blocks_.clear();
  for (int rank = 0; rank < num_ranks_; ++rank) {
    COTERIE_ASSIGN_OR_RETURN(
        const Extent send,
        CheckBuffer({kSend.name, rank}, call.send.at(rank), signature));
    COTERIE_ASSIGN_OR_RETURN(
        const Extent recv,
        CheckBuffer({kRecv.name, rank}, call.recv.at(rank), signature));
    batch_.blocks.push_back({send.data, recv.data});
    sorted_blocks_.insert(sorted_blocks_.end(), {send, recv});
  }
  COTERIE_RETURN_IF_ERROR(CheckBlocksDisjoint());
  NoticeWindows();
  return added;
}

// Only blocks that are sent may overlap. Since all have one size, a block that
// overlaps any other overlaps its neighbour in address order.
absl::Status BatchBuilder::CheckBlocksDisjoint() {
  std::ranges::sort(sorted_blocks_, {}, &Extent::begin);
  for (size_t i = 1; i < sorted_blocks_.size(); ++i) {
    const Extent& lower = sorted_blocks_[i - 1];
    const Extent& upper = sorted_blocks_[i];
    if (lower.field.name == kSend.name && upper.field.name == kSend.name)
      continue;
    COTERIE_RETURN_IF_ERROR(CheckDisjoint(lower, upper));
  }
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const PermuteCall& call) {
  COTERIE_ASSIGN_OR_RETURN(
      const Signature signature,
      CheckElements(Operation::kTransfer, call.elements, 1));
  if (call.source.has_value()) {
    COTERIE_RETURN_IF_ERROR(CheckRank({"source"}, *call.source, num_ranks_));
  }
  COTERIE_RETURN_IF_ERROR(CheckTargets(call.targets));
  COTERIE_ASSIGN_OR_RETURN(
      const Extent send,
      CheckBuffer(kSend, call.send, signature, call.targets.empty() ? 0 : 1));
  COTERIE_ASSIGN_OR_RETURN(const Extent recv,
                           CheckBuffer(kRecv, call.recv, signature));
  COTERIE_RETURN_IF_ERROR(call.source.value_or(rank_) == rank_
                              ? CheckDisjointOrInPlace(send, recv)
                              : CheckDisjoint(send, recv));
  const bool targets_self = std::ranges::count(call.targets, rank_) != 0;
  if (targets_self != (call.source == rank_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("source and targets disagree on whether rank ", rank_,
                     " sends to itself"));
  }

  COTERIE_RETURN_IF_ERROR(communicator_.CheckSupported(Operation::kTransfer));
  for (const int target : call.targets) {
    if (target != rank_)
      batch_.transfers.push_back({signature, target, true, send.data});
  }
  if (call.source.value_or(rank_) != rank_) {
    batch_.transfers.push_back({signature, *call.source, false, recv.data});
  } else {
    AddCopy({targets_self ? send.data : nullptr, recv.data, recv.size});
  }
  return absl::OkStatus();
}

absl::Status BatchBuilder::CheckTargets(absl::Span<const int32_t> targets) {
  if (std::cmp_greater(targets.size(), num_ranks_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("num_targets is ", targets.size(), ", but the clique has ",
                     num_ranks_, " ranks"));
  }
  for (int i = 0; i < std::ssize(targets); ++i) {
    COTERIE_RETURN_IF_ERROR(CheckRank({"targets", i}, targets[i], num_ranks_));
  }
  sorted_targets_.assign(targets.begin(), targets.end());
  std::ranges::sort(sorted_targets_);
  const auto repeated = std::ranges::adjacent_find(sorted_targets_);
  if (repeated == sorted_targets_.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("targets lists ", *repeated, " twice"));
}

absl::Status BatchBuilder::Add(const SendCall& call) {
  return AddTransfer(call.send, call.elements, call.peer, /*is_send=*/true);
}

absl::Status BatchBuilder::Add(const RecvCall& call) {
  return AddTransfer(call.recv, call.elements, call.peer, /*is_send=*/false);
}

absl::Status BatchBuilder::AddCollective(const Signature& signature,
                                         const std::byte* send,
                                         std::byte* recv) {
  batch_.collectives.push_back({signature, send, recv, batch_.blocks.size()});
  if (signature.operation != Operation::kAllToAll) NoticeWindows();
  return communicator_.CheckSupported(signature.operation);
}

// For the latest collective, looks up the buffers that other ranks would reach.
void BatchBuilder::NoticeWindows() {
  Collective& call = batch_.collectives.back();
  const size_t block = call.signature.bytes();
  const size_t all_blocks = block * num_ranks_;
  WindowTable::Location send = {};
  WindowTable::Location recv = {};
  const Operation operation = call.signature.operation;
  if (operation == Operation::kAllReduce) {
    send = windows_.Find(call.send, block);
    recv = windows_.Find(call.recv, block);
    if (send.window == nullptr || recv.window == nullptr) return;
  } else if (operation == Operation::kReduceScatter) {
    send = windows_.Find(call.send, all_blocks);
  } else if (operation == Operation::kAllToAll) {
    const BlockPair* blocks = &batch_.blocks[call.first_block];
    for (int rank = 1; rank < num_ranks_; ++rank) {
      if (blocks[rank].send != blocks[rank - 1].send + block) return;
    }
    send = windows_.Find(blocks[0].send, all_blocks);
  } else {
    recv = windows_.Find(
        call.recv, operation == Operation::kAllGather ? all_blocks : block);
  }

  call.signature.send = send.placement;
  call.signature.recv = recv.placement;
  call.send_window = send.window.get();
  call.recv_window = recv.window.get();
  for (WindowTable::Location* location : {&send, &recv}) {
    if (location->window != nullptr)
      held_windows_.push_back(std::move(location->window));
  }
}

absl::Status BatchBuilder::AddTransfer(Buffer buffer, Elements elements,
                                       int peer, bool is_send) {
  COTERIE_ASSIGN_OR_RETURN(const Signature signature,
                           CheckElements(Operation::kTransfer, elements, 1));
  COTERIE_RETURN_IF_ERROR(CheckRank({"peer"}, peer, num_ranks_));
  COTERIE_ASSIGN_OR_RETURN(
      const Extent extent,
      CheckBuffer(is_send ? kSend : kRecv, buffer, signature));
  std::vector<Transfer>& with_self =
      is_send ? sends_to_self_ : receives_from_self_;
  (peer == rank_ ? with_self : batch_.transfers)
      .push_back({signature, peer, is_send, extent.data});
  return communicator_.CheckSupported(Operation::kTransfer);
}

void BatchBuilder::AddCopy(const LocalCopy& copy) {
  if (copy.size != 0 && copy.from != copy.to) batch_.copies.push_back(copy);
}

BatchBuilder::Mark BatchBuilder::mark() const {
  return {batch_.collectives.size(), batch_.blocks.size(),
          batch_.transfers.size(),   batch_.copies.size(),
          sends_to_self_.size(),     receives_from_self_.size(),
          held_windows_.size()};
}

void BatchBuilder::RollBack(const Mark& mark) {
  Truncate(batch_.collectives, mark.collectives);
  Truncate(batch_.blocks, mark.blocks);
  Truncate(batch_.transfers, mark.transfers);
  Truncate(batch_.copies, mark.copies);
  Truncate(sends_to_self_, mark.sends_to_self);
  Truncate(receives_from_self_, mark.receives_from_self);
  Truncate(held_windows_, mark.windows);
}

absl::Status BatchBuilder::Finish() {
  if (!std::ranges::equal(sends_to_self_, receives_from_self_, {},
                          &Transfer::signature, &Transfer::signature)) {
    return absl::InvalidArgumentError(
        absl::StrCat("peer is rank ", rank_,
                     " itself, so each Send needs a Recv of the same count and "
                     "element_type in "
                     "the same group"));
  }
  for (size_t i = 0; i < sends_to_self_.size(); ++i) {
    const size_t size = sends_to_self_[i].signature.bytes();
    const Extent send = {kSend, sends_to_self_[i].data, size};
    const Extent recv = {kRecv, receives_from_self_[i].data, size};
    COTERIE_RETURN_IF_ERROR(CheckDisjointOrInPlace(send, recv));
    AddCopy({send.data, recv.data, size});
  }
  return absl::OkStatus();
}

}  // namespace coterie
