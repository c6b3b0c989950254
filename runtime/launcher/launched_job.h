// The job that mpirun or srun has started this process in.
#ifndef COTERIE_RUNTIME_LAUNCHER_LAUNCHED_JOB_H_
#define COTERIE_RUNTIME_LAUNCHER_LAUNCHED_JOB_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/bootstrap/store.h"
#include "runtime/launcher/pmix_client.h"
#include "runtime/options/options.h"

namespace coterie {

// Both functions wait until the timeout of `options`, or until `token` is
// cancelled. A process has one place and one store, which the first call
// determines. Thread-safe.

// A process that no launcher has started is a job of one rank.
absl::StatusOr<JobPlace> FindPlaceInJob(const Options& options,
                                        const CancellationToken& token);

// Collective over a job of several ranks, after FindPlaceInJob. Not every
// launcher's PMIx offers a store. So a job on one machine uses the launcher's
// folder for the job. In any other job rank 0 serves the store, and if it exits
// with success, it first waits for the other ranks to exit, up to the timeout.
absl::StatusOr<std::shared_ptr<Store>> OpenJobStore(
    const Options& options, const CancellationToken& token);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_LAUNCHED_JOB_H_
