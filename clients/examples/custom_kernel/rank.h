// One rank's host code: it sets up the kernel's arguments, runs it and checks
// it.
#ifndef COTERIE_CLIENTS_EXAMPLES_CUSTOM_KERNEL_RANK_H_
#define COTERIE_CLIENTS_EXAMPLES_CUSTOM_KERNEL_RANK_H_

#include "coterie/coterie.hpp"

namespace coterie::example {

// Collective: each rank calls it on its own thread. Throws after a failure or a
// wrong result.
void RunRank(const client::Client& client, const client::Clique& clique,
             int rank);

}  // namespace coterie::example

#endif  // COTERIE_CLIENTS_EXAMPLES_CUSTOM_KERNEL_RANK_H_
