// Times collectives in Coterie and in a baseline library, treating both alike,
// and prints a JSON line for each time. `./dev bench` turns those into ratios.
//
// Both work on the same buffers. Before every call a copy on the rank's own
// stream rewrites the input, as a framework's previous kernel would; otherwise
// peers would read it from their caches. The copies are also timed alone, as
// `rewrite_us`, and `time_us` is what the call adds to that.

#ifndef COTERIE_TESTS_BENCH_COMPARISON_H_
#define COTERIE_TESTS_BENCH_COMPARISON_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "clients/cli/bench/case.h"
#include "clients/cli/bench/workload.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/plugin_options.h"
#include "clients/common/device.h"
#include "coterie/coterie.hpp"

namespace coterie::bench {

// What the user chooses in every comparison.
struct Settings {
  std::vector<cli::Operation> operations =
      cli::ParseChoices("all_reduce", cli::kOperations);
  std::vector<cli::ElementType> types =
      cli::ParseChoices("f32", cli::kElementTypes);
  std::vector<uint64_t> sizes;
  bool ordinary = true;
  bool symmetric = true;
  bool alone = false;  // With no baseline.
  cli::PluginOptions options;
};

// The flags that fill in `settings`, which must outlive them.
std::vector<cli::Flag> SettingsFlags(Settings& settings);

struct Baseline {
  std::string library;  // Such as "openmpi".
  std::string version;  // For people, such as "Open MPI v4.1.4".
  // Makes the workload's call on the device's stream.
  std::function<void(const cli::Workload&)> call;
  // Optional. Collective: its own way to make memory symmetric.
  std::function<void(std::byte* data, size_t size)> register_memory;
  bool broadcasts_in_place = false;  // Only, so that both sides must.
};

// One rank's view of a comparison.
struct Comparison {
  const client::Client& client;
  const client::Clique& clique;
  Coterie_Communicator* communicator = nullptr;
  client::Device& device;
  Baseline baseline;
  // Waits for all ranks, without using the device, and returns the largest of
  // their values.
  std::function<double(double)> max_over_ranks;
  int blocks = 0;  // What both sides are held to on a GPU, or 0.
  int max_calls_per_batch = 0;
  uint64_t bytes_per_batch = 0;  // Shortens the batches of large calls.
  // Optional. Runs before the buffers are freed.
  std::function<void()> finish;
};

// Collective. A batch is one graph replay on a GPU and a loop on a CPU, and the
// sides' batches take turns. A time is the median over batches of the slowest
// rank's. Throws if either side gives a wrong result.
void Compare(const Comparison& comparison, const Settings& settings);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_COMPARISON_H_
