// Checks the calls that take plain buffers, and appends them to the batch.
#include "runtime/collective/batch_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/group_checks.h"

namespace coterie {
namespace {

template <typename T>
void Truncate(UnsharedVector<T>& list, size_t size) {
  list.erase(list.begin() + size, list.end());
}

absl::Status CheckBuffersApart(Buffer send, Buffer recv, Elements elements) {
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kSend, send, elements));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kRecv, recv, elements));
  const size_t size = elements.bytes();
  return Overlap(send.start(), size, recv.start(), size)
             ? OverlapError(kSend, kRecv)
             : absl::OkStatus();
}

}  // namespace

absl::Status BatchBuilder::Add(const AllReduceCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements));
  COTERIE_RETURN_IF_ERROR(CheckReduction(call.reduction, call.elements.type));
  COTERIE_RETURN_IF_ERROR(CheckBuffers(call.send, call.recv, call.elements));
  AddCollective(Operation::kAllReduce, call.elements, call.send.start(),
                call.recv.start(), call.reduction);
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const BroadcastCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements));
  COTERIE_RETURN_IF_ERROR(CheckRank({"root"}, call.root, num_ranks_));
  const bool is_root = rank_ == call.root;
  COTERIE_RETURN_IF_ERROR(
      is_root ? CheckBuffers(call.send, call.recv, call.elements)
              : CheckBuffer(kRecv, call.recv, call.elements));
  AddCollective(Operation::kBroadcast, call.elements,
                is_root ? call.send.start() : nullptr, call.recv.start(),
                /*reduction=*/0, call.root);
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const ReduceScatterCall& call) {
  const Elements& block = call.elements;
  COTERIE_RETURN_IF_ERROR(CheckElements(block, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckReduction(call.reduction, block.type));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kSend, call.send, block, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kRecv, call.recv, block));
  COTERIE_RETURN_IF_ERROR(
      CheckDisjointOrInPlace(kSend, call.send.start(), kRecv, call.recv.start(),
                             block.bytes(), num_ranks_, rank_));
  AddCollective(Operation::kReduceScatter, block, call.send.start(),
                call.recv.start(), call.reduction);
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const AllGatherCall& call) {
  const Elements& block = call.elements;
  COTERIE_RETURN_IF_ERROR(CheckElements(block, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kSend, call.send, block));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kRecv, call.recv, block, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckDisjointOrInPlace(kRecv, call.recv.start(), kSend, call.send.start(),
                             block.bytes(), num_ranks_, rank_));
  AddCollective(Operation::kAllGather, block, call.send.start(),
                call.recv.start());
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const ReduceCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements));
  COTERIE_RETURN_IF_ERROR(CheckReduction(call.reduction, call.elements.type));
  COTERIE_RETURN_IF_ERROR(CheckRank({"root"}, call.root, num_ranks_));
  const bool is_root = rank_ == call.root;
  COTERIE_RETURN_IF_ERROR(
      is_root ? CheckBuffers(call.send, call.recv, call.elements)
              : CheckBuffer(kSend, call.send, call.elements));
  AddCollective(Operation::kReduce, call.elements, call.send.start(),
                is_root ? call.recv.start() : nullptr, call.reduction,
                call.root);
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const BarrierCall& /*call*/) {
  AddCollective(Operation::kBarrier,
                {static_cast<int32_t>(ElementType::kU8), 0}, nullptr, nullptr);
  return absl::OkStatus();
}

