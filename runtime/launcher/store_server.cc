// Accepts the store's clients, and answers them from one event loop.
#include "runtime/launcher/store_server.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "runtime/base/status_macros.h"
#include "runtime/launcher/store_wire.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<const StoreServer>> StoreServer::Start(
    const std::string& host, int num_clients) {
  constexpr int kOtherDescriptors = 64;
  if (rlimit limit = {};
      getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
      std::cmp_less(limit.rlim_cur, num_clients + kOtherDescriptors)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs a socket for each of ", num_clients,
                     " ranks, but may open only ", limit.rlim_cur,
                     " files; raise the limit with ulimit -n"));
  }
  std::shared_ptr<StoreServer> self(new StoreServer(num_clients));
  COTERIE_RETURN_IF_ERROR(self->Listen(host));
  COTERIE_RETURN_IF_ERROR(
      StartThread("coterie-serve", [self] { self->Run(); }));
  return self;
}

absl::Status StoreServer::Listen(const std::string& host) {
  COTERIE_ASSIGN_OR_RETURN(const SocketAddress own,
                           ParseSocketAddress(host, 0));
  events_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  listener_ = UniqueFd(
      socket(own->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener_.is_valid() ||
      bind(listener_.get(), own->ai_addr, own->ai_addrlen) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), own->ai_addr, &own->ai_addrlen) != 0 ||
      !Watch(EPOLL_CTL_ADD, listener_, EPOLLIN))
    return ErrnoError("cannot listen on " + host);
  static_assert(offsetof(sockaddr_in, sin_port) ==
                offsetof(sockaddr_in6, sin6_port));
  address_.set_host(host);
  address_.set_port(
      ntohs(reinterpret_cast<sockaddr_in*>(own->ai_addr)->sin_port));
  address_.set_secret(RandomToken());
  return absl::OkStatus();
}

bool StoreServer::Watch(int operation, const UniqueFd& socket,
                        uint32_t events) const {
  epoll_event event = {.events = events, .data = {.fd = socket.get()}};
  return epoll_ctl(events_.get(), operation, socket.get(), &event) == 0;
}

void StoreServer::Run() {
  while (true) {
    epoll_event event = {};
    if (epoll_wait(events_.get(), &event, 1, -1) != 1) continue;
    const int descriptor = event.data.fd;
    if (descriptor == listener_.get()) {
      Accept();
      continue;
    }
    Connection& connection = connections_.at(descriptor);
    if (connection.output.empty() ? Receive(connection) : Send(connection))
      continue;
    if (connection.is_trusted) --num_connected_;
    // A forked child may keep the socket open, and so in the epoll set.
    Watch(EPOLL_CTL_DEL, connection.socket, 0);
    connections_.erase(descriptor);
  }
}

void StoreServer::Accept() {
  UniqueFd socket(
      accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  // The process may be out of descriptors for a while.
  if (!socket.is_valid())
    return std::this_thread::sleep_for(std::chrono::milliseconds(1));
  Connection& connection = connections_[socket.get()];
  connection.socket = std::move(socket);
  Watch(EPOLL_CTL_ADD, connection.socket, EPOLLIN);
}

bool StoreServer::Receive(Connection& connection) {
  char bytes[1 << 14];
  const ssize_t size = recv(connection.socket.get(), bytes, sizeof bytes, 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  connection.input.append(bytes, size);
  if (!connection.is_trusted && !CheckSecret(connection)) return false;
  return !connection.is_trusted || Answer(connection);
}

bool StoreServer::CheckSecret(Connection& connection) {
  const std::string& secret = address_.secret();
  if (connection.input.size() < secret.size()) return true;
  // The comparison takes the same time wherever the two differ.
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= secret[i] ^ connection.input[i];
  if (difference != 0) return false;
  connection.input.erase(0, secret.size());
  connection.is_trusted = true;
  ++num_connected_;
  if (--num_awaited_ == 0) {
    Watch(EPOLL_CTL_DEL, listener_, 0);
    listener_ = UniqueFd();
    // Run closes each of these sockets when it finds it ended.
    for (const auto& [descriptor, other] : connections_) {
      if (!other.is_trusted) shutdown(descriptor, SHUT_RDWR);
    }
  }
  return true;
}

// A client has one request at a time.
bool StoreServer::Answer(Connection& connection) {
  StoreMessageSize size = 0;
  if (connection.input.size() < sizeof size) return true;
  std::memcpy(&size, connection.input.data(), sizeof size);
  if (size > kMaxStoreMessageSize) return false;
  if (connection.input.size() < sizeof size + size) return true;
  const std::string input = std::exchange(connection.input, {});
  const auto request = ParseMessage<messages::StoreRequest>(
      absl::string_view(input).substr(sizeof size));
  if (!request.ok()) return false;

  messages::StoreReply reply;
  if (request->has_value()) {
    values_.try_emplace(request->key(), request->value());
  } else if (request->deletes()) {
    values_.erase(request->key());
  } else if (const auto found = values_.find(request->key());
             found != values_.end()) {
    reply.set_value(found->second);
  }
  connection.output = WithSize(reply);
  return Send(connection);
}

bool StoreServer::Send(Connection& connection) const {
  const absl::string_view rest =
      absl::string_view(connection.output).substr(connection.num_sent);
  const ssize_t size =
      send(connection.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN) return false;
  if (size > 0) connection.num_sent += size;
  const bool is_done = size == std::ssize(rest);
  if (is_done) {
    std::string().swap(connection.output);
    connection.num_sent = 0;
  }
  return Watch(EPOLL_CTL_MOD, connection.socket, is_done ? EPOLLIN : EPOLLOUT);
}

}  // namespace coterie
