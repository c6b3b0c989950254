// Runs the ranks of `coterie bench` that live in this process.
#ifndef COTERIE_CLIENTS_CLI_BENCH_RUN_H_
#define COTERIE_CLIENTS_CLI_BENCH_RUN_H_

#include <functional>
#include <memory>
#include <vector>

#include "clients/cli/bench/config.h"
#include "clients/cli/bench/report.h"
#include "clients/common/api.h"

namespace coterie::cli {

struct BenchRun {
  const BenchConfig& config;
  const std::vector<Sweep>& sweeps;
  const client::Client& client;
  const client::Clique& clique;
  Launch launch;
  // Only rank 0 calls it.
  std::function<std::unique_ptr<Report>(const RunDescription&)> make_report;
  // Optional. A sweep ends at the first row that it gives false for, which it
  // must do on all ranks alike. That row is not reported.
  std::function<bool(const Case&, const Measurement&)> is_wanted;
};

// Measures every sweep on each local rank of the clique, and returns the exit
// status. Rank 0 reports the results. A rank that fails says why, and cancels
// the others.
int RunLocalRanks(const BenchRun& run);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_RUN_H_
