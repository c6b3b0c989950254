// The protocol of tagged transfers: which receive takes which message, and how
// its data moves.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_MATCHER_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_MATCHER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backends/cpu/common/wire.h"
#include "runtime/collective/batch.h"

namespace coterie::cpu {

// One tagged send or receive, like an MPI_Request.
struct Request {
  using List = std::list<std::shared_ptr<Request>>;

  // A receive from any source gets its real peer when it matches.
  Transfer transfer;
  int64_t tag = 0;
  size_t num_bytes_moved = 0;
  // The buffer of a request that has ended is never touched again.
  bool has_ended = false;
  absl::Status outcome;
  List::iterator position;  // In Matcher::pending, until the request ends.
};

// One rank's end of the protocol, which is the usual one of MPI libraries. A
// short message is sent at once, or "eagerly", and the receiver keeps a copy if
// no receive matches it yet. A long message is only offered, and its data moves
// once a receive has accepted it. So every packet can be taken off the wire at
// once, and no message holds up a later one. Each sender has a limited credit
// for eager messages, which bounds the receiver's copies.
//
// No method waits. One thread at a time may use it.
class Matcher {
 public:
  Matcher(Wire& wire, int rank) : wire_(wire), rank_(rank) {}

  // Takes a request. Advance sends whatever packets it needs.
  void Add(const std::shared_ptr<Request>& request);

  // Receives and sends a bounded number of packets. Returns true if it has
  // stopped at that bound. Call it again then, even if Wire::HasNews is false.
  bool Advance();

  // These end requests with `cause`.
  void EndAll(const absl::Status& cause);
  // For a rank that is gone. Advance must first have taken its last packets.
  void EndWithPeer(int peer, const absl::Status& cause);
  void EndReceivesFromAnySource(const absl::Status& cause);
  // Ends every receive, and declines all offers from now on.
  void StopReceiving(const absl::Status& cause);

  const Request::List& pending() const { return pending_; }
  // Returns the requests that have ended since the last call, in that order.
  Request::List TakeEnded() { return std::exchange(ended_, {}); }
  // Whether a request is pending, or a packet is waiting for room.
  bool has_work() const;

 private:
  using RequestPtr = std::shared_ptr<Request>;

  // The credit that each sender starts with, in bytes.
  static constexpr size_t kCredit = size_t{512} << 10;

  // A message that has come before its receive.
  struct Unexpected {
    int peer;
    Packet packet;
    std::vector<std::byte> payload;
  };
  struct Outgoing {
    Packet packet;
    RequestPtr eager_send;  // Null for the other kinds of packet.
  };
  struct Peer {
    std::deque<Outgoing> outbox;             // Every kind but kData.
    std::map<uint64_t, RequestPtr> offered;  // By Packet::id.
    // The accepted messages of each direction, in the order of their data.
    std::deque<RequestPtr> sending;
    std::deque<RequestPtr> receiving;
    size_t credit = kCredit;
    size_t credit_owed = 0;
  };

  void AddSend(const RequestPtr& send);
  void AddReceive(const RequestPtr& receive);

  void Handle(int peer, const Packet& packet, const std::byte* payload);
  void HandleMessage(int peer, const Packet& packet, const std::byte* payload);
  void HandleAnswer(int peer, const Packet& answer);
  void HandleData(int peer, const Packet& packet, const std::byte* payload);
  void Match(const RequestPtr& receive, int peer, const Packet& packet,
             const std::byte* payload);
  void Decline(int peer, const Packet& packet);
  // Returns true if it has stopped at the bound of Advance.
  bool SendTo(int peer, Peer& state);

  void End(Request& request, const absl::Status& outcome);
  void EndIf(absl::FunctionRef<bool(const Transfer&)> should_end,
             const absl::Status& cause);

  Wire& wire_;
  const int rank_;
  Request::List pending_;
  Request::List ended_;
  // These two are by tag. Entries with one tag keep their order, so that no
  // message overtakes another.
  std::multimap<int64_t, RequestPtr> posted_;
  std::multimap<int64_t, Unexpected> unexpected_;
  std::map<int, Peer> peers_;  // Only those that this rank has dealt with.
  uint64_t num_offers_ = 0;
  bool is_receiving_ = true;
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_MATCHER_H_