absl::Status BatchBuilder::Add(const PermuteCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements));
  if (call.source.has_value()) {
    COTERIE_RETURN_IF_ERROR(CheckRank({"source"}, *call.source, num_ranks_));
  }
  COTERIE_RETURN_IF_ERROR(CheckTargets(call.targets));
  const int source = call.source.value_or(rank_);
  std::byte* send = call.send.start();
  std::byte* recv = call.recv.start();
  COTERIE_RETURN_IF_ERROR(
      call.targets.empty() ? CheckBuffer(kRecv, call.recv, call.elements)
      : source == rank_
          ? CheckBuffers(call.send, call.recv, call.elements)
          : CheckBuffersApart(call.send, call.recv, call.elements));
  const bool targets_self = std::ranges::count(call.targets, rank_) != 0;
  if (targets_self != (call.source == rank_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("source and targets disagree on whether rank ", rank_,
                     " sends to itself"));
  }

  for (const int target : call.targets) {
    if (target != rank_)
      AppendTransfer(batch_.transfers, call.elements, target, true, send);
  }
  if (source != rank_) {
    AppendTransfer(batch_.transfers, call.elements, source, false, recv);
  } else {
    AddCopy({targets_self ? send : nullptr, recv, call.elements.bytes()});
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

void BatchBuilder::AddCollective(Operation operation, Elements elements,
                                 const std::byte* send, std::byte* recv,
                                 int32_t reduction, int32_t root) {
  Collective& call = batch_.collectives.emplace_back();
  call.signature = {elements.count, operation, elements.element_type(),
                    static_cast<Reduction>(reduction), root};
  call.send = send;
  call.recv = recv;
  if (!windows_.is_empty()) NoticeWindows();
}

void BatchBuilder::AppendTransfer(UnsharedVector<Transfer>& list,
                                  Elements elements, int peer, bool is_send,
                                  std::byte* data) {
  list.emplace_back() = {
      {elements.count, Operation::kTransfer, elements.element_type()},
      peer,
      is_send,
      data};
}

// Looks up the latest collective's buffers in symmetric memory. It records
// their windows in the call only if every buffer that other ranks would access
// directly lies in a window.
void BatchBuilder::NoticeWindows() {
  Collective& call = batch_.collectives.back();
  const Operation operation = call.signature.operation;
  const size_t size = MessageSize(call.signature, num_ranks_);
  const bool reads = PeersReadInput(operation);
  const bool writes = PeersWriteOutput(operation);
  WindowTable::Location send = windows_.Find(call.send, reads ? size : 0);
  if (reads && send.window == nullptr) return;
  WindowTable::Location recv = windows_.Find(call.recv, writes ? size : 0);
  if (writes && recv.window == nullptr) return;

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
  COTERIE_RETURN_IF_ERROR(CheckElements(elements));
  COTERIE_RETURN_IF_ERROR(CheckRank({"peer"}, peer, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckBuffer(is_send ? kSend : kRecv, buffer, elements));
  UnsharedVector<Transfer>& with_self =
      is_send ? sends_to_self_ : receives_from_self_;
  AppendTransfer(peer == rank_ ? with_self : batch_.transfers, elements, peer,
                 is_send, buffer.start());
  return absl::OkStatus();
}

void BatchBuilder::AddCopy(const LocalCopy& copy) {
  if (copy.size != 0 && copy.from != copy.to) batch_.copies.push_back(copy);
}

BatchBuilder::Mark BatchBuilder::mark() const {
  return {batch_.collectives.size(),     batch_.lists.blocks.size(),
          batch_.lists.transfers.size(), batch_.lists.norms.size(),
          batch_.transfers.size(),       batch_.copies.size(),
          batch_.one_sided.size(),       batch_.dependent_outputs.size(),
          sends_to_self_.size(),         receives_from_self_.size(),
          held_windows_.size()};
}

void BatchBuilder::RollBack(const Mark& mark) {
  Truncate(batch_.collectives, mark.collectives);
  Truncate(batch_.lists.blocks, mark.blocks);
  Truncate(batch_.lists.transfers, mark.listed_transfers);
  Truncate(batch_.lists.norms, mark.norms);
  Truncate(batch_.transfers, mark.transfers);
  Truncate(batch_.copies, mark.copies);
  Truncate(batch_.one_sided, mark.one_sided);
  Truncate(batch_.dependent_outputs, mark.dependent_outputs);
  Truncate(sends_to_self_, mark.sends_to_self);
  Truncate(receives_from_self_, mark.receives_from_self);
  Truncate(held_windows_, mark.windows);
}

absl::Status BatchBuilder::FinishGroup() {
  COTERIE_RETURN_IF_ERROR(Finish());
  sends_to_self_.clear();
  receives_from_self_.clear();
  if (batch_.one_sided.size() > 1) MoveWaitsLast();
  return CheckCallsAreIndependent(batch_, rank_, num_ranks_, extents_);
}

absl::Status BatchBuilder::PairWithSelf() {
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
    const std::byte* send = sends_to_self_[i].data;
    std::byte* recv = receives_from_self_[i].data;
    COTERIE_RETURN_IF_ERROR(
        CheckDisjointOrInPlace(kSend, send, kRecv, recv, size));
    AddCopy({send, recv, size});
  }
  return absl::OkStatus();
}

}  // namespace coterie
