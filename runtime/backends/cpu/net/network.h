// One rank's connections to the clique's ranks on other machines.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backends/cpu/common/doorbell.h"
#include "runtime/backends/cpu/net/directory.h"
#include "runtime/backends/cpu/net/frame.h"
#include "runtime/backends/cpu/net/network_thread.h"
#include "runtime/collective/batch.h"
#include "runtime/fault/liveness_lock.h"

namespace coterie::cpu::net {

// A message that has arrived. It is valid only during the call that gets it,
// and its payload has no alignment.
struct Message {
  int peer;
  const Signature& signature;
  ByteSpan payload;
};

// Carries frames over UCX. A connection is made when either rank first needs
// it.
//
// UCX never sees a caller's buffer, so a call that fails can return at once. A
// sender has a credit for each peer and channel, which the receiver gives back
// as it consumes frames. So a rank can take every frame off the network when it
// arrives, and still holds at most a window of them from each peer.
//
// Only Leave waits for a peer. Thread-safe. The functions that the methods are
// given run under the lock, and must not call back.
class Network final : ucx::Messaging::Listener {
 public:
  using Consumer = absl::FunctionRef<void(const Message&)>;
  // Returns false if it does not want the message yet.
  using Taker = absl::FunctionRef<bool(const Message&)>;

  // What has been learned of the other ranks.
  struct News {
    std::vector<std::string> notices;
    std::vector<std::pair<int, Presence>> losses;
    absl::Status error;  // Of the network itself.
  };

  // Starts to listen. `bell` rings when a rank's wait for the first two
  // channels may have ended, and `tagged_bell` for the third. They must be in
  // `bell_memory`.
  static absl::StatusOr<std::shared_ptr<Network>> Open(
      const std::string& library_path, const std::string& devices, int rank,
      int num_ranks, Doorbell& bell, Doorbell& tagged_bell,
      std::shared_ptr<std::byte> bell_memory);
  ~Network() { messaging_.reset(); }

  // Only messaging() and Leave may be called before Start.
  const ucx::Messaging& messaging() const { return *messaging_; }
  void Start(std::shared_ptr<const Directory> directory) {
    const Lock lock(mutex_);
    directory_ = std::move(directory);
  }

  // The payload size in which long messages should be sent. Once a receiver has
  // consumed all earlier frames, there is credit for at least four such frames,
  // or for one of any size.
  size_t piece_size() const { return window_ / 8; }

  // Returns a frame to fill and pass to Send, or null if there is no credit,
  // the peer is gone, or it has yet to answer. So a connection that cannot be
  // made loses no data. On kTagged it also returns null until UCX can send at
  // once, since no later call may come to finish the send.
  Frame* TryReserve(int peer, Channel channel, size_t size);
  void Send(Frame& frame, const Signature& signature);
  // Whether UCX still holds frames of the first two channels, and for whom.
  bool is_sending() const { return num_unsent_ != 0; }
  void ListUnsent(std::vector<int>& peers) const;

  // Consumes the oldest message from `peer` that has arrived, if there is one.
  bool TryReceive(int peer, Channel channel, Consumer consume);
  // Consumes all the messages of kTagged that have arrived.
  void ReceiveTagged(Consumer consume);
  // Whether a message or new room has come on kTagged since ReceiveTagged.
  bool has_tagged_news() const { return has_tagged_news_; }

  // Takes frames off the network. A message of `channel` that is next from its
  // peer is first offered to `take`, which saves a copy.
  void Poll(Channel channel, Taker take);
  void Poll();
  // Makes the network thread poll in place of a caller that is about to sleep.
  void HandOver();
  // The job of the network thread. It does nothing while the rank polls.
  NextRun Serve(bool is_readable);

  // Connects to `peer`, unless that has been tried. It will answer.
  void Connect(int peer);
  // Why UCX has refused to connect to `peer`, or "" if it has not.
  std::string ConnectErrorFor(int peer) const;
  // Asks connected ranks for an answer, unless one is due already. Without
  // `asks_all`, it asks only those that may not have got all their data.
  void Ping(bool asks_all);
  // Whether any frame has come from `peer`, and whether no more data will.
  bool HasHeardFrom(int peer) const;
  bool HasEnded(int peer) const;
  // Whether the connection has ended in a way that says nothing of the peer, as
  // when Linux gives up on a link. Such an end is not among the losses in News.
  bool IsCut(int peer) const;
  // Returns the ranks to which a connection could not be made.
  std::vector<int> FindUnreached() const;
  // Returns the ranks that are cut off, or that have owed an answer and sent
  // nothing for `time` or more.
  std::vector<int> FindUnanswered(Duration time) const;

