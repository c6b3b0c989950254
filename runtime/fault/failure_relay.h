// Spreads a failure among the cliques that one run of a program uses.
#ifndef COTERIE_RUNTIME_FAULT_FAILURE_RELAY_H_
#define COTERIE_RUNTIME_FAULT_FAILURE_RELAY_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/base/subscription.h"
#include "runtime/fault/fault_handler.h"

namespace coterie {

// While it lives, a failure of any of its cliques fails the others too, before
// the stream of the failed work continues. Without the relay, a later thunk
// would send the failed thunk's output to devices that know of no failure.
class FailureRelay {
 public:
  // `cliques` are the handlers of one run's cliques on `device`. The relay
  // keeps the handlers alive, but not the cliques.
  FailureRelay(const std::vector<std::shared_ptr<FaultHandler>>& cliques,
               int64_t device);

 private:
  std::vector<Subscription> subscriptions_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FAILURE_RELAY_H_
