// Prints a comparison's results as they arrive.
#ifndef COTERIE_TESTS_BENCH_SCOREBOARD_H_
#define COTERIE_TESTS_BENCH_SCOREBOARD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "clients/cli/case.h"
#include "clients/cli/command_line.h"
#include "tests/bench/comparison.h"

namespace coterie::bench {

// What the user chooses in every comparison.
struct Settings {
  std::vector<uint64_t> sizes;
  bool keep_inputs = false;
  bool json = false;
};

// The flags that fill in `settings`, which must outlive them.
std::vector<cli::Flag> SettingsFlags(Settings& settings);

struct Rival {
  std::string library;  // As JSON lines name it, such as "openmpi".
  std::string version;  // For people, such as "Open MPI v4.1.4".
};

// Collective. Compares `shape` at each size. Rank 0 prints a table with the
// ratios and their geometric mean, or a JSON line for each size and library.
void CompareAndPrint(const Contest& contest, const cli::Case& shape,
                     const Rival& rival, const Settings& settings);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_SCOREBOARD_H_
