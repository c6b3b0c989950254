// The checks of the all-reduce with RMSNorm, and of puts and signals.
#ifndef COTERIE_CLIENTS_CLI_CHECK_INFERENCE_H_
#define COTERIE_CLIENTS_CLI_CHECK_INFERENCE_H_

#include <string>

#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

// Collective. Normalizes one row, and then many. With an `algorithm`, which the
// ranks' client must force, it is a failure if another algorithm runs a call.
Result CheckRmsNorm(LocalRanks& ranks, BufferKind input,
                    const std::string& algorithm = "");

// Collective. Each rank puts to the next, if it can reach that rank. The ranks
// must have symmetric memory.
Result CheckPuts(LocalRanks& ranks);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_INFERENCE_H_
