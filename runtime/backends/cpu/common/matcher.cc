// Matches messages with receives, and moves their packets.
#include "runtime/backends/cpu/common/matcher.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "runtime/backend/tagged_transfers.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/base/blame.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu {
namespace {

using Kind = Packet::Kind;

constexpr int kMostPartsAtOnce = 16;

// The credit that an eager message uses: about what keeping a copy costs.
size_t CreditFor(size_t num_bytes) { return num_bytes + 128; }

Signature SignatureIn(const Packet& packet) {
  return {packet.count, Operation::kTransfer, packet.type};
}

absl::Status TaggedMismatchError(int64_t tag, int sender, const Signature& sent,
                                 int receiver, const Signature& expected) {
  return Annotate(TransferMismatchError(sender, sent, receiver, expected),
                  absl::StrCat("tag ", tag));
}

}  // namespace

void Matcher::Add(const RequestPtr& request) {
  request->position = pending_.insert(pending_.end(), request);
  request->transfer.is_send ? AddSend(request) : AddReceive(request);
}

void Matcher::AddSend(const RequestPtr& send) {
  const Signature& signature = send->transfer.signature;
  const size_t size = signature.bytes();
  Peer& state = peers_[send->transfer.peer];
  Packet packet = {
      .type = signature.type, .count = signature.count, .tag = send->tag};
  if (size <= Packet::kMaxPayload && CreditFor(size) <= state.credit) {
    packet.kind = Kind::kEager;
    packet.size = size;
    state.credit -= CreditFor(size);
    state.outbox.push_back({packet, send});
  } else {
    packet.kind = Kind::kOffer;
    packet.id = ++num_offers_;
    state.offered[packet.id] = send;
    state.outbox.push_back({packet});
  }
}

void Matcher::AddReceive(const RequestPtr& receive) {
  const int source = receive->transfer.peer;
  for (auto [next, end] = unexpected_.equal_range(receive->tag); next != end;
       ++next) {
    const Unexpected& message = next->second;
    if (source != kAnySource && source != message.peer) continue;
    Match(receive, message.peer, message.packet, message.payload.data());
    unexpected_.erase(next);
    return;
  }
  posted_.emplace(receive->tag, receive);
}

bool Matcher::Advance() {
  wire_.Receive([&](int peer, const Packet& packet, const std::byte* payload) {
    Handle(peer, packet, payload);
  });
  bool has_more = false;
  for (auto& [peer, state] : peers_) has_more |= SendTo(peer, state);
  return has_more;
}

void Matcher::Handle(int peer, const Packet& packet, const std::byte* payload) {
  switch (packet.kind) {
    case Kind::kEager:
    case Kind::kOffer:
      return HandleMessage(peer, packet, payload);
    case Kind::kData:
      return HandleData(peer, packet, payload);
    case Kind::kAccept:
    case Kind::kMismatch:
    case Kind::kDecline:
      return HandleAnswer(peer, packet);
    case Kind::kCredit:
      peers_[peer].credit += packet.count;
  }
}

void Matcher::HandleMessage(int peer, const Packet& packet,
                            const std::byte* payload) {
  if (!is_receiving_) return Decline(peer, packet);
  for (auto [next, end] = posted_.equal_range(packet.tag); next != end;
       ++next) {
    const int source = next->second->transfer.peer;
    if (source != kAnySource && source != peer) continue;
    Match(next->second, peer, packet, payload);
    posted_.erase(next);
    return;
  }
  unexpected_.emplace(
      packet.tag, Unexpected{peer, packet, {payload, payload + packet.size}});
}

void Matcher::Match(const RequestPtr& receive, int peer, const Packet& packet,
                    const std::byte* payload) {
  Transfer& transfer = receive->transfer;
  const Signature& expected = transfer.signature;
  const bool agrees = SignatureIn(packet) == expected;
  transfer.peer = peer;
  Peer& state = peers_[peer];
  if (packet.kind == Kind::kOffer) {
    state.outbox.push_back({{.kind = agrees ? Kind::kAccept : Kind::kMismatch,
                             .type = expected.type,
                             .count = expected.count,
                             .id = packet.id}});
  } else if (state.credit_owed += CreditFor(packet.size);
             state.credit_owed >= kCredit / 4) {
    state.outbox.push_back({{.kind = Kind::kCredit,
                             .count = std::exchange(state.credit_owed, 0)}});
  }

  if (!agrees) {
    End(*receive, TaggedMismatchError(packet.tag, peer, SignatureIn(packet),
                                      rank_, expected));
  } else if (packet.kind == Kind::kOffer) {
    state.receiving.push_back(receive);
  } else {
    Copy(transfer.data, {const_cast<std::byte*>(payload), expected.bytes()});
    End(*receive, absl::OkStatus());
  }
}

