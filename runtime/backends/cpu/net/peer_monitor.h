// Watches the ranks on other machines, and exchanges bad news with them.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_PEER_MONITOR_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_PEER_MONITOR_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/backends/cpu/net/network.h"
#include "runtime/backends/cpu/net/rank_layout.h"
#include "runtime/fault/fault_handler.h"

namespace coterie::cpu::net {

// The counterpart of the liveness monitor, across machines. Each rank keeps a
// connection to a live rank of the next machine, so the machines form a ring,
// and any death breaks some connection even while the clique is idle.
//
// A rank records each loss that it hears of in NodeState, where the machine's
// other ranks find it, and passes losses and failures on to all the ranks that
// it is connected to. So they reach every rank without the store, which may
// have died with rank 0. Thread-safe.
class PeerMonitor {
 public:
  // Runs the monitor and Network::Serve on the network thread, until Leave.
  static absl::StatusOr<std::shared_ptr<PeerMonitor>> Start(
      std::shared_ptr<Network> network,
      std::shared_ptr<const RankLayout> layout, int rank,
      std::shared_ptr<FaultHandler> faults);

  // The rank that this rank watches, unless all other machines' are gone.
  std::optional<int> FindWatched() const;

  // Acts on what the network has brought, and passes on what is new.
  void Update();

  // Leaves the clique, as Network::Leave does. The owner must call it, and may
  // do so repeatedly.
  void Leave();

 private:
  PeerMonitor(std::shared_ptr<Network> network,
              std::shared_ptr<const RankLayout> layout, int rank,
              std::shared_ptr<FaultHandler> faults);

  NextRun RunJob(bool is_readable);
  absl::Status ApplyNotice(const std::string& bytes);
  std::string ComposeNotice() const;
  void TestLinks();

  const std::shared_ptr<Network> network_;
  const std::shared_ptr<const RankLayout> layout_;
  const int rank_;
  const std::shared_ptr<FaultHandler> faults_;
  std::atomic<bool> has_just_failed_ = false;
  const Subscription wake_on_cancel_;

  std::mutex mutex_;  // Orders the calls of Update.
  bool has_left_ = false;
  Subscription job_;

  // Only the network thread uses these.
  Clock::time_point next_update_;
  Clock::time_point next_link_test_;
  bool was_waiting_ = false;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_PEER_MONITOR_H_
