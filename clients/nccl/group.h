// The calling thread's group, from ncclGroupStart to ncclGroupEnd.
#ifndef COTERIE_CLIENTS_NCCL_GROUP_H_
#define COTERIE_CLIENTS_NCCL_GROUP_H_

#include <nccl.h>

#include <memory>

#include "clients/nccl/call.h"
#include "clients/nccl/comm.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/jobs.h"

// NCCL's groups belong to a thread and may span communicators, while the
// plugin's belong to a communicator. So the drop-in keeps a group's calls until
// it ends, and then launches one group of the plugin on each communicator.
namespace coterie::drop_in::group {

void Start();
ncclResult_t End();
// Ends the group as ncclGroupSimulateEnd does. The estimate is the real NCCL's.
ncclResult_t Simulate(ncclSimInfo_t* info);

// Both run at once if no group is open. `comm` must be served by Coterie.
void AddCall(const std::shared_ptr<Comm>& comm, Call call);
ncclResult_t AddJob(Job job);

// Call this before forwarding anything that may be part of a group. If a group
// is open, it opens one in the real NCCL too.
void IncludeRealNccl();

// As in NCCL, an open group then drops its calls, and ends with this error.
ncclResult_t Fail(const Error& error);

// Like ReportErrors, for a function that may be part of a group.
template <typename Body>
ncclResult_t Run(const Body& body) {
  try {
    return body();
  } catch (...) {
    return Fail(CurrentError());
  }
}

}  // namespace coterie::drop_in::group

#endif  // COTERIE_CLIENTS_NCCL_GROUP_H_
