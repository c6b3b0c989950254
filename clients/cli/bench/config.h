// The flags of `coterie bench`, and the cases that they select.
#ifndef COTERIE_CLIENTS_CLI_BENCH_CONFIG_H_
#define COTERIE_CLIENTS_CLI_BENCH_CONFIG_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "clients/cli/bench/case.h"
#include "clients/cli/support/catalog.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/plugin_options.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {

// The most ranks that the command starts by itself.
inline constexpr int kMaxOwnRanks = 64;

inline constexpr int kMaxIterations = 100'000'000;

enum class Launch : uint8_t { kThreads, kProcesses };

// An empty optional means that the flag was left out, and that its default
// depends on other flags or on the machine.
struct BenchConfig {
  PluginOptions options;
  std::optional<Launch> launch;
  std::optional<int> ranks;
  std::vector<Operation> operations = ParseChoices("all_reduce", kOperations);
  std::vector<ElementType> types = ParseChoices("f32", kElementTypes);
  std::vector<Reduction> reductions = ParseChoices("sum", kReductions);
  std::optional<uint64_t> min_bytes;
  std::optional<uint64_t> max_bytes;
  int step_factor = 2;
  std::optional<int> iterations;
  int warmup = 5;
  bool in_place = false;
  bool symmetric = false;
  bool graph = false;
  bool json = false;
  // Rewrites the input before each call, and includes that copy in the time.
  bool rewrites_inputs = false;
  // How many pairs of a send and a receive buffer each rank allocates.
  int buffer_pairs = 1;
  // Without --launch, makes ranks that each have a GPU processes.
  bool prefers_processes = false;
};

// The flags that fill in `config`, which must outlive them.
std::vector<Flag> BenchFlags(BenchConfig& config);
// The subset of BenchFlags that chooses the backend, the ranks and the options.
std::vector<Flag> PlacementFlags(BenchConfig& config);

// The cases of one operation, in the order that they run. Never empty.
using Sweep = std::vector<Case>;

// One sweep for each operation. Throws UsageError if flags contradict each
// other.
std::vector<Sweep> PlanSweeps(const BenchConfig& config, int num_ranks);

uint64_t LargestBuffer(const std::vector<Sweep>& sweeps);

// The number of timed calls, which is the same on every rank.
int Iterations(const BenchConfig& config, const Case& spec);

// Whether the operations include put_signal, which implies `symmetric`.
bool HasPuts(const BenchConfig& config);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_CONFIG_H_