  // Sends `notice` on every connection, now and whenever one is made.
  void Announce(std::string notice);
  bool has_news() const { return has_news_; }
  News TakeNews();

  // Tells the peers that this rank has left, and stops listening. The other
  // methods then do nothing. It first waits up to `max_wait` for all peers to
  // answer, and then for those that may lack data while `must_deliver()` holds.
  void Leave(Duration max_wait, absl::FunctionRef<bool()> must_deliver);

 private:
  using Kind = FrameHeader::Kind;
  using Lock = std::scoped_lock<std::mutex>;

  struct Connection {
    enum class State : uint8_t { kUnused, kOpen, kBroken };

    bool has_ended() const { return state == State::kBroken || has_left; }

    State state = State::kUnused;
    bool has_been_heard = false;
    bool has_left = false;
    bool is_cut = false;  // See IsCut.
    bool has_got_goodbye = false;
    bool is_quiet_since_ping = false;
    bool is_unsettled = false;
    uint32_t num_sent = 0;
    uint32_t num_received = 0;
    int num_unsent = 0;  // As `num_unsent_`.
    int num_unsent_tagged = 0;
    int num_pongs_awaited = 0;
    // A pong confirms the data that was sent before its ping.
    bool has_data_since_ping = false;
    int num_pongs_until_confirmed = 0;
    int num_pongs_owed = 0;
    Clock::time_point ping_time;
    // The bytes that the peer has yet to consume, and those that this rank has
    // consumed and yet to tell it of.
    std::array<size_t, kNumChannels> outstanding = {};
    std::array<size_t, kNumChannels> consumed = {};
    std::array<FrameQueue, 2> inboxes;
    std::string connect_error;
  };

  Network(int rank, int num_ranks, Doorbell& bell, Doorbell& tagged_bell,
          std::shared_ptr<std::byte> bell_memory);

  // The remaining methods need the lock.

  void OnMessage(const std::byte* data, size_t size) override;
  void OnSent(void* cookie) override;
  void OnBroken(int peer) override;
  void OnData(const FrameHeader& header, ByteSpan payload);
  void NoteNews();

  bool Progress();
  // UCX's callbacks may not call UCX. So they note the peers that need a
  // connection, an answer or credit, and Settle deals with those afterwards.
  void Unsettle(int peer);
  void Settle();
  void SettleWith(int peer);

  // Connects if need be, and returns whether frames can be sent.
  bool Reach(int peer);
  void NoteConnectError(int peer, const absl::Status& error);
  void Post(Frame& frame);
  void PostControl(int peer, Kind kind, Channel channel = {},
                   absl::string_view payload = {});
  void PostPing(int peer);
  void NoteConsumed(int peer, Channel channel, size_t size);
  void Consume(Frame& frame, Consumer consume);
  // Returns whether all have answered in time, or have ended.
  bool AwaitPongs(Duration max_wait, absl::FunctionRef<void(int peer)> prepare);

  const int rank_;
  const size_t window_;  // In bytes, for each peer and channel.
  const std::shared_ptr<std::byte> bell_memory_;
  Doorbell& bell_;
  Doorbell& tagged_bell_;
  std::shared_ptr<const Directory> directory_;

  mutable std::mutex mutex_;
  FramePool pool_;
  std::vector<Connection> connections_;  // By rank.
  std::vector<int> connected_;  // Every rank that Reach has dealt with.
  std::vector<int> unsettled_;
  FrameQueue tagged_inbox_;  // For all peers.
  std::string notice_;
  News news_;
  Channel taker_channel_ = {};
  const Taker* taker_ = nullptr;
  bool should_ring_ = false;
  bool should_ring_tagged_ = false;
  bool is_tagged_send_waiting_ = false;
  bool is_in_use_ = false;  // Whether the rank has polled since the last Serve.
  bool is_armed_ = false;
  std::unique_ptr<ucx::Messaging> messaging_;  // Null after Leave.

  // These are written under the lock, except for the first.
  std::atomic<bool> has_sleeper_ = false;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> has_tagged_news_ = false;
  std::atomic<int> num_unsent_ = 0;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NETWORK_H_
