#include "tests/bench/gpu_ranks.h"

#include <string_view>

#include "clients/cli/support/environment.h"
#include "clients/cli/support/values.h"
#include "tests/bench/max_over_threads.h"
#include "tests/bench/rank_runner.h"

namespace coterie::bench {

std::vector<cli::Flag> GpuFlags(GpuSettings& settings) {
  return {{"--nccl", "PATH", "The library to load [libnccl.so.2]",
           [&](std::string_view text) { settings.nccl = text; }},
          {"--ranks", "N", "Threads, spread over the GPUs [2]",
           [&](std::string_view text) {
             settings.ranks = cli::ParseInteger(text, 2, 16);
           }},
          {"--blocks", "N", "Hold both sides to this many blocks for each rank",
           [&](std::string_view text) {
             settings.blocks = cli::ParseInteger(text, 1, 64);
             for (const char* name : {"NCCL_MIN_CTAS", "NCCL_MAX_CTAS"})
               cli::SetDefaultVariable(name, std::to_string(settings.blocks));
           }}};
}

int RunGpuBenchmark(int argc, char** argv, const char* name,
                    const char* description, int (*run)(const GpuSettings&)) {
  cli::PrepareEnvironment();
  GpuSettings settings;
  return cli::RunCommandLine(argc, argv,
                             {.name = name,
                              .description = description,
                              .flags = GpuFlags(settings),
                              .run = [&] { return run(settings); }});
}

cli::Case SumOf(std::string_view type, uint64_t size, int num_ranks) {
  return cli::Case{cli::ParseChoice("all_reduce", cli::kOperations),
                   cli::ParseChoice(type, cli::kElementTypes),
                   cli::ParseChoice("sum", cli::kReductions), num_ranks}
      .WithBytes(size);
}

void RunGpuRanks(const DirectNccl& nccl, int num_ranks, int num_devices,
                 const std::function<void(const GpuRank&)>& body) {
  MaxOverThreads max_over_ranks(num_ranks);
  RunAsThreads(num_ranks, [&](int rank) {
    const auto device = client::MakeCudaDevice(rank % num_devices);
    // Streams take hardware queues in turn. With NCCL's own streams made in
    // between, two ranks could end up in one queue.
    max_over_ranks(0);
    body({rank, *device, nccl, nccl.Join(rank), std::ref(max_over_ranks)});
  });
}

}  // namespace coterie::bench
