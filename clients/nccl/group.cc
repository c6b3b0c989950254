// Records a group's calls and jobs, and launches them when it ends.
#include "clients/nccl/group.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "clients/nccl/real_library.h"
#include "clients/nccl/task_runner.h"

namespace coterie::drop_in::group {
namespace {

// A group's calls on one communicator.
struct Batch {
  ServedComm& served() const { return *comm->formed().served; }
  bool SharesStreamWith(const Batch& other) const {
    return stream == other.stream &&
           comm->gpu().ordinal == other.comm->gpu().ordinal;
  }

  std::shared_ptr<Comm> comm;
  std::vector<Call> calls;
  CUstream stream = nullptr;  // Of the launch.
};

struct Group {
  int depth = 0;
  bool includes_real_nccl = false;
  std::optional<Error> error;
  std::vector<Batch> batches;
  std::vector<Job> jobs;
};

// A plain pointer, since programs also make groups in exit handlers, which run
// after the thread's objects have been destroyed.
thread_local Group* open_group = nullptr;

// Returns null if an outer group is still open.
std::unique_ptr<Group> Close() {
  if (open_group == nullptr)
    throw Error(ncclInvalidUsage, "the thread has no open group");
  if (--open_group->depth > 0) return nullptr;
  return std::unique_ptr<Group>(std::exchange(open_group, nullptr));
}

// Batches that share a stream are launched in order by one task, since all
// ranks must put them on it in the same order.
void Launch(std::vector<Batch>& batches) {
  for (Batch& batch : batches)
    batch.stream = batch.served().GatherStreams(batch.calls);
  const auto launch_stream = [&](size_t first) {
    const auto shares = [&](const Batch& batch) {
      return batch.SharesStreamWith(batches[first]);
    };
    if (std::any_of(batches.begin(), batches.begin() + first, shares)) return;
    for (Batch& batch : batches) {
      if (shares(batch)) batch.served().Launch(batch.calls, batch.stream);
    }
  };
  const auto scatter = [&] {
    for (const Batch& batch : batches)
      batch.served().ScatterStreams(batch.calls, batch.stream);
  };
  try {
    RunTasks(batches.size(), std::ref(launch_stream));
  } catch (...) {
    scatter();
    throw;
  }
  scatter();
}

// A job that is dropped leaves its new communicator failed.
void DropAllButTeardowns(Group& group) {
  group.batches.clear();
  for (Job& job : group.jobs) {
    if (!job.is_teardown)
      job.work = [error = *group.error] { throw Error(error); };
  }
}

}  // namespace

void Start() {
  if (open_group == nullptr) open_group = new Group;
  ++open_group->depth;
}

ncclResult_t End() {
  const std::unique_ptr<Group> group = Close();
  if (group == nullptr) return ncclSuccess;
  // The plugin calls the real NCCL too, so that one's group must end first.
  const ncclResult_t real_result =
      group->includes_real_nccl ? COTERIE_REAL(ncclGroupEnd)() : ncclSuccess;
  const bool has_real_error =
      real_result != ncclSuccess && real_result != ncclInProgress;
  if (has_real_error) ForgetLastError();
  if (!group->error.has_value() && !has_real_error) {
    try {
      Launch(group->batches);
    } catch (...) {
      group->error = CurrentError();
    }
  }
  if (group->error.has_value()) DropAllButTeardowns(*group);
  const ncclResult_t result = RunJobs(group->jobs);
  if (group->error.has_value()) throw Error(*group->error);
  return real_result != ncclSuccess ? real_result : result;
}

ncclResult_t Simulate(ncclSimInfo_t* info) {
  // If the real NCCL cannot simulate, the group must end all the same. Left
  // open, it would take the thread's later calls and never launch them.
  decltype(&ncclGroupSimulateEnd) simulate = nullptr;
  try {
    simulate = COTERIE_REAL(ncclGroupSimulateEnd);
  } catch (const Error& error) {
    Fail(error);
    End();
    throw;
  }
  IncludeRealNccl();
  if (open_group != nullptr && open_group->depth == 1) {
    Run([] {
      for (const Batch& batch : open_group->batches) {
        ncclComm_t comm = batch.comm->RealHandle("ncclGroupSimulateEnd");
        for (const Call& call : batch.calls) CallReal(call, comm);
      }
      return ncclSuccess;
    });
  }
  const std::unique_ptr<Group> group = Close();
  if (group == nullptr) return ncclSuccess;
  const ncclResult_t result = simulate(info);
  RunJobs(group->jobs);
  if (group->error.has_value()) throw Error(*group->error);
  return result;
}

void AddCall(const std::shared_ptr<Comm>& comm, Call call) {
  if (open_group == nullptr) {
    // Another thread may abort the communicator, and so delete its handle.
    const std::shared_ptr<Comm> share = comm;  // NOLINT(performance-*)
    ServedComm& served = *share->formed().served;
    CUstream stream = served.GatherStreams({&call, 1});
    served.Launch({&call, 1}, stream);
    return served.ScatterStreams({&call, 1}, stream);
  }
  std::vector<Batch>& batches = open_group->batches;
  const auto batch = std::ranges::find(batches, comm, &Batch::comm);
  if (batch != batches.end()) return batch->calls.push_back(call);
  batches.push_back({comm, {call}});
}

ncclResult_t AddJob(Job job) {
  if (open_group == nullptr) return RunJobs({std::move(job)});
  open_group->jobs.push_back(std::move(job));
  return ncclSuccess;
}

void IncludeRealNccl() {
  if (open_group == nullptr || open_group->includes_real_nccl) return;
  ThrowIfRealError(COTERIE_REAL(ncclGroupStart)(), "ncclGroupStart");
  open_group->includes_real_nccl = true;
}

ncclResult_t Fail(const Error& error) {
  if (open_group != nullptr && !open_group->error.has_value())
    open_group->error = error;
  return Report(error);
}

}  // namespace coterie::drop_in::group
