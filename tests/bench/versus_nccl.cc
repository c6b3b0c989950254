// Compares the `peer` backend with NCCL, with ranks as threads, under CUDA
// graph replay:
//   build/tests/bench/versus_nccl --nccl path/to/libnccl.so.2 --ranks 8
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/support/environment.h"
#include "tests/bench/comparison.h"
#include "tests/bench/gpu_ranks.h"

namespace coterie::bench {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20U;

int Run(const GpuSettings& gpu, Settings settings, int calls_per_batch) {
  settings.options["backend"] = "peer";
  settings.options.try_emplace("timeout", "20s");
  settings.options["max_blocks"] = std::to_string(gpu.blocks);
  const client::Client client = cli::MakeClient(settings.options);
  const int num_devices =
      client::Client_GetInfo({.client = client.get()}).num_devices;
  const DirectNccl nccl(gpu.nccl, gpu.ranks, num_devices);
  const client::Clique clique = client::MakeClique(client, gpu.ranks);
  RunGpuRanks(nccl, gpu.ranks, num_devices, [&](const GpuRank& rank) {
    const client::Communicator communicator =
        client::GetCommunicator(clique, rank.rank);
    const Baseline baseline = {
        .library = "nccl",
        .version = nccl.Version(),
        .call = [&](const cli::Workload& workload) { rank.CallNccl(workload); },
        .register_memory =
            [&](std::byte* data, size_t size) {
              nccl.RegisterWindow(rank.nccl_communicator, data, size);
            }};
    Compare({.client = client,
             .clique = clique,
             .communicator = communicator.get(),
             .device = rank.device,
             .baseline = baseline,
             .max_over_ranks = rank.max_over_ranks,
             .blocks = gpu.blocks,
             .max_calls_per_batch = calls_per_batch,
             .bytes_per_batch = 1024 * kMebibyte,
             .finish = [&] { nccl.Leave(rank.nccl_communicator); }},
            settings);
  });
  return cli::kExitSuccess;
}

int Main(int argc, char** argv) {
  cli::PrepareEnvironment();
  GpuSettings gpu;
  Settings settings = {.sizes = {8}};
  for (uint64_t size = 1024; size <= 256 * kMebibyte; size *= 4)
    settings.sizes.push_back(size);
  int calls_per_batch = 400;

  std::vector<cli::Flag> flags = SettingsFlags(settings);
  for (const cli::Flag& flag : GpuFlags(gpu)) flags.push_back(flag);
  flags.push_back({"--calls", "N", "The most calls in a graph [400]",
                   [&](std::string_view text) {
                     calls_per_batch = cli::ParseInteger(text, 2, 1000);
                   }});
  return cli::RunCommandLine(
      argc, argv,
      {.name = "versus_nccl",
       .description = "Compare the peer backend with NCCL, from 8 B to 256 MiB",
       .flags = flags,
       .run = [&] { return Run(gpu, settings, calls_per_batch); }});
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::Main(argc, argv); }
