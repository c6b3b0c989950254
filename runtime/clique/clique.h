#ifndef COTERIE_RUNTIME_CLIQUE_CLIQUE_H_
#define COTERIE_RUNTIME_CLIQUE_CLIQUE_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/logger.h"
#include "runtime/bootstrap/meeting.h"
#include "runtime/clique/clique_key.h"
#include "runtime/clique/device_communicator_cache.h"
#include "runtime/clique/health.h"
#include "runtime/clique/local_rank.h"
#include "runtime/core/backend.h"
#include "runtime/core/options.h"
#include "runtime/core/store.h"

namespace coterie {

// What a client's cliques share, and keep alive.
struct CliqueEnvironment {
  Options options;
  Logger logger;
  std::shared_ptr<Store> store;
  std::unique_ptr<Backend> backend;
  CancellationToken token;  // Cancels every clique.
};

// One member's part of a clique: its local ranks and their health. Thread-safe.
class Clique {
 public:
  // Collective. `device_ordinals` follows the key's local ranks.
  static absl::StatusOr<std::unique_ptr<Clique>> Create(
      std::shared_ptr<CliqueEnvironment> environment, CliqueKey key,
      std::vector<int> device_ordinals);

  const CliqueKey& key() const { return key_; }
  const std::vector<Capability>& paths() const { return paths_; }
  std::string DebugString() const;

  // InvalidArgument if `rank` is not local.
  absl::StatusOr<LocalRank*> FindRank(int rank);

  DeviceCommunicatorCache& device_communicators() {
    return device_communicators_;
  }

  // Looks for failures of asynchronous work and of other processes, and returns
  // the one that has poisoned the clique. None of these three waits.
  absl::Status CheckHealth();
  void Cancel();
  // Whether the clique can be destroyed without cutting any work short.
  bool IsIdle();

  // Frees what was kept only for work that has since ended.
  void Sweep();

 private:
  Clique(std::shared_ptr<CliqueEnvironment> environment, CliqueKey key);
  absl::Status Connect(std::vector<int> device_ordinals);

  const std::shared_ptr<CliqueEnvironment> environment_;
  const CliqueKey key_;
  const std::shared_ptr<CancellationToken> token_;
  const CancellationToken::Subscription cancel_with_client_;
  std::unique_ptr<Health> health_;
  std::unique_ptr<Meeting> meeting_;
  std::deque<LocalRank> ranks_;
  // After the ranks, so that it is destroyed before their communicators.
  DeviceCommunicatorCache device_communicators_{environment_->logger};
  std::vector<Capability> paths_;
  std::atomic_flag has_logged_failure_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_CLIQUE_H_
