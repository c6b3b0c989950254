// Says what mends the sizes at which Coterie is slower than NCCL.
#ifndef COTERIE_CLIENTS_CLI_CHECK_ADVICE_H_
#define COTERIE_CLIENTS_CLI_CHECK_ADVICE_H_

#include <string>
#include <vector>

#include "clients/cli/check/config.h"
#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"
#include "clients/cli/check/speed.h"

namespace coterie::cli::check {

// Quotes a word for a POSIX shell, if it needs that.
std::string QuoteForShell(const std::string& word);

// Adds to `summary` a `coterie tune` command for the slow sizes, if the ranks
// have a choice of routes. The command starts its ranks as this run's were
// started.
void Advise(const CheckConfig& config, const Context& context,
            const std::vector<SlowSize>& slow_sizes, bool can_be_tuned,
            Result& summary);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_ADVICE_H_
