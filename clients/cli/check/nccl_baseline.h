// Calls NCCL directly, for the times that Coterie's are compared with.
#ifndef COTERIE_CLIENTS_CLI_CHECK_NCCL_BASELINE_H_
#define COTERIE_CLIENTS_CLI_CHECK_NCCL_BASELINE_H_

#include <vector>

#include "clients/cli/bench/workload.h"
#include "clients/cli/check/local_ranks.h"

namespace coterie::cli::check {

// Whether the operation is one of those that NCCL's own benchmarks time.
bool HasNcclBaseline(const Operation& operation);

// NCCL as its own users call it: a blocking communicator for each rank, with
// the default settings. It uses the library that the plugin has loaded, but
// none of the plugin's code, so only the supervisor ends a stall. Every method
// is collective, and throws on failure.
class NcclBaseline {
 public:
  // The clique of `ranks` must have NCCL, and must outlive the baseline.
  explicit NcclBaseline(LocalRanks& ranks);

  // Makes the workload's call, which must be of f32, on the rank's stream.
  // Call it on the rank's thread.
  void Enqueue(const Rank& rank, const Workload& workload) const;

  // Destroys the communicators, whose graphs must be gone. The destructor does
  // not, because after a failure that would wait for the other ranks.
  void Leave();

 private:
  // Calls the function `name`, whose parameters have the types of `arguments`.
  template <typename... Arguments>
  void Call(const char* name, Arguments... arguments) const;

  LocalRanks& ranks_;
  void* library_;  // Never closed, since the plugin keeps it loaded too.
  std::vector<void*> communicators_;  // The ncclComm_t of each local rank.
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_NCCL_BASELINE_H_
