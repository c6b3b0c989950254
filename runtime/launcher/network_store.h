// A store that rank 0 of a job serves to the other ranks, through UCX.
#ifndef COTERIE_RUNTIME_LAUNCHER_NETWORK_STORE_H_
#define COTERIE_RUNTIME_LAUNCHER_NETWORK_STORE_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/cpu/net/network.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {

// Rank 0 keeps the values, and the network thread answers the other ranks'
// requests. A request waits for its reply without a deadline, so callers need
// WithTimeLimits. Thread-safe.
class NetworkStore final : public Store {
 public:
  // Starts to listen. `devices` is from ChooseDevices.
  static absl::StatusOr<std::shared_ptr<NetworkStore>> Open(
      const std::string& library_path, const std::string& devices, int rank,
      int num_ranks);

  // What the other ranks pass to Start for this rank.
  const std::string& address() const { return address_; }
  // Must precede any request. `addresses` are by rank. Rank 0 needs them all,
  // and the other ranks need only that of rank 0.
  absl::Status Start(absl::Span<const std::string> addresses);
  // Stops listening. If this is rank 0, the other ranks' requests then fail.
  // The owner must call it, since the network thread keeps the store alive.
  void Close();

  // Whether this is rank 0, and another rank has neither closed nor died.
  bool has_clients() const;

  absl::Status Put(const std::string& key, absl::string_view value) override;
  Lookup TryGet(const std::string& key) override;
  void Forget(const std::string& key) override;

 private:
  // A message travels in pieces, of which only the last is short.
  struct Outgoing {
    int peer;
    std::string message;
    size_t num_bytes_sent = 0;
  };

  NetworkStore(int rank, int num_ranks) : rank_(rank), num_ranks_(num_ranks) {}

  Lookup Ask(const messages::StoreRequest& request);
  messages::StoreReply Answer(const messages::StoreRequest& request);
  cpu::net::NextRun Serve(bool is_readable);

  // These need `mutex_`.
  void OnPiece(const cpu::net::Message& piece);
  void OnLoss(int peer);
  // Returns whether the last piece has gone.
  bool TrySend(Outgoing& outgoing);

  const int rank_;
  const int num_ranks_;
  std::shared_ptr<cpu::net::Network> network_;
  std::string address_;
  MemoryStore values_;  // Only rank 0 has any.

  std::mutex request_mutex_;  // A rank has one request at a time.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, std::string> incoming_;  // The pieces so far, by peer.
  std::vector<Outgoing> outgoing_;
  std::optional<std::string> reply_;
  absl::Status end_;  // Why no more replies will come.
  Subscription job_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_NETWORK_STORE_H_
