#include "runtime/backends/nccl/comm.h"

#include "runtime/base/status_macros.h"
#include "runtime/cuda/teardown.h"

namespace coterie::nccl {

absl::Status Comm::Initialize(const ncclUniqueId& id, int rank, int num_ranks) {
  const std::scoped_lock lock(mutex_);
  COTERIE_RETURN_IF_ERROR(CheckWanted());
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclResult_t result = library_.ncclCommInitRankConfig(
      &initialized_, num_ranks, id, rank, &config);
  comm_ = initialized_;
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(result, "ncclCommInitRankConfig"));
  return AwaitProgress("ncclCommInitRankConfig");
}

absl::Status Comm::Group(const char* action, Calls calls) {
  const std::scoped_lock lock(mutex_);
  COTERIE_RETURN_IF_ERROR(CheckWanted());
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(library_.ncclGroupStart(), action));
  absl::Status status = library_.ToStatus(calls(library_, comm_), action);
  // Even after an error, since the open group belongs to the caller's thread.
  status.Update(library_.ToStatus(library_.ncclGroupEnd(), action));
  return status.ok() ? AwaitProgress(action) : status;
}

absl::Status Comm::AwaitProgress(const char* action) {
  const Deadline deadline(timeout_);
  for (const Backoff backoff;; backoff.Pause()) {
    ncclResult_t state = ncclSuccess;
    COTERIE_RETURN_IF_ERROR(library_.ToStatus(
        library_.ncclCommGetAsyncError(comm_, &state), action));
    if (state != ncclInProgress) return library_.ToStatus(state, action);
    COTERIE_RETURN_IF_ERROR(CheckWanted());
    if (deadline.HasPassed()) return absl::DeadlineExceededError(action);
  }
}

void Comm::IfAlive(Calls calls) {
  const cuda::DeviceScope scope(device_);
  const std::scoped_lock lock(mutex_);
  if (comm_ != nullptr && !token_->IsCancelled()) calls(library_, comm_);
}

absl::Status Comm::Fail(const absl::Status& cause,
                        std::shared_ptr<const void> in_use) {
  in_use_ = std::move(in_use);
  return token_->Cancel(cause);
}

absl::Status Comm::CheckWanted() const {
  COTERIE_RETURN_IF_ERROR(token_->status());
  return is_ending_.test()
             ? absl::AbortedError("the NCCL communicator was aborted")
             : absl::OkStatus();
}

absl::Status Comm::FindAsyncError() {
  // A thread that holds the lock is polling for errors itself.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || comm_ == nullptr) return absl::OkStatus();
  ncclResult_t state = ncclSuccess;
  const ncclResult_t result = library_.ncclCommGetAsyncError(comm_, &state);
  return library_.ToStatus(result == ncclSuccess ? state : result,
                           "the background");
}

void Comm::End(decltype(&ncclCommAbort) end) {
  if (is_ending_.test_and_set()) return;
  cuda::StartTeardown([self = shared_from_this(), end] {
    // A call in progress sees `is_ending_`, and soon lets go.
    std::unique_lock lock(self->mutex_);
    ncclComm_t comm = self->comm_.exchange(nullptr);
    lock.unlock();
    const cuda::DeviceScope scope(self->device_);
    if (comm != nullptr) end(comm);
  });
}

}  // namespace coterie::nccl
