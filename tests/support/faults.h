// What the fault tests have in common.
#ifndef COTERIE_TESTS_SUPPORT_FAULTS_H_
#define COTERIE_TESTS_SUPPORT_FAULTS_H_

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/rank.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {

// For tests that wait for the deadline to pass. The same deadline covers
// forming the clique, so it leaves room for that on a busy machine.
inline client::Options Impatient(const Target& target) {
  const bool starts_slowly = target.may_use_nccl() && target.on_real_gpu();
  return {{"timeout", starts_slowly ? "5s" : "2s"}};
}

// For tests that need no other rank, of what no backend has a part in.
inline bool IsLoneHost(const Target& target) {
  return target.Name() == "host_threads_1";
}

// For tests of waits that something else must end: the deadline never will.
inline client::Options Patient() { return {{"timeout", "1000m"}}; }

// Puts each rank on a machine of its own, as far as the plugin can tell. The
// ranks must be processes.
inline client::Options AcrossMachines(const Rank& rank,
                                      client::Options options = {}) {
  if (!rank.HasPath("nccl")) throw Skip("only NCCL crosses machines");
  options.emplace_back("machine_name", Cat(rank.index()));
  return options;
}

// Makes it likely that another thread is asleep in its wait by now. A test must
// pass either way.
inline void LetAWaitBegin() {
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

// The ranks that stay away, in tests where some do.
inline bool IsAbsent(int rank) { return rank % 2 == 1; }

inline std::vector<int32_t> AbsentRanks(int num_ranks) {
  std::vector<int32_t> absent;
  for (int rank = 0; rank < num_ranks; ++rank) {
    if (IsAbsent(rank)) absent.push_back(rank);
  }
  return absent;
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_FAULTS_H_
