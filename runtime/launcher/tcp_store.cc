// Implements Store with requests on one TCP connection.
#include "runtime/launcher/tcp_store.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <mutex>
#include <string>
#include <utility>

#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/launcher/store_wire.h"

namespace coterie {
namespace {

class TcpStore final : public Store {
 public:
  absl::Status Connect(const messages::StoreAddress& address) {
    COTERIE_ASSIGN_OR_RETURN(
        const SocketAddress server,
        ParseSocketAddress(address.host(), address.port()));
    socket_ =
        UniqueFd(socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int yes = 1;
    if (socket_.is_valid() &&
        setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) ==
            0 &&
        connect(socket_.get(), server->ai_addr, server->ai_addrlen) == 0)
      return Write(address.secret());
    return absl::UnavailableError(absl::StrCat(
        ErrnoError("cannot reach the store that rank 0 serves").message(),
        " (it is at ", address.host(), ", port ", address.port(),
        "; the option network_interface picks another network)"));
  }

  absl::Status Put(const std::string& key, absl::string_view value) override {
    COTERIE_RETURN_IF_ERROR(CheckValueSize(key, value.size()));
    messages::StoreRequest request;
    request.set_value(std::string(value));
    return Ask(key, std::move(request)).status();
  }

  Lookup TryGet(const std::string& key) override { return Ask(key, {}); }

  void Forget(const std::string& key) override {
    messages::StoreRequest request;
    request.set_deletes(true);
    Ask(key, std::move(request)).IgnoreError();
  }

 private:
  static absl::Status LostError() {
    return absl::UnavailableError(
        "the connection to the store that rank 0 serves has ended");
  }

  Lookup Ask(const std::string& key, messages::StoreRequest request) {
    request.set_key(key);
    const std::scoped_lock lock(mutex_);
    COTERIE_RETURN_IF_ERROR(Write(WithSize(request)));
    StoreMessageSize size = 0;
    COTERIE_RETURN_IF_ERROR(Read(reinterpret_cast<char*>(&size), sizeof size));
    if (size > kMaxStoreMessageSize) return DamagedValueError();
    std::string bytes(size, '\0');
    COTERIE_RETURN_IF_ERROR(Read(bytes.data(), size));
    COTERIE_ASSIGN_OR_RETURN(auto reply,
                             ParseMessage<messages::StoreReply>(bytes));
    if (!reply.has_value()) return std::nullopt;
    return std::move(*reply.mutable_value());
  }

  absl::Status Write(absl::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t size =
          send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) return LostError();
      bytes.remove_prefix(size);
    }
    return absl::OkStatus();
  }

  absl::Status Read(char* data, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t more = recv(socket_.get(), data + done, size - done, 0);
      if (more < 0 && errno == EINTR) continue;
      if (more <= 0) return LostError();
      done += more;
    }
    return absl::OkStatus();
  }

  std::mutex mutex_;
  UniqueFd socket_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Store>> ConnectToTcpStore(
    const messages::StoreAddress& address) {
  auto store = std::make_shared<TcpStore>();
  COTERIE_RETURN_IF_ERROR(store->Connect(address));
  return store;
}

}  // namespace coterie
