// Runs the ranks of `coterie bench` that live in this process.
#ifndef COTERIE_CLIENTS_CLI_BENCH_RUN_H_
#define COTERIE_CLIENTS_CLI_BENCH_RUN_H_

#include <functional>
#include <memory>
#include <vector>

#include "clients/cli/bench/config.h"
#include "clients/cli/bench/report.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

struct BenchRun {
  const BenchConfig& config;
  const std::vector<Sweep>& sweeps;
  const client::Client& client;
  const client::Clique& clique;
  Launch launch;
  // Called on rank 0 only.
  std::function<std::unique_ptr<Report>(const RunDescription&)> make_report;
  // Optional. When it returns false, the sweep ends and that row is not
  // reported. It must give the same answer on every rank.
  std::function<bool(const Case&, const Measurement&)> is_wanted;
};

// Measures every sweep on each local rank of the clique, and returns the exit
// status. Every process of the clique must call it. Rank 0 reports the results.
// A rank that fails prints its error and cancels the clique.
int RunLocalRanks(const BenchRun& run);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_RUN_H_
