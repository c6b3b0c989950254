// Runs a collective kernel of one's own. The kernel is in all_reduce.h and its
// host code in rank.cc; this file only starts the ranks.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "clients/cli/bench/child_processes.h"
#include "clients/cli/bench/launcher.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/plugin_options.h"
#include "clients/cli/support/values.h"
#include "clients/examples/custom_kernel/rank.h"

namespace coterie::example {
namespace {

struct Config {
  int ranks = 4;
  bool processes = false;
  cli::PluginOptions options = {{"timeout", "30s"}};
};

// With a GPU the default backend is "cuda", which would start NCCL for nothing.
client::Client MakeHostOrPeerClient(cli::PluginOptions options) {
  const client::Client usual = cli::MakeClient(options);
  const std::string_view backend =
      client::Client_GetInfo({.client = usual.get()}).backend;
  if (backend == "cuda") options["backend"] = "peer";
  return cli::MakeClient(options);
}

// No local ranks means all.
int RunLocalRanks(const Config& config,
                  const std::vector<int32_t>& local_ranks) {
  const client::Client client = MakeHostOrPeerClient(config.options);
  const client::Clique clique =
      client::MakeClique(client, config.ranks, local_ranks);
  const auto info = client::Clique_GetInfo({.clique = clique.get()});
  std::atomic<int> status = cli::kExitSuccess;
  std::vector<std::jthread> threads(info.num_local_ranks);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([&, rank = info.local_ranks[i]] {
      try {
        RunRank(client, clique, rank);
      } catch (const std::exception& error) {
        std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
        status = cli::kExitFailure;
        // Ends the other ranks' waits, those inside their kernels too.
        client::Cancel(clique);
      }
    });
  }
  threads.clear();
  return status;
}

int Run(const Config& config, char** argv) {
  if (!config.processes) return RunLocalRanks(config, {});
  if (const auto rank = cli::GetVariable(cli::kOwnRankVariable)) {
    return RunLocalRanks(config,
                         {cli::ParseInteger(*rank, 0, config.ranks - 1)});
  }
  // Runs this program again for each rank, with that variable set.
  return cli::RunRanksAsProcesses(config.ranks, argv);
}

int Main(int argc, char** argv) {
  // Among other things, sets CUDA_DEVICE_MAX_CONNECTIONS for ranks that share a
  // GPU.
  cli::PrepareEnvironment();
  Config config;
  return cli::RunCommandLine(
      argc, argv,
      {.name = "custom_kernel",
       .description = "Run and check an all-reduce kernel of one's own",
       .flags = {{"--ranks", "N", "The number of ranks [4]",
                  [&](std::string_view text) {
                    config.ranks = cli::ParseInteger(text, 1, 16);
                  }},
                 cli::Switch("--processes",
                             "Start ranks as processes, not threads",
                             config.processes),
                 cli::OptionFlag("backend", "NAME",
                                 "host or peer [peer with a GPU, else host]",
                                 config.options),
                 cli::OptionFlag("timeout", "TIME",
                                 "The deadline of every wait [30s]",
                                 config.options)},
       .run = [&] { return Run(config, argv); }});
}

}  // namespace
}  // namespace coterie::example

int main(int argc, char** argv) { return coterie::example::Main(argc, argv); }
