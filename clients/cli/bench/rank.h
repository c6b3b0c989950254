// One rank of `coterie bench`, which checks and times calls.
#ifndef COTERIE_CLIENTS_CLI_BENCH_RANK_H_
#define COTERIE_CLIENTS_CLI_BENCH_RANK_H_

#include <barrier>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "clients/cli/bench/case.h"
#include "clients/cli/bench/config.h"
#include "clients/cli/bench/report.h"
#include "clients/cli/bench/workload.h"
#include "clients/common/device.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

// A BenchRank owns device memory, so create and destroy it only while no rank
// of this process is running (see client::Device). To run, each rank needs its
// own thread. Every rank must call the methods marked as collective.
class BenchRank {
 public:
  // `local_ranks` is a barrier among this process's ranks. The barrier,
  // `config` and `clique` must outlive the rank.
  BenchRank(const BenchConfig& config, const client::Client& client,
            const client::Clique& clique, int rank, size_t buffer_bytes,
            std::barrier<>& local_ranks);

  int rank() const { return info_.rank; }

  // Collective. Makes the buffers symmetric memory, for `--symmetric`.
  void RegisterBuffers();

  // Collective. Every rank gets the result for the whole clique.
  Measurement Measure(const Case& spec);

  // Collective. Returns once all ranks, in any process, have called it.
  void Barrier() { Combine({}); }

 private:
  struct Sample {
    uint64_t nanoseconds = 0;
    uint64_t wrong = 0;
  };

  // Collective. Returns the longest time of any rank, and the sum of the ranks'
  // wrong elements.
  Sample Combine(const Sample& own);

  // Collective. Makes `calls` calls on fresh inputs, as one graph if `graph` is
  // set. Returns their total time, and the wrong elements of the final output.
  Sample RunBatch(Workload& workload, int calls, bool graph);

  // Waits for the stream, and throws if its work failed.
  void Finish();

  const BenchConfig& config_;
  const client::Clique& clique_;
  std::barrier<>& local_ranks_;
  client::Communicator communicator_;
  Coterie_Communicator_GetInfo_Args info_;
  std::unique_ptr<client::Device> device_;
  size_t buffer_bytes_;
  Buffers buffers_;
  std::vector<client::SymmetricMemory> registrations_;
  client::Signals signals_;
  Buffers samples_;
  client::Device::Memory spare_input_;  // Null unless inputs are rewritten.
  int round_ = 0;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_RANK_H_
