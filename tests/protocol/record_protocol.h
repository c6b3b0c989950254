// The parts of record_protocol. Each prints facts about what ranks exchange,
// one on each line, for fingerprint.py.
#ifndef COTERIE_TESTS_PROTOCOL_RECORD_PROTOCOL_H_
#define COTERIE_TESTS_PROTOCOL_RECORD_PROTOCOL_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "coterie/coterie.hpp"

namespace coterie::test {

// The keys, steps and shared memory of cliques that are created and that fail.
void PrintStoreUsage();

// The sizes at which each operation's default algorithm changes.
void PrintAlgorithmChoices();

// The offsets in shared memory that code computes, where no struct gives them.
void PrintComputedOffsets();

// Runs `body` for each rank on a thread of its own. An exception ends the
// program, which would otherwise wait for the other ranks.
void ForEachRank(int num_ranks, const std::function<void(int)>& body);

client::Clique MakeCliqueOn(const client::Client& client, int num_ranks,
                            const std::vector<int32_t>& local_ranks,
                            const std::vector<int32_t>& device_ordinals);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_PROTOCOL_RECORD_PROTOCOL_H_
