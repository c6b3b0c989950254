// Connects the flags, the ranks and the report of `coterie bench`.
#include "clients/cli/bench/command.h"

#include <iostream>
#include <memory>
#include <string_view>
#include <vector>

#include "clients/cli/bench/config.h"
#include "clients/cli/bench/launch_context.h"
#include "clients/cli/bench/run.h"

namespace coterie::cli {
namespace {

constexpr const char* kFooter =
    R"(A flag that is left out takes its variable, such as COTERIE_MAX_BYTES.
The exit status is 1 after a wrong result or a failure, and 2 after bad usage.

Examples:
  coterie bench --backend host --ranks 3 --op all --max-bytes 1M
  coterie bench --dtype bf16 --min-bytes 1K --graph --json
  mpirun -n 2 coterie bench)";

int RunBench(BenchConfig config, char** argv) {
  if (HasPuts(config)) config.symmetric = true;
  return LaunchRanks(config, argv, [&](const LaunchContext& context) {
    const std::string_view backend =
        client::Client_GetInfo({.client = context.client.get()}).backend;
    if (config.graph && backend == "host" && context.first_rank == 0)
      std::cerr << "coterie: --graph has no effect on a CPU\n";
    return RunLocalRanks(
        {config, PlanSweeps(config, context.num_ranks), context.client,
         context.form_clique(context.client, 0), context.launch,
         config.json ? MakeJsonReport : MakeTableReport});
  });
}

}  // namespace

Command BenchCommand(char** argv) {
  const auto config = std::make_shared<BenchConfig>();
  return {.name = "bench",
          .description = "Check and time collectives over a range of sizes",
          .footer = kFooter,
          .flags = BenchFlags(*config),
          .run = [config, argv] { return RunBench(*config, argv); }};
}

}  // namespace coterie::cli
