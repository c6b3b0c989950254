// Starts the ranks of `coterie bench`, `check` and `tune` as threads or
// processes, or joins the job of a launcher such as mpirun.
#ifndef COTERIE_CLIENTS_CLI_BENCH_LAUNCH_CONTEXT_H_
#define COTERIE_CLIENTS_CLI_BENCH_LAUNCH_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <string>

#include "clients/cli/bench/config.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

// What a process needs to create its ranks of a run.
struct LaunchContext {
  int num_ranks;
  Launch launch;
  // The user's options, plus the store that the ranks share.
  PluginOptions options;
  const client::Client& client;  // Created with `options`.
  // Creates a clique of all the ranks. Every process must call it, and each
  // clique of a run needs a different `id`.
  std::function<client::Clique(const client::Client&, int64_t id)> form_clique;
  int first_rank = 0;  // Of this process.
  // Such as "mpirun -n 8". Empty if the command has started its own ranks.
  std::string launcher_command;
};

// Calls `body` in each process that has ranks, and returns the exit status.
// With --launch processes, starts those processes from `argv`. Throws
// UsageError.
int LaunchRanks(const BenchConfig& config, char** argv,
                const std::function<int(const LaunchContext&)>& body);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_LAUNCH_CONTEXT_H_
