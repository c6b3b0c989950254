// Finds the ranks at fault for a failure, and writes the message that says so.
#ifndef COTERIE_RUNTIME_FAULT_BLAME_ANALYSIS_H_
#define COTERIE_RUNTIME_FAULT_BLAME_ANALYSIS_H_

#include <vector>

#include "absl/status/status.h"
#include "runtime/fault/rank_state.h"
#include "runtime/fault/wait_graph.h"

namespace coterie {

// Returns `failure` with each rank's last call added to its message. If some
// ranks did not answer, they are blamed, and next the ranks behind a network
// link that is cut. Otherwise a missed deadline is blamed on the ranks and
// devices at which the chains of waits end, in place of the ranks that one wait
// was missing. `states` has every rank, in order.
absl::Status AttributeFailure(const absl::Status& failure,
                              const CliqueView& clique,
                              std::vector<RankState> states);

// What one machine can tell of a missed deadline, when the store cannot bring
// the states of the other machines.
struct LocalBlame {
  absl::Status cause;
  // Whether the blamed ranks may only be waiting too.
  bool is_guess = false;
};
LocalBlame AttributeWithoutStore(const absl::Status& failure,
                                 const CliqueView& clique);

// Returns the missed deadline `absence`, reworded to blame the ranks and
// devices that `trace` has found. `devices` gives the global device id of each
// rank.
absl::Status BlameCause(const absl::Status& absence, const WaitTrace& trace,
                        absl::Span<const int64_t> devices);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_BLAME_ANALYSIS_H_
