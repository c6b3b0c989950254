// Moves a Network's data: credit, sending, receiving and polling.
#include "runtime/backends/cpu/net/network.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::net {
namespace {

// The windows of all peers together stay near 256 MiB, however large the
// clique.
size_t WindowFor(size_t num_ranks) {
  return std::clamp(std::bit_floor((size_t{256} << 20) / num_ranks),
                    Frame::kMaxPayload, 8 * Frame::kMaxPayload);
}

size_t IndexOf(Channel channel) { return static_cast<size_t>(channel); }

}  // namespace

Network::Network(int rank, int num_ranks, Doorbell& bell, Doorbell& tagged_bell,
                 std::shared_ptr<std::byte> bell_memory)
    : rank_(rank),
      window_(WindowFor(num_ranks)),
      bell_memory_(std::move(bell_memory)),
      bell_(bell),
      tagged_bell_(tagged_bell),
      connections_(num_ranks) {}

absl::StatusOr<std::shared_ptr<Network>> Network::Open(
    const std::string& library_path, const std::string& devices, int rank,
    int num_ranks, Doorbell& bell, Doorbell& tagged_bell,
    std::shared_ptr<std::byte> bell_memory) {
  std::shared_ptr<Network> self(
      new Network(rank, num_ranks, bell, tagged_bell, std::move(bell_memory)));
  COTERIE_ASSIGN_OR_RETURN(
      self->messaging_,
      ucx::Messaging::Open(library_path, devices, num_ranks, *self));
  return self;
}

Frame* Network::TryReserve(int peer, Channel channel, size_t size) {
  const Lock lock(mutex_);
  Connection& connection = connections_[peer];
  size_t& outstanding = connection.outstanding[IndexOf(channel)];
  const bool is_tagged = channel == Channel::kTagged;
  if (!Reach(peer) || !connection.has_been_heard || connection.has_left ||
      outstanding >= window_ ||
      (is_tagged && connection.num_unsent_tagged != 0)) {
    is_tagged_send_waiting_ |= is_tagged;
    return nullptr;
  }
  outstanding += Frame::CapacityFor(size);
  Frame& frame = pool_.Take(size);
  frame.peer = peer;
  frame.header() = {.kind = Kind::kData, .channel = channel};
  return &frame;
}

void Network::Send(Frame& frame, const Signature& signature) {
  const Lock lock(mutex_);
  if (!Reach(frame.peer)) return pool_.Return(frame);
  frame.header().signature = signature;
  Connection& connection = connections_[frame.peer];
  if (frame.header().channel == Channel::kTagged) {
    ++connection.num_unsent_tagged;
  } else {
    ++connection.num_unsent;
    ++num_unsent_;
  }
  connection.has_data_since_ping = true;
  is_in_use_ = true;
  is_armed_ = false;
  Post(frame);
  Settle();
}

void Network::Post(Frame& frame) {
  Connection& connection = connections_[frame.peer];
  FrameHeader& header = frame.header();
  header.secret = directory_->secret;
  header.sender = rank_;
  header.number = connection.num_sent++;
  header.credit =
      std::exchange(connection.consumed[IndexOf(header.channel)], 0);
  messaging_->Send(frame.peer, frame.bytes.get(), sizeof header + frame.size,
                   frame);
}

void Network::OnSent(void* cookie) {
  Frame& frame =
      static_cast<Frame&>(*static_cast<ucx::Messaging::SendState*>(cookie));
  Connection& connection = connections_[frame.peer];
  if (const FrameHeader& header = frame.header(); header.kind == Kind::kData) {
    if (header.channel == Channel::kTagged) {
      --connection.num_unsent_tagged;
      should_ring_tagged_ |= is_tagged_send_waiting_;
    } else {
      --connection.num_unsent;
      should_ring_ |= --num_unsent_ == 0;
    }
  }
  pool_.Return(frame);
}

void Network::ListUnsent(std::vector<int>& peers) const {
  const Lock lock(mutex_);
  for (const int peer : connected_) {
    if (connections_[peer].num_unsent != 0) peers.push_back(peer);
  }
}

