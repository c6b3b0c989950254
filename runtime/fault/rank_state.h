// Snapshots of how far a clique's ranks have come, and what they wait for.
#ifndef COTERIE_RUNTIME_FAULT_RANK_STATE_H_
#define COTERIE_RUNTIME_FAULT_RANK_STATE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/fault/node_state.h"
#include "runtime/fault/posted_calls.h"
#include "runtime/fault/wait_state.h"

namespace coterie {

// What blame analysis needs to know about a clique, as one member sees it. The
// fields never change after construction.
struct CliqueView {
  CliqueView(const BootstrapGroup& bootstrap,
             std::shared_ptr<NodeState> its_node_state,
             std::vector<int64_t> its_devices);

  int num_ranks() const { return static_cast<int>(devices.size()); }
  // Returns the rank of `blocker`'s device, if that device is in this clique.
  std::optional<int> RankOf(const Blocker& blocker) const;
  Blocker BlockerFor(int rank, bool is_certain = true) const {
    return {devices[rank], processes[rank], /*num_hops=*/0, is_certain};
  }

  std::shared_ptr<NodeState> node_state;
  std::shared_ptr<PostedCallReaders> call_readers =
      std::make_shared<PostedCallReaders>();
  std::vector<int> local_ranks;
  SharedTimeout timeout;
  std::vector<int64_t> devices;     // By rank.
  std::vector<uint32_t> processes;  // By rank, as in Blocker.
  std::vector<int> machines;        // By rank, the lowest rank of its machine.
  std::function<std::vector<int>()> find_stopped;  // As in BootstrapConfig.
};

// One rank's progress and waits at one moment.
struct RankState {
  struct Traffic {
    uint64_t num_sends = 0;
    uint64_t num_receives = 0;
  };

  int rank;
  Presence presence;
  uint64_t num_collectives = 0;
  uint64_t num_host_calls = 0;
  std::map<int, Traffic> traffic;  // By peer. Leaves out peers with none.
  // Graph replays are not counted, so with graphs the counts may be too low.
  bool has_graphs = false;
  std::string last_call;
  std::optional<PostedCalls> posted;  // Only in cliques that span machines.

  // The rest are copied from WaitState, which describes them.
  std::vector<int> awaited;
  bool is_in_nccl = false;
  std::vector<int> partners;
  bool is_in_host_call = false;
  std::optional<std::vector<Blocker>> blockers;
  std::vector<int> unanswered;
};

// Returns the states of `ranks`, which must be on this machine. A rank that is
// not alive, or is in the ascending list `stopped`, is shown as waiting for
// nothing, whatever its WaitState says.
std::vector<RankState> ReadStates(const CliqueView& clique,
                                  absl::Span<const int> ranks,
                                  absl::Span<const int> stopped = {});

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_RANK_STATE_H_
