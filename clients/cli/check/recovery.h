// The check of recovery from a rank that cancels the clique.
#ifndef COTERIE_CLIENTS_CLI_CHECK_RECOVERY_H_
#define COTERIE_CLIENTS_CLI_CHECK_RECOVERY_H_

#include <memory>

#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

// Collective. The last rank cancels the clique while the others wait for it in
// an all-reduce. Their calls must end with that cause, and on a GPU leave only
// poison. All ranks then regroup, and their calls must be exact again. This is
// done once for each transport that all-reduces take. `ranks` is replaced with
// the ranks of the last new clique, which have no symmetric memory.
Result CheckRecovery(std::unique_ptr<LocalRanks>& ranks);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_RECOVERY_H_
