// Moves messages through pipes and the network, and ends waits that cannot
// succeed.
#include "runtime/backends/cpu/net/messenger.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/interrupt.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::net {

Messenger::Messenger(Endpoint endpoint)
    : endpoint_(std::move(endpoint)),
      common_piece_size_(std::min(endpoint_.network->piece_size(),
                                  layout().most_ranks_on_machine() > 1
                                      ? Pipe::kMaxPayload
                                      : Frame::kMaxPayload)) {
  // A rank may await a send and a receive with each other rank.
  awaited_.reserve(2 * static_cast<size_t>(layout().num_ranks()));
}

size_t Messenger::PieceSizeFor(int peer) const {
  return IsLocal(peer) ? Pipe::kMaxPayload : endpoint_.network->piece_size();
}

Pipe& Messenger::PipeBetween(int from, int to, Channel channel) const {
  return endpoint_.memory.pipe(layout().LocalIndexOf(from),
                               layout().LocalIndexOf(to), channel);
}

std::byte* Messenger::TryReserve(int peer, Channel channel, size_t size) {
  if (!IsLocal(peer)) {
    reserved_frame_ = endpoint_.network->TryReserve(peer, channel, size);
    return reserved_frame_ != nullptr ? reserved_frame_->payload() : nullptr;
  }
  Pipe& pipe = PipeBetween(rank(), peer, channel);
  const uint64_t start = pipe.num_written.load(std::memory_order_relaxed);
  if (start + Pipe::RecordSize(size) >
      pipe.num_read.load(std::memory_order_acquire) + Pipe::kCapacity)
    return nullptr;
  reserved_frame_ = nullptr;
  reserved_pipe_ = &pipe;
  reserved_peer_ = peer;
  reserved_size_ = size;
  return reinterpret_cast<std::byte*>(&pipe.RecordAt(start) + 1);
}

void Messenger::Commit(const Signature& signature) {
  if (reserved_frame_ != nullptr)
    return endpoint_.network->Send(*reserved_frame_, signature);
  Pipe& pipe = *reserved_pipe_;
  const uint64_t start = pipe.num_written.load(std::memory_order_relaxed);
  pipe.RecordAt(start) = {signature, static_cast<uint32_t>(reserved_size_)};
  pipe.num_written.store(start + Pipe::RecordSize(reserved_size_),
                         std::memory_order_release);
  Wake(reserved_peer_);
}

bool Messenger::TryReceive(int peer, Channel channel, Consumer consume) {
  if (!IsLocal(peer))
    return endpoint_.network->TryReceive(peer, channel, consume);
  Pipe& pipe = PipeBetween(peer, rank(), channel);
  const uint64_t start = pipe.num_read.load(std::memory_order_relaxed);
  if (pipe.num_written.load(std::memory_order_acquire) == start) return false;
  Pipe::Header& header = pipe.RecordAt(start);
  // The size comes from another process, and must not lead out of the pipe.
  const size_t size = std::min<size_t>(header.size, Pipe::kMaxPayload);
  consume({peer,
           header.signature,
           {reinterpret_cast<std::byte*>(&header + 1), size}});
  pipe.num_read.store(start + Pipe::RecordSize(size),
                      std::memory_order_release);
  Wake(peer);
  return true;
}

// The news of a death on another machine can overtake the dead rank's last
// messages, so only the end of the connection counts.
bool Messenger::IsGone(int peer) const {
  const Presence presence = endpoint_.faults->node_state().presence(peer);
  if (IsLocal(peer)) return presence != Presence::kAlive;
  if (presence == Presence::kLeft) return true;
  endpoint_.network->Connect(peer);
  return endpoint_.network->HasEnded(peer) &&
         (presence != Presence::kAlive || !endpoint_.network->IsCut(peer));
}

absl::Status Messenger::LossError(int peer) const {
  const Presence presence = endpoint_.faults->node_state().presence(peer);
  if (presence == Presence::kDead) return DeathError({peer});
  if (presence == Presence::kSilent)
    return UnreachableError(peer, endpoint_.network->ConnectErrorFor(peer));
  // If the peer is alive, this rank's own process is exiting.
  return DepartureError(presence == Presence::kLeft ? peer : rank(), rank());
}

const std::vector<int>& Messenger::FindAwaited(AwaitedLister list_awaited) {
  awaited_.clear();
  list_awaited(awaited_);
  std::ranges::sort(awaited_);
  return awaited_;
}

