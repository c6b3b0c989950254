// Makes, tests and ends a Network's connections.
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/network.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"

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
        !made.ok())
      NoteConnectError(peer, made);
    PostPing(peer);
    if (!notice_.empty()) PostControl(peer, Kind::kNotice, {}, notice_);
  }
  return connection.state == Connection::State::kOpen;
}

// UCX has no status for a lack of descriptors, so this tries to open one.
void Network::NoteConnectError(int peer, const absl::Status& error) {
  connections_[peer].connect_error = std::string(error.message());
  if (!UniqueFd(eventfd(0, EFD_CLOEXEC)).is_valid()) {
    news_.error.Update(Blame(
        absl::ResourceExhaustedError(absl::StrCat(
            "rank ", rank_, " has too many open files to connect to rank ",
            peer, "; raise the limit with ulimit -n")),
        {rank_}));
    NoteNews();
  }
  OnBroken(peer);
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
// of the peer's process. So only the sudden end of a working connection shows a
// death. Linux tries for about 15 minutes before it gives up on such a
// connection. A cut link stays unanswered, so that the blame analysis names it
// at the deadline.
void Network::OnBroken(int peer) {
  constexpr Duration kLongestSilenceBeforeDeath = std::chrono::minutes(10);
  Connection& connection = connections_[peer];
  if (!connection.has_ended()) {
    connection.is_cut =
        !connection.has_been_heard ||
        (connection.is_quiet_since_ping &&
         Clock::now() - connection.ping_time > kLongestSilenceBeforeDeath);
    if (!connection.is_cut) news_.losses.emplace_back(peer, Presence::kDead);
    NoteNews();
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

void Network::Ping(bool asks_all) {
  const Lock lock(mutex_);
  for (const int peer : connected_) {
    Connection& connection = connections_[peer];
    if (connection.has_ended()) continue;
    if (connection.num_pongs_awaited == 0) {
      if (asks_all || connection.has_data_since_ping) PostPing(peer);
    } else if (!std::exchange(connection.is_quiet_since_ping, true)) {
      // Other frames have come since the ping, so the silence starts now.
      connection.ping_time = Clock::now();
    }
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

std::vector<int> Network::FindUnreached() const {
  const Lock lock(mutex_);
  std::vector<int> peers = connected_;
  std::erase_if(peers, [&](int peer) {
    return !connections_[peer].is_cut || connections_[peer].has_been_heard;
  });
  return peers;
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