void Network::OnMessage(const std::byte* data, size_t size) {
  FrameHeader header;
  if (size < sizeof header || size - sizeof header > Frame::kMaxPayload ||
      directory_ == nullptr)
    return;
  std::memcpy(&header, data, sizeof header);
  // The comparison takes the same time wherever the secrets differ.
  const Secret& secret = directory_->secret;
  if (((header.secret[0] ^ secret[0]) | (header.secret[1] ^ secret[1])) != 0 ||
      header.sender >= directory_->addresses.size() ||
      IndexOf(header.channel) >= kNumChannels)
    return;

  const int peer = static_cast<int>(header.sender);
  Connection& connection = connections_[peer];
  if (header.number != connection.num_received) {
    news_.error.Update(absl::DataLossError(
        absl::StrCat("the network has lost or reordered a message from rank ",
                     peer, " to rank ", rank_)));
    return NoteNews();
  }
  if (connection.num_received++ < 2 && messaging_ != nullptr)
    messaging_->NoteEarlyMessage(peer);
  connection.is_quiet_since_ping = false;
  connection.outstanding[IndexOf(header.channel)] -= header.credit;
  const bool is_first = !std::exchange(connection.has_been_heard, true);
  if (is_first) Unsettle(peer);
  should_ring_ |= is_first || header.credit != 0;
  should_ring_tagged_ |= is_tagged_send_waiting_;

  const ByteSpan payload = {const_cast<std::byte*>(data) + sizeof header,
                            size - sizeof header};
  switch (header.kind) {
    case Kind::kData:
      return OnData(header, payload);
    case Kind::kCredit:
      return;
    case Kind::kPing:
      ++connection.num_pongs_owed;
      return Unsettle(peer);
    case Kind::kPong:
      --connection.num_pongs_awaited;
      if (connection.num_pongs_until_confirmed > 0)
        --connection.num_pongs_until_confirmed;
      return;
    case Kind::kNotice:
      news_.notices.emplace_back(reinterpret_cast<char*>(payload.data),
                                 payload.size);
      return NoteNews();
    case Kind::kGoodbye:
      connection.has_left = true;
      news_.losses.emplace_back(peer, Presence::kLeft);
      return NoteNews();
  }
}

void Network::OnData(const FrameHeader& header, ByteSpan payload) {
  const int peer = static_cast<int>(header.sender);
  const bool is_tagged = header.channel == Channel::kTagged;
  FrameQueue& inbox = is_tagged
                          ? tagged_inbox_
                          : connections_[peer].inboxes[IndexOf(header.channel)];
  if (taker_ != nullptr && taker_channel_ == header.channel && inbox.empty() &&
      (*taker_)({peer, header.signature, payload}))
    return NoteConsumed(peer, header.channel, payload.size);
  Frame& frame = pool_.Take(payload.size);
  frame.peer = peer;
  frame.header() = header;
  Copy(frame.payload(), payload);
  inbox.Push(frame);
  (is_tagged ? should_ring_tagged_ : should_ring_) = true;
}

// Credit usually returns with a frame that goes the other way.
void Network::NoteConsumed(int peer, Channel channel, size_t size) {
  size_t& consumed = connections_[peer].consumed[IndexOf(channel)];
  consumed += Frame::CapacityFor(size);
  if (consumed >= window_ / 2) Unsettle(peer);
}

void Network::Consume(Frame& frame, Consumer consume) {
  consume(
      {frame.peer, frame.header().signature, {frame.payload(), frame.size}});
  NoteConsumed(frame.peer, frame.header().channel, frame.size);
  pool_.Return(frame);
  Settle();
}

bool Network::TryReceive(int peer, Channel channel, Consumer consume) {
  const Lock lock(mutex_);
  FrameQueue& inbox = connections_[peer].inboxes[IndexOf(channel)];
  if (inbox.empty()) return false;
  Consume(inbox.Pop(), consume);
  return true;
}

void Network::ReceiveTagged(Consumer consume) {
  const Lock lock(mutex_);
  is_tagged_send_waiting_ = false;
  has_tagged_news_ = false;
  while (!tagged_inbox_.empty()) Consume(tagged_inbox_.Pop(), consume);
}

bool Network::Progress() {
  if (messaging_ == nullptr) return false;
  is_armed_ = false;
  const bool has_moved = messaging_->Progress();
  Settle();
  return has_moved;
}

void Network::Poll(Channel channel, Taker take) {
  const Lock lock(mutex_);
  is_in_use_ = true;
  taker_channel_ = channel;
  taker_ = &take;
  Progress();
  taker_ = nullptr;
}

void Network::Poll() {
  const Lock lock(mutex_);
  is_in_use_ = true;
  Progress();
}

void Network::HandOver() {
  has_sleeper_ = true;
  WakeNetworkThread();
}

// While the rank polls, this thread stays off the descriptor. Otherwise every
// frame would wake it, and take a core from the rank.
NextRun Network::Serve(bool is_readable) {
  constexpr NextRun kLookAgain = {.timeout = std::chrono::milliseconds(5)};
  constexpr int kMostPolls = 16;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return kLookAgain;
  if (messaging_ == nullptr) return {};
  const bool has_sleeper = has_sleeper_.exchange(false);
  if (std::exchange(is_in_use_, false) && !has_sleeper) {
    is_armed_ = false;
    return kLookAgain;
  }
  if (is_readable) is_armed_ = false;
  for (int count = 0; !is_armed_; ++count) {
    if (count == kMostPolls) return {.timeout = Duration::zero()};
    is_armed_ = !Progress() && messaging_->Arm();
  }
  return {messaging_->descriptor()};
}

}  // namespace coterie::cpu::net
