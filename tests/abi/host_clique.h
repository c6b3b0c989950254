// Small `host` cliques for tests of what surrounds the collectives.
#ifndef COTERIE_TESTS_ABI_HOST_CLIQUE_H_
#define COTERIE_TESTS_ABI_HOST_CLIQUE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "coterie/coterie.hpp"

namespace coterie::test {

client::Client HostClient(client::Options options = {},
                          const Coterie_Store* store = nullptr);

// Runs `body(0)` to `body(count - 1)` side by side, and rethrows any failure.
void InParallel(int count, const std::function<void(int)>& body);

// Starts summing `*value` across the ranks, in place.
void StartSum(const client::Communicator& communicator, int32_t* value,
              Coterie_Launch launch = {});

// Collective. Fails unless an all-reduce on the clique gives the right sum.
void RequireSums(const client::Clique& clique, int rank);

// The clients, one for each rank, must form a clique that sums.
void RequireCliqueOf(const std::vector<const client::Client*>& clients);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_ABI_HOST_CLIQUE_H_
