// Tells which job this process belongs to, so that jobs which share a store
// never meet each other's ranks. docs/machines.md gives the rules to users.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_JOB_IDENTITY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_JOB_IDENTITY_H_

#include <string>

namespace coterie {

struct JobId {
  // Equal on all ranks of one job. Empty if nothing names the job.
  std::string value;
  // Where the value came from, for errors, such as "Slurm".
  std::string source;
};

// Immutable, and so thread-safe.
class JobIdentity {
 public:
  // Takes `job_id`, which is the option of that name. If it is empty, reads the
  // variables of the launcher that started this process.
  static JobIdentity Detect(const std::string& job_id);

  // The job that a clique belongs to. The answer depends on the clique because
  // one job may consist of several Slurm steps.
  JobId ForClique(int num_ranks, bool has_incarnations) const;

 private:
  JobId job_;
  std::string slurm_step_;
  int num_step_tasks_ = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_JOB_IDENTITY_H_
