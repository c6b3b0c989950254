// Implements FailureRelay, with one listener on all the cliques' handlers.
#include "runtime/fault/failure_relay.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"

namespace coterie {

FailureRelay::FailureRelay(
    const std::vector<std::shared_ptr<FaultHandler>>& cliques, int64_t device) {
  // The clique that has failed is among `cliques`, and ignores the Fail.
  const auto fail_all = std::make_shared<const FaultHandler::Listener>(
      [cliques, device](const absl::Status& cause) {
        const std::string message =
            absl::StrCat("the run failed on device ", device,
                         ", in another clique: ", cause.message());
        for (const std::shared_ptr<FaultHandler>& clique : cliques) {
          clique->Fail(PassOnBlame(cause, message, clique->devices()),
                       Attribution::kFinal);
        }
      });
  subscriptions_.reserve(cliques.size());
  for (const std::shared_ptr<FaultHandler>& clique : cliques)
    subscriptions_.push_back(clique->Listen(fail_all));
}

}  // namespace coterie