absl::Status Messenger::Await(absl::FunctionRef<bool()> is_done,
                              AwaitedLister list_awaited) {
  Doorbell& bell = endpoint_.memory.bell(layout().LocalIndexOf(rank()));
  FaultHandler& faults = *endpoint_.faults;
  WaitState* shown = nullptr;
  bool has_succeeded = false;
  std::optional<int> lost;
  const auto is_over = [&] {
    return lost.has_value() || has_succeeded || (has_succeeded = is_done());
  };
  const auto before_sleep = [&] {
    shown = &faults.node_state().waits(rank());
    shown->SetAwaitedRanks(FindAwaited(list_awaited));
    if (endpoint_.on_wait.Interrupts()) FailForInterrupt(faults, rank());
    std::vector<int> gone;
    for (const int peer : awaited_) {
      if (IsGone(peer)) gone.push_back(peer);
    }
    // A rank may have done its part just before it went.
    if (!gone.empty() && !is_over()) {
      for (const int peer : FindAwaited(list_awaited)) {
        if (std::ranges::binary_search(gone, peer)) lost = peer;
      }
    }
    if (lost.has_value() || has_succeeded) return bell.Ring();
    endpoint_.network->HandOver();
  };
  bell.Await(is_over, endpoint_.limits, before_sleep);
  if (has_succeeded) [[likely]] {
    if (shown != nullptr) shown->SetAwaitedRanks({});
    return absl::OkStatus();
  }
  // The network may have brought a better cause, which nobody has acted on yet.
  endpoint_.monitor->Update();
  COTERIE_RETURN_IF_ERROR(faults.Check());
  if (lost.has_value()) return LossError(*lost);
  return AbsenceError(rank(),
                      call_.operation == Operation::kTransfer
                          ? ToString(call_)
                          : DescribeCollective(num_collectives_, call_),
                      endpoint_.limits.timeout, FindAwaited(list_awaited));
}

// This rank's unfinished sends may be what holds up the others.
absl::Status Messenger::AwaitEach(
    absl::Span<const int> ranks,
    absl::FunctionRef<bool(int rank)> has_arrived) {
  Network& network = *endpoint_.network;
  return Await(
      [&] {
        while (!ranks.empty() && has_arrived(ranks[0])) ranks.remove_prefix(1);
        if (!ranks.empty() && network.is_sending()) network.Poll();
        return ranks.empty();
      },
      [&](std::vector<int>& absent) {
        std::ranges::remove_copy_if(ranks, std::back_inserter(absent),
                                    has_arrived);
      });
}

absl::StatusOr<std::byte*> Messenger::Reserve(int peer, size_t size) {
  std::byte* room = TryReserve(peer, Channel::kCollectives, size);
  if (room != nullptr) return room;
  COTERIE_RETURN_IF_ERROR(Await(
      [&] {
        endpoint_.network->Poll();
        room = TryReserve(peer, Channel::kCollectives, size);
        return room != nullptr;
      },
      [&](std::vector<int>& ranks) { ranks.push_back(peer); }));
  return room;
}

absl::Status Messenger::ReceiveMessage(int peer, Consumer consume) {
  const Network& network = *endpoint_.network;
  const bool is_local = IsLocal(peer);
  return Await(
      [&] {
        if (TryReceive(peer, Channel::kCollectives, consume)) return true;
        if (is_local && !network.is_sending()) return false;
        bool has_come = false;
        Poll(Channel::kCollectives, [&](const Message& message) {
          if (has_come || message.peer != peer) return false;
          consume(message);
          has_come = true;
          return true;
        });
        return has_come;
      },
      [&](std::vector<int>& ranks) { ranks.push_back(peer); });
}

absl::Status Messenger::Send(int peer, ByteSpan data) {
  if (data.size == 0) return absl::OkStatus();
  COTERIE_ASSIGN_OR_RETURN(std::byte* const room, Reserve(peer, data.size));
  Copy(room, data);
  Commit(call_);
  return absl::OkStatus();
}

absl::Status Messenger::Receive(
    int peer, size_t size, absl::FunctionRef<void(const std::byte*)> consume) {
  if (size == 0) return absl::OkStatus();
  bool is_expected = false;
  COTERIE_RETURN_IF_ERROR(ReceiveMessage(peer, [&](const Message& message) {
    is_expected = message.signature == call_ && message.payload.size == size;
    if (is_expected) consume(message.payload.data);
  }));
  if (is_expected) return absl::OkStatus();
  // The signatures were equal, but they hold only a hash of uneven counts.
  return Blame(absl::FailedPreconditionError(
                   absl::StrCat("ranks disagree about the counts of ",
                                DescribeCollective(num_collectives_, call_))),
               {rank(), peer});
}

absl::Status Messenger::Flush() {
  Network& network = *endpoint_.network;
  if (!network.is_sending()) return absl::OkStatus();
  return Await(
      [&] {
        network.Poll();
        return !network.is_sending();
      },
      [&](std::vector<int>& ranks) { network.ListUnsent(ranks); });
}

}  // namespace coterie::cpu::net
