// Describes the software and the hardware that the checks run on.
#ifndef COTERIE_CLIENTS_CLI_CHECK_MACHINE_H_
#define COTERIE_CLIENTS_CLI_CHECK_MACHINE_H_

#include "clients/cli/bench/launch_context.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

// What `coterie info` shows, and the settings that a bug report needs.
Result DescribeVersions(const LaunchContext& launch);

Result DescribeTopology(const LaunchContext& launch,
                        const client::Clique& clique);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_MACHINE_H_
