// The sequence of checks that `coterie check` runs.
#ifndef COTERIE_CLIENTS_CLI_CHECK_CHECKS_H_
#define COTERIE_CLIENTS_CLI_CHECK_CHECKS_H_

#include "clients/cli/bench/launch_context.h"
#include "clients/cli/check/config.h"
#include "clients/cli/check/supervisor.h"

namespace coterie::cli::check {

// Runs the checks on this process's ranks, and returns the exit status. Every
// process must call it, and the process with rank 0 prints the results. A wrong
// result fails only its own check, while an error or a stall ends the run.
int RunChecks(const CheckConfig& config, const LaunchContext& launch,
              Progress& progress);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_CHECKS_H_
