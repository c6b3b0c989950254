// The middle steps of docs/tutorial.md. Each runs as one rank, in a process of
// its own, and prints its result.
#ifndef COTERIE_CLIENTS_EXAMPLES_TUTORIAL_STEPS_H_
#define COTERIE_CLIENTS_EXAMPLES_TUTORIAL_STEPS_H_

#include "coterie/coterie.hpp"

namespace coterie::example {

inline constexpr int kNumRanks = 2;

void UseStreams(const client::Client& client, int rank);
void UseGraphs(const client::Client& client, int rank);
void UseSymmetricMemory(const client::Client& client, int rank);
void UseProgram(const client::Client& client, int rank);

}  // namespace coterie::example

#endif  // COTERIE_CLIENTS_EXAMPLES_TUTORIAL_STEPS_H_
