// An NCCL communicator whose calls can be aborted.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_COMM_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_COMM_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backend/communicator.h"
#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/deadline.h"
#include "runtime/base/shared_timeout.h"
#include "runtime/cuda/cuda_event.h"
#include "runtime/cuda/device.h"

namespace coterie::nccl {

// Owns an ncclComm_t whose calls block, yet can be aborted. NCCL allows one
// call on a communicator at a time, and this class enforces that. Thread-safe.
//
// A non-blocking communicator starts a thread for every launch, which costs ten
// times as much as the launch. So the communicator that carries the calls, the
// *worker*, is blocking. A call that is stuck in it ends once NCCL's abort flag
// is set, but an abort also frees the communicator under that call.
//
// Where Library::defers_aborts holds, this class aborts within a group, and
// waits for the stuck call before it ends that group. That is the one exception
// to the rule above.
//
// Any other NCCL needs a second communicator, the *guard*, which is
// non-blocking and stays idle. The worker is split from it, and the two share
// their resources, including the flag. Aborting the guard therefore ends a call
// that is stuck in the worker.
class Comm : public std::enable_shared_from_this<Comm> {
 public:
  using Calls = absl::FunctionRef<ncclResult_t(const Library&, ncclComm_t)>;

  Comm(Library library, const cuda::Device& device, SharedTimeout timeout,
       int max_blocks, std::shared_ptr<const CancellationToken> token)
      : library_(std::move(library)),
        device_(device),
        timeout_(std::move(timeout)),
        max_blocks_(max_blocks),
        token_(std::move(token)) {}

  // Returns an error if one of NCCL's settings, in the environment or in a
  // file, would override whether a communicator blocks or shares its resources.
  // It also returns an error once the process's exit has made NCCL unsafe to
  // call.
  static absl::Status CheckSettings(const Library& library);

  // Makes an abort wait briefly for `launch_end` before NCCL frees anything.
  // Threads that share a GPU need that, because their kernels use each other's
  // buffers directly. NCCL frees each rank's buffers once that rank's own
  // kernels have ended, which would fault the kernels of the others. Across
  // machines, a put may be writing through NCCL's mapping of a peer. Call this
  // before the communicator is created.
  void DrainBeforeFreeing(std::shared_ptr<const cuda::CudaEvent> launch_end) {
    const std::scoped_lock lock(creation_mutex_);
    launch_end_ = std::move(launch_end);
  }

  // The next four methods need the device to be current. Once the clique has
  // failed, they return its error.

  // Every rank must call this. Another thread must watch FindOverdueCall, and
  // Abort if the other ranks do not come in time.
  absl::Status Initialize(const ncclUniqueId& id, int rank, int num_ranks);
  // Takes over the result of a parent's Split, instead of Initialize.
  absl::Status Adopt(const std::shared_ptr<SplitHandle>& split, int rank);

  // Every rank must call this. It returns a communicator for Adopt, or null if
  // `color` is negative. Parent and child share no resources, so that either
  // can be aborted alone.
  absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int color, int order);
  // Makes `calls` as one NCCL group. It has no deadline of its own: another
  // thread must watch FindOverdueCall.
  absl::Status Group(const char* action, Calls calls);

  // Makes calls that involve no other rank. It does nothing once the
  // communicator has ended, since ending frees all that the communicator had
  // created.
  void IfAlive(Calls calls);
  // Like IfAlive, for a call that frees an NCCL object. It does not wait for a
  // running Group, which may itself be waiting for another rank. In that case
  // it queues `release` to run later.
  using Release = std::function<ncclResult_t(const Library&, ncclComm_t)>;
  void DeferRelease(Release release);
  // Runs the releases that DeferRelease has queued.
  void RunDeferredReleases();
  // Like RunDeferredReleases, but does nothing if a call is running or the
  // clique has failed.
  void TryDeferredReleases();

  // The rest never wait.
  const Library& library() const { return library_; }
  // Returns an error once the clique has failed or the communicator is ending.
  absl::Status CheckUsable() const;
  absl::Status FindAsyncError();
  bool is_in_call() const { return num_call_edges_ % 2 == 1; }
  // Returns the timeout of the running Group, if all of it has passed since
  // this function first saw that Group.
  std::optional<Duration> FindOverdueCall();
  ncclComm_t handle() const { return worker_; }

  // The owner must call one of these two, which end the communicator on a
  // teardown thread. Abort also ends the kernels in flight. `has_kernel` says
  // that there is such a kernel, so the abort must run even late in the
  // process's exit.
  //
  // Destroy lets NCCL finish sending. In NCCL 2.32 it also waits until the
  // machine's other ranks do the same, which a rank that has aborted or ended
  // never will. So it turns into an abort once `has_lost_rank()` says that
  // there is such a rank, or when the timeout has passed.
  void Abort(bool has_kernel = false);
  void Destroy(std::function<bool()> has_lost_rank);

 private:
  absl::Status CreateWorker(const ncclUniqueId& id, int rank, int num_ranks);
  absl::Status CreateGuard(const ncclUniqueId& id, int rank, int num_ranks);
  absl::Status AwaitGuard(const char* action);
  absl::Status SplitOffWorker(int rank);
  absl::StatusOr<std::future<absl::Status>> StartOnThread(
      const char* name, std::function<absl::Status(Comm&)> body);
  // Runs `body` on a new thread, and returns its result. It stops waiting if
  // the communicator becomes unusable, since NCCL may be slow to notice an
  // abort.
  absl::Status RunOnThread(const char* name,
                           std::function<absl::Status(Comm&)> body);
  // Runs `end` on a teardown thread, unless the communicator is ending already.
  void End(std::function<void(Comm&)> end, bool has_kernel);
  // Returns whether NCCL has finalized the worker. If not, its call may still
  // be running, and only an abort ends it.
  bool Finalize(absl::FunctionRef<bool()> has_lost_rank);
  void AbortWorker();
  void Drain() const;  // See DrainBeforeFreeing.
  ncclComm_t TakeWorker();
  void RunReleases();  // With `worker_mutex_` held.

  const Library library_;
  const cuda::Device& device_;
  const SharedTimeout timeout_;
  const int max_blocks_;  // The option max_blocks, or 0 for NCCL's default.
  const std::shared_ptr<const CancellationToken> token_;
  std::atomic_flag is_ending_;

  // Keeps a teardown from missing a communicator that is about to be created.
  // It is locked before `worker_mutex_`.
  std::mutex creation_mutex_;
  std::shared_ptr<const cuda::CudaEvent> launch_end_;  // May be null.
  // NCCL may write to these two from its own thread, for as long as the guard's
  // state is ncclInProgress.
  ncclComm_t guard_ = nullptr;
  ncclComm_t new_worker_ = nullptr;

  std::mutex worker_mutex_;
  std::atomic<ncclComm_t> worker_ = nullptr;
  // Counts the starts and ends of groups, and so is odd during one.
  std::atomic<uint64_t> num_call_edges_ = 0;
  std::atomic<Duration> call_timeout_ = kForever;  // Of the latest group.

  std::mutex releases_mutex_;
  std::vector<Release> releases_;

  std::mutex watch_mutex_;
  uint64_t watched_call_ = 0;
  Deadline call_deadline_{kForever};
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_COMM_H_
