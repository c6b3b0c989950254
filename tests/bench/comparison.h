// Times one collective in Coterie and in a rival library, treating both alike.
//
// Both work on the same buffers. Before every call a copy on the rank's own
// stream rewrites the input, as a framework's previous kernel would; otherwise
// peers would read it from their caches. That copy is INCLUDED in both sides'
// times, which pulls their ratio towards 1. It is also timed alone.
#ifndef COTERIE_TESTS_BENCH_COMPARISON_H_
#define COTERIE_TESTS_BENCH_COMPARISON_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "clients/cli/case.h"
#include "clients/cli/workload.h"
#include "clients/common/api.h"
#include "clients/common/device.h"

namespace coterie::bench {

// One rank's view of a comparison.
struct Contest {
  int rank = 0;
  client::Device& device;
  const client::Clique& clique;
  Coterie_Communicator* communicator = nullptr;
  // Makes the workload's call with the rival library, on the device's stream.
  std::function<void(const cli::Workload&)> rival;
  // Waits for all ranks, without using the device, and returns the largest of
  // their values.
  std::function<double(double)> max_over_ranks;
  int max_calls_per_batch = 0;
  uint64_t bytes_per_batch = 0;  // Shortens the batches of large calls.
  bool rewrite_inputs = true;
};

// Microseconds per call: the median over batches of the slowest rank's time.
struct Times {
  double coterie_us = 0;
  double rival_us = 0;
  double rewrite_us = 0;
};

// Collective. A batch is one graph replay on a GPU and a loop on a CPU, and the
// sides' batches take turns. Throws if either side gives a wrong result.
Times Compare(const Contest& contest, const cli::Case& spec);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_COMPARISON_H_
