// The thread that shows this process to be alive, and watches the other
// processes of the machine.
#ifndef COTERIE_RUNTIME_FAULT_LIVENESS_MONITOR_H_
#define COTERIE_RUNTIME_FAULT_LIVENESS_MONITOR_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/base/subscription.h"
#include "runtime/fault/node_state.h"

namespace coterie {

// Until the subscription ends, holds this member's liveness lock in
// `node_state`, and watches the other members' processes. It calls `poll` every
// 10 ms once NodeState::has_bad_news is true. Ending the subscription does not
// wait for a running `poll`, so `poll` must own what it uses.
//
// One thread does this for the whole process, and also calls
// PublishProcessWaits every 50 ms. `poll` must call neither CUDA nor the store,
// because either could block and delay the detection of a death. Thread-safe.
absl::StatusOr<Subscription> WatchLiveness(
    std::shared_ptr<NodeState> node_state, std::function<void()> poll);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_LIVENESS_MONITOR_H_