void Matcher::Decline(int peer, const Packet& packet) {
  if (packet.kind != Kind::kOffer) return;
  peers_[peer].outbox.push_back({{.kind = Kind::kDecline, .id = packet.id}});
}

void Matcher::HandleAnswer(int peer, const Packet& answer) {
  Peer& state = peers_[peer];
  const auto offer = state.offered.extract(answer.id);
  if (offer.empty()) return;
  const RequestPtr& send = offer.mapped();
  if (answer.kind == Kind::kAccept) {
    state.sending.push_back(send);
  } else if (answer.kind == Kind::kMismatch) {
    End(*send, TaggedMismatchError(send->tag, rank_, send->transfer.signature,
                                   peer, SignatureIn(answer)));
  } else {
    End(*send, Blame(absl::UnavailableError(absl::StrCat(
                         "rank ", peer,
                         " has destroyed the clique without receiving tag ",
                         send->tag, " from rank ", rank_)),
                     {peer}));
  }
}

void Matcher::HandleData(int peer, const Packet& packet,
                         const std::byte* payload) {
  std::deque<RequestPtr>& receiving = peers_[peer].receiving;
  if (receiving.empty()) return;
  Request& receive = *receiving.front();
  const size_t total = receive.transfer.signature.bytes();
  const size_t size =
      std::min<size_t>(packet.size, total - receive.num_bytes_moved);
  if (!receive.has_ended) {
    // Writer chooses streaming stores by cache footprint. Double the size, to
    // count the sender's buffer.
    Writer(2 * total).Copy(receive.transfer.data + receive.num_bytes_moved,
                           {const_cast<std::byte*>(payload), size});
  }
  receive.num_bytes_moved += size;
  if (receive.num_bytes_moved < total) return;
  End(receive, absl::OkStatus());
  receiving.pop_front();
}

bool Matcher::SendTo(int peer, Peer& state) {
  for (; !state.outbox.empty(); state.outbox.pop_front()) {
    const auto& [packet, send] = state.outbox.front();
    if (!wire_.TrySend(peer, packet,
                       send != nullptr ? send->transfer.data : nullptr))
      return false;
    if (send != nullptr) End(*send, absl::OkStatus());
  }
  for (int num_parts = 0; !state.sending.empty(); ++num_parts) {
    if (num_parts == kMostPartsAtOnce) return true;
    Request& send = *state.sending.front();
    const size_t left = send.transfer.signature.bytes() - send.num_bytes_moved;
    const auto size =
        static_cast<uint32_t>(std::min(left, wire_.PartSize(peer)));
    if (!wire_.TrySend(peer, {.kind = Kind::kData, .size = size},
                       send.transfer.data + send.num_bytes_moved))
      return false;
    send.num_bytes_moved += size;
    if (size < left) continue;
    End(send, absl::OkStatus());
    state.sending.pop_front();
  }
  return false;
}

void Matcher::End(Request& request, const absl::Status& outcome) {
  if (std::exchange(request.has_ended, true)) return;
  if (!outcome.ok()) request.outcome = Clone(outcome);
  ended_.splice(ended_.end(), pending_, request.position);
}

void Matcher::EndIf(absl::FunctionRef<bool(const Transfer&)> should_end,
                    const absl::Status& cause) {
  for (auto next = pending_.begin(); next != pending_.end();) {
    Request& request = **next++;
    if (should_end(request.transfer)) End(request, cause);
  }
  std::erase_if(posted_,
                [](const auto& entry) { return entry.second->has_ended; });
}

void Matcher::EndAll(const absl::Status& cause) {
  EndIf([](const Transfer&) { return true; }, cause);
  unexpected_.clear();
  peers_.clear();
}

// The peer's offers stay among the unexpected messages, and fail the receives
// that match them. Otherwise its later messages would overtake them.
void Matcher::EndWithPeer(int peer, const absl::Status& cause) {
  EndIf([&](const Transfer& transfer) { return transfer.peer == peer; }, cause);
  peers_.erase(peer);
}

void Matcher::EndReceivesFromAnySource(const absl::Status& cause) {
  EndIf([](const Transfer& transfer) { return transfer.peer == kAnySource; },
        cause);
}

void Matcher::StopReceiving(const absl::Status& cause) {
  is_receiving_ = false;
  EndIf([](const Transfer& transfer) { return !transfer.is_send; }, cause);
  for (const auto& [tag, message] : std::exchange(unexpected_, {}))
    Decline(message.peer, message.packet);
}

bool Matcher::has_work() const {
  return !pending_.empty() ||
         std::ranges::any_of(peers_, [](const auto& entry) {
           return !entry.second.outbox.empty();
         });
}

}  // namespace coterie::cpu
