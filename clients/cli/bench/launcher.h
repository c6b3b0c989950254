// Learns this process's place in a job from the variables of whatever started
// it: mpirun, torchrun, srun, or `coterie bench --launch processes`.
#ifndef COTERIE_CLIENTS_CLI_BENCH_LAUNCHER_H_
#define COTERIE_CLIENTS_CLI_BENCH_LAUNCHER_H_

#include <optional>
#include <string>

namespace coterie::cli {

// The variables that the command sets in the processes that it starts.
inline constexpr const char* kOwnRankVariable = "COTERIE_PROCESS_RANK";
inline constexpr const char* kOwnSizeVariable = "COTERIE_PROCESS_COUNT";

struct Job {
  std::string launcher;
  int rank = 0;
  int num_ranks = 1;
  int local_rank = 0;
  int num_local_ranks = 1;
  // The same on all of the job's ranks on this machine. It differs between jobs
  // that run here, as far as the launcher's variables tell them apart.
  std::string id;
  // What starts as many processes on one machine, such as "mpirun -n 8". Empty
  // if the command has started the processes itself.
  std::string command;

  bool spans_machines() const { return num_local_ranks < num_ranks; }
};

// Returns nothing if no launcher started this process. Throws UsageError if the
// launcher's variables are invalid.
std::optional<Job> FindJob();

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_LAUNCHER_H_
