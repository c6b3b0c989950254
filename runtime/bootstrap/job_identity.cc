// Derives the job id from the variables of torchrun, MPI launchers and Slurm.
#include "runtime/bootstrap/job_identity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/process_status.h"

namespace coterie {
namespace {

// Returns "" if the variable is not set.
std::string LauncherVariable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(absl::StripAsciiWhitespace(value != nullptr ? value : ""));
}

// Returns 0 if the variable is not a number.
int LauncherCount(const char* name) {
  int count = 0;
  return absl::SimpleAtoi(LauncherVariable(name), &count) ? count : 0;
}

// The id is made of NAME=VALUE words, so that users can compare it with the
// environments of their ranks.
void AppendVariable(std::string& id, const char* name) {
  const std::string value = LauncherVariable(name);
  if (!value.empty())
    absl::StrAppend(&id, id.empty() ? "" : " ", name, "=", value);
}

std::string SlurmJob() {
  std::string id;
  AppendVariable(id, "SLURM_JOB_ID");
  // Slurm sets the count only once it has requeued the job.
  if (!id.empty() && LauncherCount("SLURM_RESTART_COUNT") > 0)
    AppendVariable(id, "SLURM_RESTART_COUNT");
  return id;
}

std::optional<JobId> TorchrunJob() {
  std::string id;
  AppendVariable(id, "TORCHELASTIC_RUN_ID");
  const int num_workers = LauncherCount("WORLD_SIZE");
  if (id.empty() || num_workers == 1) return std::nullopt;
  // The run id is "none" by default, and is often copied from job to job. But
  // only one job at a time can listen at the master's address.
  AppendVariable(id, "MASTER_ADDR");
  AppendVariable(id, "MASTER_PORT");
  const int num_local_workers = LauncherCount("LOCAL_WORLD_SIZE");
  const bool has_several_agents =
      LauncherCount("GROUP_WORLD_SIZE") > 1 ||
      (num_local_workers > 0 && num_local_workers < num_workers);
  // Each agent counts only the restarts that its own workers caused, and the
  // agents may be in different Slurm jobs.
  if (has_several_agents) return JobId{id, "torchrun"};
  AppendVariable(id, "TORCHELASTIC_RESTART_COUNT");
  // The address of a lone agent may be 127.0.0.1, which every machine has.
  if (const std::string slurm = SlurmJob(); !slurm.empty())
    absl::StrAppend(&id, " ", slurm);
  return JobId{absl::StrCat(id, " boot_id=", BootId()), "torchrun"};
}

// Slurm's variables are left out, since ranks that mpirun starts through ssh
// lack them.
std::optional<JobId> OpenMpiJob() {
  if (LauncherCount("OMPI_COMM_WORLD_SIZE") < 2) return std::nullopt;
  std::string id;
  AppendVariable(id, "PMIX_NAMESPACE");
  AppendVariable(id, "OMPI_MCA_ess_base_jobid");
  // In Open MPI 4 the two variables above hold only a 16-bit hash of mpirun's
  // host and process id. The next variable is random for each job.
  AppendVariable(id, "OMPI_MCA_orte_precondition_transports");
  if (id.empty()) return std::nullopt;
  return JobId{id, "Open MPI"};
}

std::vector<std::string> CommandLineOf(pid_t process) {
  std::ifstream file(absl::StrCat("/proc/", process, "/cmdline"));
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

// Hydra puts no name of the job in the environment. But the proxy that starts
// the ranks of each machine has mpiexec's address on its command line. A
// wrapper script may come between the proxy and this process.
std::optional<JobId> HydraJob() {
  // srun sets PMI_SIZE too, but not MPI_LOCALNRANKS.
  if (LauncherCount("PMI_SIZE") < 2 || LauncherCount("MPI_LOCALNRANKS") < 1)
    return std::nullopt;
  for (pid_t process = getppid(); process > 0; process = ParentOf(process)) {
    const std::vector<std::string> words = CommandLineOf(process);
    const auto flag = std::ranges::find(words, "--control-port");
    if (words.end() - flag >= 2 && words[0].ends_with("hydra_pmi_proxy"))
      return JobId{"mpiexec=" + flag[1], "MPICH"};
  }
  // The Slurm step is left out. It belongs to the proxies, and may differ
  // between machines.
  return JobId{SlurmJob(), "Slurm"};
}

}  // namespace

// Launchers nest, as torchrun does under srun, so the innermost is asked first.
// A launcher that started only one process is skipped, since that process
// shares its job with processes that were started in some other way.
JobIdentity JobIdentity::Detect(const std::string& job_id) {
  JobIdentity identity;
  if (!job_id.empty()) {
    identity.job_ = {job_id, "the option job_id"};
    return identity;
  }
  for (const auto find_job : {TorchrunJob, OpenMpiJob, HydraJob}) {
    if (std::optional<JobId> job = find_job()) {
      identity.job_ = *std::move(job);
      return identity;
    }
  }
  identity.job_ = {SlurmJob(), "Slurm"};
  if (identity.job_.value.empty()) return identity;
  AppendVariable(identity.slurm_step_, "SLURM_STEP_ID");
  // With srun --preserve-env, SLURM_NTASKS is the size of the allocation.
  identity.num_step_tasks_ = LauncherCount("SLURM_STEP_NUM_TASKS");
  if (identity.num_step_tasks_ == 0)
    identity.num_step_tasks_ = LauncherCount("SLURM_NTASKS");
  return identity;
}

// A clique with more ranks than the step has tasks may span steps. So may a
// clique with incarnations, since a rank that is restarted gets a new step.
JobId JobIdentity::ForClique(int num_ranks, bool has_incarnations) const {
  const bool may_span_steps =
      has_incarnations || (num_step_tasks_ > 0 && num_ranks > num_step_tasks_);
  if (slurm_step_.empty() || may_span_steps) return job_;
  return {absl::StrCat(job_.value, " ", slurm_step_), job_.source};
}

}  // namespace coterie
