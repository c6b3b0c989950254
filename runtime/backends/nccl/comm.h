#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_COMM_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_COMM_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backends/nccl/library.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/deadline.h"
#include "runtime/core/communicator.h"
#include "runtime/cuda/device.h"

namespace coterie::nccl {

// Owns a non-blocking ncclComm_t. NCCL allows one call on it at a time, polls
// and aborts included, and this class sees to that. Thread-safe.
class Comm : public std::enable_shared_from_this<Comm> {
 public:
  using Calls = absl::FunctionRef<ncclResult_t(const Library&, ncclComm_t)>;

  Comm(Library library, const cuda::Device& device, Duration timeout,
       std::shared_ptr<CancellationToken> token)
      : library_(std::move(library)),
        device_(device),
        timeout_(timeout),
        token_(std::move(token)) {}

  // These return once NCCL has left ncclInProgress, or with a bare
  // DeadlineExceeded, or with the token's cause. They need the device current.
  absl::Status Initialize(const ncclUniqueId& id, int rank, int num_ranks);
  // Collective. Gives a communicator for Adopt, or null with no `color`. Parent
  // and child share no resources, so that either can be aborted alone.
  absl::StatusOr<Inheritance> Split(int color, int order);
  // In place of Initialize.
  absl::Status Adopt(const Inheritance& inheritance);

  // Makes `calls` as one NCCL group, and waits until its work is on the stream.
  absl::Status Group(const char* action, Calls calls);

  // Makes calls that involve no other rank, unless the communicator has ended,
  // which frees all that it had made.
  void IfAlive(Calls calls);

  // Poisons the clique, and keeps `in_use` until NCCL has let go of it.
  absl::Status Fail(const absl::Status& cause,
                    std::shared_ptr<const void> in_use);

  // The rest never wait.
  const Library& library() const { return library_; }
  // An error once the clique is poisoned, or the communicator is ending.
  absl::Status CheckWanted() const;
  absl::Status FindAsyncError();
  ncclComm_t handle() const { return comm_; }

  // One of these must be called. Abort also ends the kernels in flight.
  void Abort() { End(library_.ncclCommAbort); }
  void Destroy() { End(library_.ncclCommDestroy); }

 private:
  absl::Status AwaitProgress(const char* action);
  void End(decltype(&ncclCommAbort) end);

  const Library library_;
  const cuda::Device& device_;
  const Duration timeout_;
  const std::shared_ptr<CancellationToken> token_;
  std::mutex mutex_;
  // NCCL may write here until it has left ncclInProgress.
  ncclComm_t initialized_ = nullptr;
  std::atomic<ncclComm_t> comm_ = nullptr;
  std::atomic_flag is_ending_;
  std::shared_ptr<const void> in_use_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_COMM_H_
