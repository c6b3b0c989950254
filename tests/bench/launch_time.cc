// The host's time for one eager all-reduce of 1 KiB: on `peer`, on `nccl`, and
// called directly in NCCL. The launch of an empty kernel is the floor. It
// prints a JSON line for each.
#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "clients/cli/support/json_line.h"
#include "clients/cli/support/median.h"
#include "clients/common/cuda_kernel.h"
#include "tests/bench/gpu_ranks.h"

namespace coterie::bench {
namespace {

constexpr int kBatches = 101;
// Too few to fill the stream's queue, so that no launch waits for the GPU.
constexpr int kCallsPerBatch = 32;
constexpr char kEmptyKernel[] = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry empty() { ret; }
)";

struct Side {
  const char* library;
  const char* detail;
  std::function<void()> launch;
  std::vector<double> times;
};

void RunRank(const GpuRank& rank, int num_ranks, const client::Clique& peer,
             const client::Clique& nccl) {
  const cli::Case spec = SumOf("f32", 1024, num_ranks);
  const cli::Buffers buffers(rank.device, spec.bytes());
  cli::Workload workload(spec, rank.rank, rank.device, buffers);
  workload.Load(0);
  const client::Communicator on_peer = client::GetCommunicator(peer, rank.rank);
  const client::Communicator on_nccl = client::GetCommunicator(nccl, rank.rank);
  const client::CudaKernel empty(rank.device, kEmptyKernel, "empty");

  std::vector<Side> sides = {
      {"coterie", "peer", [&] { workload.Enqueue(on_peer.get()); }},
      {"coterie", "nccl", [&] { workload.Enqueue(on_nccl.get()); }},
      {"nccl", "direct", [&] { rank.CallNccl(workload); }},
      {"cuda", "bare", [&] { empty.Launch(1, 1, {}); }}};
  for (int batch = 0; batch < kBatches; ++batch) {
    for (Side& side : sides) {
      rank.max_over_ranks(0);
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kCallsPerBatch; ++i) side.launch();
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      rank.device.Synchronize();
      side.times.push_back(rank.max_over_ranks(time.count()) / kCallsPerBatch);
    }
  }
  if (workload.CountWrong() != 0) throw std::runtime_error("a wrong result");
  rank.max_over_ranks(0);
  rank.nccl.Leave(rank.nccl_communicator);
  if (rank.rank != 0) return;
  for (const Side& side : sides) {
    cli::PrintJsonLine({{"op", "launch"},
                        {"dtype", "f32"},
                        {"ranks", num_ranks},
                        {"bytes", spec.bytes()},
                        {"buffers", "ordinary"},
                        {"library", side.library},
                        {"time_us", cli::Median(side.times)},
                        {"detail", side.detail}});
  }
}

int Run(const GpuSettings& settings) {
  const std::string blocks = std::to_string(settings.blocks);
  const client::Client for_peer = client::MakeClient(
      {{"backend", "peer"}, {"timeout", "20s"}, {"max_blocks", blocks}});
  const int num_devices =
      client::Client_GetInfo({.client = for_peer.get()}).num_devices;
  const DirectNccl direct(settings.nccl, settings.ranks, num_devices);
  const client::Client for_nccl =
      client::MakeClient({{"backend", "nccl"},
                          {"timeout", "20s"},
                          {"max_blocks", blocks},
                          {"nccl_library", settings.nccl}});
  const client::Clique peer = client::MakeClique(for_peer, settings.ranks);
  const client::Clique nccl = client::MakeClique(for_nccl, settings.ranks);
  RunGpuRanks(direct, settings.ranks, num_devices, [&](const GpuRank& rank) {
    RunRank(rank, settings.ranks, peer, nccl);
  });
  return cli::kExitSuccess;
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) {
  return coterie::bench::RunGpuBenchmark(
      argc, argv, "launch_time",
      "Compare the host's time for an eager launch with NCCL's",
      coterie::bench::Run);
}
