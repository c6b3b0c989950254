// What a caller needs in order to take part in the bootstrap of a clique.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_CONFIG_H_
#define COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_CONFIG_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/deadline.h"
#include "runtime/base/shared_timeout.h"
#include "runtime/bootstrap/store.h"
#include "runtime/collective/call_errors.h"

namespace coterie {

// The settings of one member. A member is one call that creates the clique, and
// it acts for one or more ranks. The member that has rank 0 is the leader, and
// the others are followers.
struct BootstrapConfig {
  std::shared_ptr<Store> store;
  int num_ranks;
  std::vector<int> local_ranks;     // Ascending, and not empty.
  SharedTimeout timeout{kForever};  // Of each step.
  // Cancelling the token ends every wait.
  std::shared_ptr<const CancellationToken> token;

  // Optional. Returns the ranks that are known to have died, which ends a wait.
  std::function<std::vector<int>()> find_dead;
  // Optional. Members with different names count as being on different
  // machines.
  std::string machine_name;
  // Returns the ranks whose processes a signal or a debugger has stopped, as
  // far as this process can see.
  std::function<std::vector<int>()> find_stopped = [] {
    return std::vector<int>();
  };

  bool leads() const { return local_ranks.front() == 0; }

  // Returns an error that blames the ranks from `find_dead`, if there are any.
  absl::Status CheckForDeaths() const {
    std::vector<int> dead = find_dead ? find_dead() : std::vector<int>();
    return dead.empty() ? absl::OkStatus() : DeathError(std::move(dead));
  }

  // Exact if all members have as many ranks as this member.
  int EstimateNumMembers() const {
    return num_ranks / static_cast<int>(local_ranks.size());
  }

  // How long to wait in each Store::Get of a long wait.
  Duration wait_slice() const {
    return Store::RequestPeriod(EstimateNumMembers());
  }

  // How often a waiting member looks at keys other than the one it waits for.
  Duration check_period() const { return 2 * wait_slice(); }
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_CONFIG_H_
