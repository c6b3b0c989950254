// Runs ranks as threads that each have a GPU stream and NCCL's own
// communicator.

#ifndef COTERIE_TESTS_BENCH_GPU_RANKS_H_
#define COTERIE_TESTS_BENCH_GPU_RANKS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/support/command_line.h"
#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/bench/direct_nccl.h"

namespace coterie::bench {

struct GpuSettings {
  std::string nccl = "libnccl.so.2";
  int ranks = 2;
  int blocks = 0;  // The most that a rank may use, or 0 for a free choice.
};

// The flags that fill in `settings`, which must outlive them. `--blocks` also
// sets NCCL's variables. The caller passes it on to Coterie as `max_blocks`.
std::vector<cli::Flag> GpuFlags(GpuSettings& settings);

// The whole `main` of a benchmark whose only flags are those.
int RunGpuBenchmark(int argc, char** argv, const char* name,
                    const char* description, int (*run)(const GpuSettings&));

// An all-reduce that sums `size` bytes of `type`, such as "f32".
cli::Case SumOf(std::string_view type, uint64_t size, int num_ranks);

struct GpuRank {
  void CallNccl(const cli::Workload& workload) const {
    nccl.Enqueue(workload, nccl_communicator, device.launch().cuda_stream);
  }

  int rank;
  client::Device& device;
  const DirectNccl& nccl;
  ncclComm_t nccl_communicator;  // The body must Leave it.
  // As in Comparison.
  std::function<double(double)> max_over_ranks;
};

// Calls `body` on a thread for each rank. If one throws, or if a minute passes
// between two calls of `max_over_ranks`, the program ends: the other ranks may
// be inside NCCL, where nothing can reach them.
void RunGpuRanks(const DirectNccl& nccl, int num_ranks, int num_devices,
                 const std::function<void(const GpuRank&)>& body);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_GPU_RANKS_H_
