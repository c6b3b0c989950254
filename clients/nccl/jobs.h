// Runs the calls that wait for other ranks on the host.
#ifndef COTERIE_CLIENTS_NCCL_JOBS_H_
#define COTERIE_CLIENTS_NCCL_JOBS_H_

#include <nccl.h>

#include <functional>
#include <memory>
#include <vector>

#include "clients/nccl/comm.h"

namespace coterie::drop_in {

struct Job {
  std::shared_ptr<Comm> comm;
  std::function<void()> work;
  // Optional: the communicator that the job forms, which may be `comm` itself.
  std::shared_ptr<Comm> created;
  // Whether it destroys or aborts `comm`. Such a job never runs in the
  // background, and runs even if its group has failed.
  bool is_teardown = false;
};

// Runs each communicator's jobs in order, and different communicators' jobs
// side by side. Returns ncclInProgress if some go on in the background. Throws
// the first error of the others.
ncclResult_t RunJobs(const std::vector<Job>& jobs);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_JOBS_H_
