// Runs jobs in the foreground or the background, and records their failures.
#include "clients/nccl/jobs.h"

#include <algorithm>
#include <optional>

#include "clients/nccl/task_runner.h"

namespace coterie::drop_in {
namespace {

using JobList = std::vector<Job>;

void Begin(const Job& job) {
  if (job.is_teardown) return;
  job.comm->BeginJob();
  if (job.created != nullptr) job.created->BeginJob();
}

// The new communicator is ready before its parent, which the program polls.
void End(const Job& job, const std::optional<Error>& failure) {
  if (job.is_teardown) return;
  if (job.created != nullptr) job.created->EndJob(failure);
  // A blocking communicator's caller gets the failure, and may go on using it.
  job.comm->EndJob(job.comm->config()->is_blocking() ? std::nullopt : failure);
}

// Every job must have begun.
void RunInOrder(const JobList& jobs) {
  std::optional<Error> first_failure;
  for (const Job& job : jobs) {
    std::optional<Error> failure;
    try {
      job.work();
    } catch (...) {
      failure = CurrentError();
    }
    End(job, failure);
    if (!first_failure.has_value()) first_failure = failure;
  }
  if (first_failure.has_value()) throw Error(*first_failure);
}

// Returns false if the system has no thread for them.
bool StartInBackground(const JobList& jobs) {
  try {
    StartDetached([jobs] { RunInOrder(jobs); });
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace

ncclResult_t RunJobs(const std::vector<Job>& jobs) {
  std::vector<JobList> lists;
  for (const Job& job : jobs) {
    const auto list = std::ranges::find(
        lists, job.comm, [](const JobList& each) { return each[0].comm; });
    (list != lists.end() ? *list : lists.emplace_back()).push_back(job);
    Begin(job);
  }
  const size_t num_started = std::erase_if(lists, [](const JobList& list) {
    return !list[0].comm->config()->is_blocking() &&
           std::ranges::none_of(list, &Job::is_teardown) &&
           StartInBackground(list);
  });
  RunTasks(lists.size(), [&](size_t index) { RunInOrder(lists[index]); });
  return num_started != 0 ? ncclInProgress : ncclSuccess;
}

}  // namespace coterie::drop_in
