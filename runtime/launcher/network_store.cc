// Carries a store's requests and replies as frames of a Network.
#include "runtime/launcher/network_store.h"

#include <sys/resource.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<NetworkStore>> NetworkStore::Open(
    const std::string& library_path, const std::string& devices, int rank,
    int num_ranks) {
  constexpr int kOtherFiles = 64;
  if (rlimit limit = {};
      rank == 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
      std::cmp_less(limit.rlim_cur, num_ranks + kOtherFiles)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs a socket for each of ", num_ranks,
                     " ranks, but may open only ", limit.rlim_cur,
                     " files; raise the limit with ulimit -n"));
  }
  std::shared_ptr<NetworkStore> self(new NetworkStore(rank, num_ranks));
  // Nobody waits on this bell, since the network thread does all the polling.
  const auto bell = std::make_shared<cpu::Doorbell>();
  COTERIE_ASSIGN_OR_RETURN(
      self->network_, cpu::net::Network::Open(
                          library_path, devices, rank, num_ranks, *bell, *bell,
                          std::reinterpret_pointer_cast<std::byte>(bell)));
  self->address_ = cpu::net::Directory::MakeEntry(
      rank, self->network_->messaging().address());
  return self;
}

absl::Status NetworkStore::Start(absl::Span<const std::string> addresses) {
  COTERIE_ASSIGN_OR_RETURN(auto directory,
                           cpu::net::Directory::Parse(addresses));
  network_->Start(std::move(directory));
  if (rank_ != 0) network_->Connect(0);
  const auto self = std::static_pointer_cast<NetworkStore>(shared_from_this());
  const std::scoped_lock lock(mutex_);
  COTERIE_ASSIGN_OR_RETURN(
      job_, cpu::net::RunOnNetworkThread(
                [self](bool is_readable) { return self->Serve(is_readable); }));
  return absl::OkStatus();
}

void NetworkStore::Close() {
  {
    const std::scoped_lock lock(mutex_);
    job_.Reset();
    end_.Update(absl::UnavailableError("this process has left its job"));
    changed_.notify_all();
  }
  network_->Leave(std::chrono::milliseconds(200), [] { return false; });
}

bool NetworkStore::has_clients() const {
  for (int peer = 1; rank_ == 0 && peer < num_ranks_; ++peer) {
    if (!network_->HasEnded(peer)) return true;
  }
  return false;
}

absl::Status NetworkStore::Put(const std::string& key,
                               absl::string_view value) {
  COTERIE_RETURN_IF_ERROR(CheckValueSize(key, value.size()));
  messages::StoreRequest request;
  request.set_key(key);
  request.set_value(std::string(value));
  return Ask(request).status();
}

Store::Lookup NetworkStore::TryGet(const std::string& key) {
  messages::StoreRequest request;
  request.set_key(key);
  return Ask(request);
}

void NetworkStore::Forget(const std::string& key) {
  messages::StoreRequest request;
  request.set_key(key);
  request.set_deletes(true);
  Ask(request).IgnoreError();
}

Store::Lookup NetworkStore::Ask(const messages::StoreRequest& request) {
  messages::StoreReply reply;
  if (rank_ == 0) {
    reply = Answer(request);
  } else {
    const std::scoped_lock one_at_a_time(request_mutex_);
    std::unique_lock lock(mutex_);
    COTERIE_RETURN_IF_ERROR(end_);
    outgoing_.push_back({0, request.SerializeAsString()});
    network_->HandOver();
    changed_.wait(lock, [&] { return reply_.has_value() || !end_.ok(); });
    if (!reply_.has_value()) return end_;
    COTERIE_ASSIGN_OR_RETURN(reply, ParseMessage<messages::StoreReply>(
                                        *std::exchange(reply_, std::nullopt)));
  }
  if (!reply.has_value()) return std::nullopt;
  return std::move(*reply.mutable_value());
}

// A MemoryStore never fails.
messages::StoreReply NetworkStore::Answer(
    const messages::StoreRequest& request) {
  messages::StoreReply reply;
  if (request.has_value()) {
    values_.Put(request.key(), request.value()).IgnoreError();
  } else if (request.deletes()) {
    values_.Forget(request.key());
  } else if (auto found = *values_.TryGet(request.key())) {
    reply.set_value(*std::move(found));
  }
  return reply;
}

cpu::net::NextRun NetworkStore::Serve(bool is_readable) {
  const cpu::net::NextRun next = network_->Serve(is_readable);
  const std::scoped_lock lock(mutex_);
  if (network_->has_tagged_news())
    network_->ReceiveTagged([&](const auto& piece) { OnPiece(piece); });
  if (network_->has_news()) {
    const cpu::net::Network::News news = network_->TakeNews();
    end_.Update(news.error);
    for (const auto& [peer, presence] : news.losses) OnLoss(peer);
    changed_.notify_all();
  }
  if (rank_ != 0 && end_.ok() && network_->IsCut(0)) OnLoss(0);
  std::erase_if(outgoing_, [&](Outgoing& each) { return TrySend(each); });
  return next;
}

void NetworkStore::OnPiece(const cpu::net::Message& piece) {
  incoming_[piece.peer].append(reinterpret_cast<char*>(piece.payload.data),
                               piece.payload.size);
  if (piece.payload.size == network_->piece_size()) return;
  std::string message = std::move(incoming_.extract(piece.peer).mapped());
  if (rank_ != 0) {
    reply_ = std::move(message);
    changed_.notify_all();
  } else if (const auto request = ParseMessage<messages::StoreRequest>(message);
             request.ok()) {
    outgoing_.push_back({piece.peer, Answer(*request).SerializeAsString()});
  }
}

void NetworkStore::OnLoss(int peer) {
  incoming_.erase(peer);
  std::erase_if(outgoing_,
                [&](const Outgoing& each) { return each.peer == peer; });
  if (peer != 0) return;
  end_.Update(absl::UnavailableError(
      network_->HasHeardFrom(0)
          ? "the connection to the store that rank 0 serves has ended"
          : "cannot reach the store that rank 0 serves; the option "
            "network_interface picks another network"));
  changed_.notify_all();
}

bool NetworkStore::TrySend(Outgoing& outgoing) {
  while (true) {
    const absl::string_view piece =
        absl::string_view(outgoing.message)
            .substr(outgoing.num_bytes_sent, network_->piece_size());
    cpu::net::Frame* const frame = network_->TryReserve(
        outgoing.peer, cpu::net::Channel::kTagged, piece.size());
    if (frame == nullptr) return false;
    piece.copy(reinterpret_cast<char*>(frame->payload()), piece.size());
    network_->Send(*frame, {});
    // Otherwise the network would expect the sender to poll it.
    network_->HandOver();
    outgoing.num_bytes_sent += piece.size();
    if (piece.size() < network_->piece_size()) return true;
  }
}

}  // namespace coterie
