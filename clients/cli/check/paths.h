// The checks of symmetric memory, of each algorithm, and of hardware multimem.
#ifndef COTERIE_CLIENTS_CLI_CHECK_PATHS_H_
#define COTERIE_CLIENTS_CLI_CHECK_PATHS_H_

#include <cstdint>
#include <vector>

#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

// The checks are collective.

// The ranks must have symmetric memory. Checks that each rank reaches the
// others' memory, and then every route of symmetric buffers.
Result CheckSymmetricMemory(LocalRanks& ranks);

// Forces the algorithm on a clique of its own, which takes `clique_id`, unless
// it is the only algorithm that `defaults` has.
Result CheckAlgorithm(LocalRanks& defaults,
                      const Coterie_Clique_GetAlgorithm_Args& algorithm,
                      int64_t clique_id);

// Checks the sums and broadcasts of the NVSwitch, on a clique that takes
// `clique_id`. The ranks of `defaults` must have symmetric memory.
Result CheckHardwareMultimem(LocalRanks& defaults, int64_t clique_id);

// The clique's algorithms, in order of name. With an `operation`, it lists only
// the algorithms that serve that operation.
std::vector<Coterie_Clique_GetAlgorithm_Args> ListAlgorithms(
    const client::Clique& clique, const char* operation = nullptr);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_PATHS_H_
