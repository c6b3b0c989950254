// The environment variables of each launcher, and how to read them.
#include "clients/cli/bench/launcher.h"

#include <sys/socket.h>

#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {
namespace {

// The names of a launcher's variables. Only `rank` and `size` must be set.
struct Launcher {
  std::string name;
  std::string rank;
  std::string size;
  std::string local_rank;
  std::string local_size;
  std::string machines;
  std::vector<std::string> job_id;
  // This variable holds a socket that is connected to the launcher's process.
  std::string connection;
  // Not a variable: the command that starts processes, up to their number.
  std::string command;
};

// Launchers nest, as torchrun does under srun, so the innermost comes first.
std::vector<Launcher> Launchers() {
  return {
      {.name = "coterie", .rank = kOwnRankVariable, .size = kOwnSizeVariable},
      {.name = "torchrun",
       .rank = "RANK",
       .size = "WORLD_SIZE",
       .local_rank = "LOCAL_RANK",
       .local_size = "LOCAL_WORLD_SIZE",
       .job_id = {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"},
       .command = "torchrun --no-python --nproc-per-node"},
      {.name = "Open MPI",
       .rank = "OMPI_COMM_WORLD_RANK",
       .size = "OMPI_COMM_WORLD_SIZE",
       .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
       .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
       .job_id = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
       .command = "mpirun -n"},
      {.name = "MPICH",
       .rank = "PMI_RANK",
       .size = "PMI_SIZE",
       .local_rank = "MPI_LOCALRANKID",
       .local_size = "MPI_LOCALNRANKS",
       .connection = "PMI_FD",
       .command = "mpiexec -n"},
      {.name = "srun",
       .rank = "SLURM_PROCID",
       .size = "SLURM_NTASKS",
       .local_rank = "SLURM_LOCALID",
       .machines = "SLURM_STEP_NUM_NODES",
       .job_id = {"SLURM_JOB_ID", "SLURM_STEP_ID"},
       .command = "srun -N 1 -n"},
  };
}

std::optional<int> ReadInteger(const std::string& variable, int min, int max) {
  const auto text = GetVariable(variable);
  if (!text) return std::nullopt;
  try {
    return ParseInteger(*text, min, max);
  } catch (const UsageError& error) {
    throw UsageError(variable + ": " + error.what());
  }
}

bool StartedBy(const Launcher& launcher) {
  if (!GetVariable(launcher.rank) || !GetVariable(launcher.size)) return false;
  // Slurm shows a batch script the size of its job, though it runs alone.
  if (launcher.name == "srun") {
    return GetVariable("ENVIRONMENT") != "BATCH" ||
           GetVariable("SLURM_STEP_ID").has_value();
  }
  // srun can speak MPICH's protocol, and then sets some of its variables.
  if (launcher.name == "MPICH") {
    return GetVariable(launcher.local_rank) || !GetVariable("SLURM_PROCID");
  }
  return true;
}

std::string JobId(const Launcher& launcher) {
  std::string id = launcher.name;
  for (const std::string& variable : launcher.job_id) {
    absl::StrAppend(&id, " ", GetVariable(variable).value_or(""));
  }
  // MPICH gives its jobs no id, so the launcher's process id serves as one. The
  // parent's id would not do, since a wrapper script may come between.
  if (const auto descriptor = ReadInteger(launcher.connection, 0,
                                          std::numeric_limits<int>::max())) {
    ucred peer = {};
    socklen_t size = sizeof peer;
    if (getsockopt(*descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
      absl::StrAppend(&id, " ", peer.pid);
    }
  }
  return id;
}

Job ReadJob(const Launcher& launcher) {
  const int size = ReadInteger(launcher.size, 1, kMaxRanks).value_or(1);
  const int rank = ReadInteger(launcher.rank, 0, size - 1).value_or(0);
  const int machines = ReadInteger(launcher.machines, 1, size).value_or(1);
  return {.launcher = launcher.name,
          .rank = rank,
          .num_ranks = size,
          .local_rank =
              ReadInteger(launcher.local_rank, 0, size - 1).value_or(rank),
          .num_local_ranks = ReadInteger(launcher.local_size, 1, size)
                                 .value_or((size + machines - 1) / machines),
          .id = JobId(launcher),
          .command = launcher.command.empty()
                         ? ""
                         : absl::StrCat(launcher.command, " ", size)};
}

}  // namespace

std::optional<Job> FindJob() {
  for (const Launcher& launcher : Launchers()) {
    if (StartedBy(launcher)) return ReadJob(launcher);
  }
  return std::nullopt;
}

}  // namespace coterie::cli
