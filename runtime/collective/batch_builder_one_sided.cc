// Checks puts, signals and waits for signals, and appends them to the batch.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/batch_builder.h"

namespace coterie {
namespace {

// NCCL can also put over a network. But no deadline or abort ends those puts,
// so a dead peer would hold the stream for ever.
absl::Status CheckReaches(const SymmetricMemory& memory, int peer) {
  if (memory.PutTarget(peer) != nullptr) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(
      "puts and signals cannot reach rank ", peer,
      ". In a clique of several machines, a CPU reaches only the ranks of its "
      "own machine. GPUs need NCCL 2.29 or later, which must map the peer's "
      "windows. It maps equally long runs of consecutive ranks that share a "
      "machine or an NVLink fabric. Otherwise use Communicator_Send and "
      "Communicator_Recv"));
}

}  // namespace

absl::Status BatchBuilder::Add(const PutCall& call) {
  COTERIE_RETURN_IF_ERROR(CheckElements(call.elements));
  COTERIE_RETURN_IF_ERROR(CheckRank({"peer"}, call.peer, num_ranks_));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kSend, call.send, call.elements));
  const SymmetricMemory& window = *call.window;
  const size_t size = call.elements.bytes();
  if (call.offset > window.size || size > window.size - call.offset) {
    return Refuse(size, " bytes at offset ", call.offset,
                  " lie outside the symmetric memory, which has ", window.size,
                  " bytes");
  }
  COTERIE_RETURN_IF_ERROR(CheckReaches(window, call.peer));
  std::byte* to = window.PutTarget(call.peer) + call.offset;
  if (Overlap(call.send.start(), size, to, size))
    return Refuse("send overlaps the range that the put writes");
  held_windows_.push_back(call.window);
  return AddOneSided({.kind = OneSided::Kind::kPut,
                      .type = call.elements.element_type(),
                      .peer = call.peer,
                      .from = call.send.start(),
                      .to = to,
                      .size = size,
                      .offset = call.offset,
                      .window = &window},
                     call.signals, call.signal);
}

absl::Status BatchBuilder::Add(const SignalCall& call) {
  return AddOneSided({.kind = OneSided::Kind::kSignal, .peer = call.peer},
                     &call.signals, call.signal);
}

absl::Status BatchBuilder::Add(const WaitSignalCall& call) {
  COTERIE_RETURN_IF_ERROR(
      CheckBuffer(kRecv, call.recv,
                  {static_cast<int32_t>(ElementType::kU8), call.recv.size}));
  return AddOneSided({.kind = OneSided::Kind::kWait,
                      .peer = call.peer,
                      .num_awaited = call.num_raises,
                      .to = call.recv.start(),
                      .size = call.recv.size},
                     &call.signals, call.signal);
}

absl::Status BatchBuilder::AddOneSided(OneSided call, const Signals* signals,
                                       int32_t signal) {
  COTERIE_RETURN_IF_ERROR(CheckRank({"peer"}, call.peer, num_ranks_));
  if (signals != nullptr) {
    if (signal < 0 || signal >= signals->count) {
      return Refuse("signal is ", signal, ", but the signals are 0 to ",
                    signals->count - 1);
    }
    COTERIE_RETURN_IF_ERROR(CheckReaches(*signals->counts, call.peer));
    call.signal = signal;
    call.own_counts = signals->CountsOn(rank_, signal, call.peer);
    call.peer_counts = signals->CountsOn(call.peer, signal, rank_);
    call.signals = held_windows_.emplace_back(signals->counts).get();
  } else if (signal != 0) {
    return Refuse("signal is ", signal, ", but signals is null");
  }
  batch_.one_sided.push_back(call);
  return absl::OkStatus();
}

// With the waits last, no order of a group's calls can deadlock. Unlike
// std::stable_partition, this allocates nothing.
void BatchBuilder::MoveWaitsLast() {
  auto first_wait = batch_.one_sided.begin();
  for (auto call = first_wait; call != batch_.one_sided.end(); ++call) {
    if (!call->is_wait()) std::iter_swap(first_wait++, call);
  }
}

}  // namespace coterie
