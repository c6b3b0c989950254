#include "runtime/backends/nccl/comm.h"

#include "runtime/base/exit_hook.h"
#include "runtime/base/status_macros.h"
#include "runtime/cuda/teardown.h"

namespace coterie::nccl {

namespace {

ncclConfig_t Config() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  config.splitShare = 0;
  return config;
}

// A communicator that has been split off, and is aborted unless it is adopted.
struct Offspring {
  ~Offspring() {
    if (comm == nullptr) return;
    cuda::StartTeardown([abort = abort, &device = device, comm = comm] {
      const cuda::DeviceScope scope(device);
      abort(comm);
    });
  }

  decltype(&ncclCommAbort) abort;
  const cuda::Device& device;
  ncclComm_t comm = nullptr;
};

}  // namespace

absl::Status Comm::Initialize(const ncclUniqueId& id, int rank, int num_ranks) {
  const std::scoped_lock lock(mutex_);
  COTERIE_RETURN_IF_ERROR(CheckWanted());
  ncclConfig_t config = Config();
  const ncclResult_t result = library_.ncclCommInitRankConfig(
      &initialized_, num_ranks, id, rank, &config);
  comm_ = initialized_;
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(result, "ncclCommInitRankConfig"));
  COTERIE_RETURN_IF_ERROR(AwaitProgress("ncclCommInitRankConfig"));
  // NCCL's exit handlers wait for the kernels that the hooks end.
  static std::once_flag once;
  std::call_once(once, PutExitHooksFirst);
  return absl::OkStatus();
}

absl::StatusOr<Inheritance> Comm::Split(int color, int order) {
  const auto child =
      std::make_shared<Offspring>(library_.ncclCommAbort, device_);
  ncclConfig_t config = Config();
  // The child is written, and ready, once the parent has left ncclInProgress.
  const absl::Status status = Group("ncclCommSplit", [&](const Library& library,
                                                         ncclComm_t comm) {
    return library.ncclCommSplit(comm, color < 0 ? NCCL_SPLIT_NOCOLOR : color,
                                 order, &child->comm, &config);
  });
  if (!status.ok()) return Fail(status, child);
  return color < 0 ? nullptr : child;
}

absl::Status Comm::Adopt(const Inheritance& inheritance) {
  const std::scoped_lock lock(mutex_);
  COTERIE_RETURN_IF_ERROR(CheckWanted());
  comm_ =
      std::exchange(static_cast<Offspring*>(inheritance.get())->comm, nullptr);
  return AwaitProgress("ncclCommSplit");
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
  return token_->Fail(cause);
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
