// Serves a store over TCP, to the ranks of one job.
#ifndef COTERIE_RUNTIME_LAUNCHER_STORE_SERVER_H_
#define COTERIE_RUNTIME_LAUNCHER_STORE_SERVER_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/base/posix.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {

// It runs on a thread of its own until the process ends. It listens only until
// all clients have connected. Thread-safe.
class StoreServer {
 public:
  // `host` is a numeric address of this machine.
  static absl::StatusOr<std::shared_ptr<const StoreServer>> Start(
      const std::string& host, int num_clients);

  const messages::StoreAddress& address() const { return address_; }
  // The number of clients that have shown the secret, and are still connected.
  int num_connected() const { return num_connected_; }

 private:
  struct Connection {
    UniqueFd socket;
    bool is_trusted = false;
    std::string input;
    std::string output;
    size_t num_sent = 0;  // The bytes of `output` that have gone.
  };

  explicit StoreServer(int num_clients) : num_awaited_(num_clients) {}

  absl::Status Listen(const std::string& host);
  [[noreturn]] void Run();
  void Accept();
  bool Watch(int operation, const UniqueFd& socket, uint32_t events) const;
  // These return false if the connection must be closed.
  bool Receive(Connection& connection);
  bool CheckSecret(Connection& connection);
  bool Answer(Connection& connection);
  bool Send(Connection& connection) const;

  messages::StoreAddress address_;
  std::atomic<int> num_connected_ = 0;
  // Once it has started, only the server's thread uses these.
  int num_awaited_;
  UniqueFd listener_;
  UniqueFd events_;
  std::map<int, Connection> connections_;  // By descriptor.
  std::map<std::string, std::string> values_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_STORE_SERVER_H_
