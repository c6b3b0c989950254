// Makes, tests and ends a Network's connections.
#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/network.h"

namespace coterie::cpu::net {

// The first ping makes the peer connect too, and answer. From then on, each of
// the two tells the other before it leaves.
bool Network::Reach(int peer) {
  if (messaging_ == nullptr) return false;
  Connection& connection = connections_[peer];
  if (connection.state == Connection::State::kUnused) [[unlikely]] {
    connection.state = Connection::State::kOpen;
    connected_.insert(std::ranges::lower_bound(connected_, peer), peer);
    is_armed_ = false;
    if (const absl::Status made =
            messaging_->Connect(peer, directory_->addresses[peer]);
        !made.ok()) {
      connection.connect_error = std::string(made.message());
      OnBroken(peer);
    }
    PostPing(peer);
    if (!notice_.empty()) PostControl(peer, Kind::kNotice, {}, notice_);
  }
  return connection.state == Connection::State::kOpen;
}

void Network::PostControl(int peer, Kind kind, Channel channel,
                          absl::string_view payload) {
  if (!Reach(peer)) return;
  Frame& frame = pool_.Take(payload.size());
  frame.peer = peer;
  frame.header() = {.kind = kind, .channel = channel};
  payload.copy(reinterpret_cast<char*>(frame.payload()), payload.size());
  is_armed_ = false;
  Post(frame);
}

void Network::PostPing(int peer) {
  Connection& connection = connections_[peer];
  ++connection.num_pongs_awaited;
  if (std::exchange(connection.has_data_since_ping, false))
    connection.num_pongs_until_confirmed = connection.num_pongs_awaited;
  connection.is_quiet_since_ping = true;
  connection.ping_time = Clock::now();
  PostControl(peer, Kind::kPing);
}

// UCX reports a link that Linux has given up on exactly as it reports the end
// of the peer's process. Only the silence that came first tells them apart:
// Linux tries for three seconds to find a neighbour, and for about 15 minutes
// to deliver data. A cut link stays unanswered, so that the blame analysis
// names it at the deadline.
//
// A peer that has never answered may have left before it knew of this rank. So
// only the sudden end of a working connection shows a death.
void Network::OnBroken(int peer) {
  Connection& connection = connections_[peer];
  if (!connection.has_ended()) {
    const Duration longest_silence = connection.has_been_heard
                                         ? Duration(std::chrono::minutes(10))
                                         : std::chrono::seconds(1);
    connection.is_cut = connection.is_quiet_since_ping &&
                        Clock::now() - connection.ping_time > longest_silence;
    if (!connection.is_cut) {
      news_.losses.emplace_back(peer, connection.has_been_heard
                                          ? Presence::kDead
                                          : Presence::kSilent);
      NoteNews();
    }
  }
  connection.state = Connection::State::kBroken;
  Unsettle(peer);
}

void Network::NoteNews() {
  has_news_ = true;
  should_ring_ = true;
  WakeNetworkThread();
}

Network::News Network::TakeNews() {
  const Lock lock(mutex_);
  has_news_ = false;
  return std::exchange(news_, {});
}

void Network::Unsettle(int peer) {
  if (!std::exchange(connections_[peer].is_unsettled, true))
    unsettled_.push_back(peer);
}

void Network::Settle() {
  while (!unsettled_.empty() && messaging_ != nullptr) {
    const int peer = unsettled_.back();
    unsettled_.pop_back();
    connections_[peer].is_unsettled = false;
    SettleWith(peer);
  }
  if (std::exchange(should_ring_, false)) bell_.Ring();
  if (std::exchange(should_ring_tagged_, false)) {
    has_tagged_news_ = true;
    tagged_bell_.Ring();
  }
}

void Network::SettleWith(int peer) {
  if (!Reach(peer)) return messaging_->Disconnect(peer);
  Connection& connection = connections_[peer];
  for (; connection.num_pongs_owed > 0; --connection.num_pongs_owed)
    PostControl(peer, Kind::kPong);
  for (size_t index = 0; index < kNumChannels && !connection.has_left;
       ++index) {
    if (connection.consumed[index] >= window_ / 2)
      PostControl(peer, Kind::kCredit, static_cast<Channel>(index));
  }
}

void Network::PingConnected() {
  const Lock lock(mutex_);
  for (const int peer : connected_) {
    const Connection& connection = connections_[peer];
    if (!connection.has_ended() && connection.num_pongs_awaited == 0)
      PostPing(peer);
  }
  Settle();
}

void Network::Connect(int peer) {
  const Lock lock(mutex_);
  Reach(peer);
  Settle();
}

bool Network::HasHeardFrom(int peer) const {
  const Lock lock(mutex_);
  return connections_[peer].has_been_heard;
}

bool Network::HasEnded(int peer) const {
  const Lock lock(mutex_);
  return connections_[peer].has_ended() || messaging_ == nullptr;
}

bool Network::IsCut(int peer) const {
  const Lock lock(mutex_);
  return connections_[peer].is_cut;
}

std::string Network::ConnectErrorFor(int peer) const {
  const Lock lock(mutex_);
  return connections_[peer].connect_error;
}

std::vector<int> Network::FindUnanswered(Duration time) const {
  const Lock lock(mutex_);
  const Clock::time_point limit = Clock::now() - time;
  std::vector<int> peers = connected_;
  std::erase_if(peers, [&](int peer) {
    const Connection& connection = connections_[peer];
    if (connection.is_cut) return false;
    return connection.has_ended() || !connection.is_quiet_since_ping ||
           connection.ping_time > limit;
  });
  return peers;
}

void Network::Announce(std::string notice) {
  const Lock lock(mutex_);
  if (notice == notice_ || notice.size() > Frame::kMaxPayload) return;
  notice_ = std::move(notice);
  for (const int peer : connected_) {
    if (!connections_[peer].has_left)
      PostControl(peer, Kind::kNotice, {}, notice_);
  }
  Settle();
}

bool Network::AwaitPongs(Duration max_wait,
                         absl::FunctionRef<void(int peer)> prepare) {
  const Deadline deadline(max_wait);
  for (const Backoff backoff(std::chrono::milliseconds(1));; backoff.Pause()) {
    while (Progress() && !deadline.HasPassed()) continue;
    for (const int peer : connected_) prepare(peer);
    if (std::ranges::all_of(connected_, [&](int peer) {
          return connections_[peer].has_ended() ||
                 connections_[peer].num_pongs_awaited == 0;
        }))
      return true;
    if (deadline.HasPassed()) return false;
  }
}

// Ranks pass the news of a goodbye on to others. So every peer must have its
// data before any peer gets the goodbye, which takes two round trips.
void Network::Leave(Duration max_wait, absl::FunctionRef<bool()> must_deliver) {
  const Lock lock(mutex_);
  if (messaging_ == nullptr) return;
  if (directory_ != nullptr) {
    for (const int peer : connected_) {
      if (!connections_[peer].has_ended()) PostPing(peer);
    }
    const auto may_lack_data = [&](int peer) {
      return !connections_[peer].has_ended() &&
             connections_[peer].num_pongs_until_confirmed > 0;
    };
    bool have_all_answered = AwaitPongs(max_wait, [](int) {});
    while (std::ranges::any_of(connected_, may_lack_data) && must_deliver())
      have_all_answered = AwaitPongs(max_wait / 20, [](int) {});
    AwaitPongs(have_all_answered ? max_wait : max_wait / 20, [&](int peer) {
      if (std::exchange(connections_[peer].has_got_goodbye, true)) return;
      PostControl(peer, Kind::kGoodbye);
      PostPing(peer);
    });
  }
  messaging_.reset();
  bell_.Ring();
}

}  // namespace coterie::cpu::net
