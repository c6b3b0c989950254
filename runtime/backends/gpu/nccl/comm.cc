// Creates, calls and ends NCCL communicators within deadlines.
#include "runtime/backends/gpu/nccl/comm.h"

#include <chrono>
#include <future>
#include <thread>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/nccl_settings.h"
#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie::nccl {

namespace {

ncclConfig_t ConfigOf(bool is_guard, int max_blocks) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = is_guard ? 0 : 1;
  config.splitShare = is_guard ? 1 : 0;
  if (max_blocks != 0) config.maxCTAs = max_blocks;
  return config;
}

// Owns the communicator that ncclCommSplit has made for a child clique, and
// aborts it unless Comm::Adopt takes it over.
struct SplitChild final : SplitHandle {
  SplitChild(decltype(&ncclCommAbort) its_abort, const cuda::Device& its_device)
      : abort(its_abort), device(its_device) {}
  ~SplitChild() override {
    if (comm == nullptr) return;
    gpu::StartTeardown([abort = abort, &device = device, comm = comm] {
      const cuda::DeviceScope scope(device);
      abort(comm);
    });
  }

  decltype(&ncclCommAbort) abort;
  const cuda::Device& device;
  ncclComm_t comm = nullptr;
};

absl::Status ExitingError() {
  return absl::FailedPreconditionError(
      "NCCL was called too late in a process's exit");
}

}  // namespace

absl::Status Comm::CheckSettings(const Library& library) {
  if (gpu::IsNcclShuttingDown()) return ExitingError();
  const ncclConfig_t worker = ConfigOf(/*is_guard=*/false, /*max_blocks=*/0);
  for (const auto& [name, needed] :
       {std::pair{"NCCL_COMM_BLOCKING", worker.blocking},
        {"NCCL_COMM_SPLIT_SHARE_RESOURCES", worker.splitShare}}) {
    const std::optional<gpu::NcclSetting> setting = gpu::FindNcclSetting(name);
    const std::optional<int64_t> value =
        setting.has_value() ? setting->AsInteger() : std::nullopt;
    // A guard needs the opposite value, so no value suits both communicators.
    if (!value.has_value() || (*value == needed && library.defers_aborts))
      continue;
    return absl::FailedPreconditionError(absl::StrCat(
        name, "=", setting->value, " is set in ", setting->source,
        ". With that, Coterie could not give NCCL's calls a deadline, or abort "
        "one clique without the others. Remove it, or hide a file's value with "
        "an empty one in the environment"));
  }
  return absl::OkStatus();
}

absl::Status Comm::Initialize(const ncclUniqueId& id, int rank, int num_ranks) {
  COTERIE_RETURN_IF_ERROR(CheckUsable());
  // At exit, Coterie must abort its running kernels before NCCL's exit handlers
  // wait for them. Exit handlers run in reverse order of registration, and NCCL
  // registers its own during initialization. So Coterie registers its handlers
  // after that, and also before, in case initialization fails.
  static std::once_flag before;
  static std::once_flag after;
  std::call_once(before, gpu::PutTeardownsFirstAtExit);
  COTERIE_RETURN_IF_ERROR(RunOnThread("coterie-init", [=](Comm& self) {
    return self.library_.defers_aborts ? self.CreateWorker(id, rank, num_ranks)
                                       : self.CreateGuard(id, rank, num_ranks);
  }));
  std::call_once(after, gpu::PutTeardownsFirstAtExit);
  return absl::OkStatus();
}

// Within a group, NCCL returns the handle at once, and waits for the other
// ranks only when the group ends. So an abort has the handle that ends that
// wait.
absl::Status Comm::CreateWorker(const ncclUniqueId& id, int rank,
                                int num_ranks) {
  std::unique_lock lock(creation_mutex_);
  ncclConfig_t config = ConfigOf(/*is_guard=*/false, max_blocks_);
  ncclComm_t created = nullptr;
  return Group("ncclCommInitRankConfig",
               [&](const Library& library, ncclComm_t) {
                 const ncclResult_t result = library.ncclCommInitRankConfig(
                     &created, num_ranks, id, rank, &config);
                 worker_ = created;
                 lock.unlock();
                 return result;
               });
}

// Creates the guard, and then its worker.
absl::Status Comm::CreateGuard(const ncclUniqueId& id, int rank,
                               int num_ranks) {
  const std::scoped_lock lock(creation_mutex_);
  COTERIE_RETURN_IF_ERROR(CheckUsable());
  ncclConfig_t config = ConfigOf(/*is_guard=*/true, max_blocks_);
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(
      library_.ncclCommInitRankConfig(&guard_, num_ranks, id, rank, &config),
      "ncclCommInitRankConfig"));
  COTERIE_RETURN_IF_ERROR(AwaitGuard("ncclCommInitRankConfig"));
  return SplitOffWorker(rank);
}

absl::Status Comm::Adopt(const std::shared_ptr<SplitHandle>& split, int rank) {
  const std::scoped_lock lock(creation_mutex_);
  COTERIE_RETURN_IF_ERROR(CheckUsable());
  ncclComm_t child =
      std::exchange(static_cast<SplitChild*>(split.get())->comm, nullptr);
  if (library_.defers_aborts) {
    worker_ = child;
    return absl::OkStatus();
  }
  guard_ = child;
  COTERIE_RETURN_IF_ERROR(AwaitGuard("ncclCommSplit"));
  return SplitOffWorker(rank);
}

absl::Status Comm::SplitOffWorker(int rank) {
  ncclConfig_t config = ConfigOf(/*is_guard=*/false, max_blocks_);
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(
      library_.ncclCommSplit(guard_, 0, rank, &new_worker_, &config),
      "ncclCommSplit"));
  COTERIE_RETURN_IF_ERROR(AwaitGuard("ncclCommSplit"));
  worker_ = std::exchange(new_worker_, nullptr);
  return absl::OkStatus();
}

// Waits until the guard's non-blocking operation has ended.
absl::Status Comm::AwaitGuard(const char* action) {
  const Deadline deadline(timeout_.get());
  for (const Backoff backoff;; backoff.Pause()) {
    ncclResult_t state = ncclSuccess;
    COTERIE_RETURN_IF_ERROR(library_.ToStatus(
        library_.ncclCommGetAsyncError(guard_, &state), action));
    if (state != ncclInProgress) return library_.ToStatus(state, action);
    COTERIE_RETURN_IF_ERROR(CheckUsable());
    if (deadline.HasPassed()) return absl::DeadlineExceededError(action);
  }
}

absl::StatusOr<std::future<absl::Status>> Comm::StartOnThread(
    const char* name, std::function<absl::Status(Comm&)> body) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> result = promise->get_future();
  COTERIE_RETURN_IF_ERROR(StartThread(
      name, [promise, body = std::move(body), self = shared_from_this()] {
        const cuda::DeviceScope scope(self->device_);
        promise->set_value(body(*self));
      }));
  return result;
}

absl::Status Comm::RunOnThread(const char* name,
                               std::function<absl::Status(Comm&)> body) {
  COTERIE_ASSIGN_OR_RETURN(std::future<absl::Status> result,
                           StartOnThread(name, std::move(body)));
  while (result.wait_for(std::chrono::milliseconds(100)) !=
         std::future_status::ready) {
    COTERIE_RETURN_IF_ERROR(CheckUsable());
  }
  return result.get();
}

// The child communicator has its own abort flag in NCCL, so aborting this
// communicator may not end a split.
absl::StatusOr<std::shared_ptr<SplitHandle>> Comm::Split(int color, int order) {
  const auto child =
      std::make_shared<SplitChild>(library_.ncclCommAbort, device_);
  const int nccl_color = color < 0 ? NCCL_SPLIT_NOCOLOR : color;
  COTERIE_RETURN_IF_ERROR(RunOnThread("coterie-split", [=](Comm& self) {
    ncclConfig_t config =
        ConfigOf(/*is_guard=*/!self.library_.defers_aborts, self.max_blocks_);
    return self.Group("ncclCommSplit",
                      [&](const Library& library, ncclComm_t comm) {
                        return library.ncclCommSplit(comm, nccl_color, order,
                                                     &child->comm, &config);
                      });
  }));
  return color < 0 ? nullptr : child;
}

absl::Status Comm::Group(const char* action, Calls calls) {
  const std::scoped_lock lock(worker_mutex_);
  COTERIE_RETURN_IF_ERROR(CheckUsable());
  COTERIE_RETURN_IF_ERROR(library_.ToStatus(library_.ncclGroupStart(), action));
  const uint64_t edges = num_call_edges_.load(std::memory_order_relaxed);
  call_timeout_.store(timeout_.get(), std::memory_order_relaxed);
  // Pairs with the acquire load in FindOverdueCall.
  num_call_edges_.store(edges + 1, std::memory_order_release);
  absl::Status status = library_.ToStatus(calls(library_, worker_), action);
  // End the group even after an error. NCCL keeps an open group for each
  // thread, and the caller's later NCCL calls would join it.
  status.Update(library_.ToStatus(library_.ncclGroupEnd(), action));
  num_call_edges_.store(edges + 2, std::memory_order_relaxed);
  // If the call was aborted, NCCL's error is only a symptom.
  COTERIE_RETURN_IF_ERROR(CheckUsable());
  return status;
}

std::optional<Duration> Comm::FindOverdueCall() {
  const uint64_t call = num_call_edges_.load(std::memory_order_acquire);
  if (call % 2 == 0) return std::nullopt;
  const std::scoped_lock lock(watch_mutex_);
  if (std::exchange(watched_call_, call) != call)
    call_deadline_ = Deadline(call_timeout_.load(std::memory_order_relaxed));
  if (!call_deadline_.HasPassed()) return std::nullopt;
  return call_deadline_.timeout();
}

void Comm::IfAlive(Calls calls) {
  const cuda::DeviceScope scope(device_);
  const std::scoped_lock lock(worker_mutex_);
  if (worker_ != nullptr && CheckUsable().ok()) calls(library_, worker_);
}

void Comm::DeferRelease(Release release) {
  {
    const std::scoped_lock lock(releases_mutex_);
    releases_.push_back(std::move(release));
  }
  // Wait for the lock unless a Group or a teardown holds it. All other holders
  // are brief.
  std::unique_lock lock(worker_mutex_, std::defer_lock);
  while (!lock.try_lock()) {
    if (is_in_call() || is_ending_.test()) return;
    std::this_thread::yield();
  }
  RunReleases();
}

void Comm::RunDeferredReleases() {
  const std::scoped_lock lock(worker_mutex_);
  RunReleases();
}

void Comm::TryDeferredReleases() {
  const std::unique_lock lock(worker_mutex_, std::try_to_lock);
  if (lock.owns_lock() && CheckUsable().ok()) RunReleases();
}

void Comm::RunReleases() {
  std::unique_lock lock(releases_mutex_);
  const std::vector<Release> due = std::exchange(releases_, {});
  lock.unlock();
  if (due.empty() || worker_ == nullptr || !CheckUsable().ok()) return;
  const cuda::DeviceScope scope(device_);
  for (const Release& release : due) release(library_, worker_);
}

absl::Status Comm::CheckUsable() const {
  COTERIE_RETURN_IF_ERROR(token_->status());
  if (gpu::IsNcclShuttingDown()) return ExitingError();
  return is_ending_.test()
             ? absl::AbortedError("the NCCL communicator was aborted")
             : absl::OkStatus();
}

absl::Status Comm::FindAsyncError() {
  const std::unique_lock lock(worker_mutex_, std::try_to_lock);
  if (!lock.owns_lock() || worker_ == nullptr || !CheckUsable().ok())
    return absl::OkStatus();
  ncclResult_t state = ncclSuccess;
  const ncclResult_t result = library_.ncclCommGetAsyncError(worker_, &state);
  return library_.ToStatus(result == ncclSuccess ? state : result,
                           "the background");
}

void Comm::Abort(bool has_kernel) {
  const auto abort = [](Comm& self) {
    if (self.guard_ == nullptr) return self.AbortWorker();
    // This frees a call that is stuck in the worker and holds its lock.
    self.library_.ncclCommAbort(self.guard_);
    self.Drain();
    for (ncclComm_t comm : {self.TakeWorker(), self.new_worker_}) {
      if (comm != nullptr) self.library_.ncclCommAbort(comm);
    }
  };
  End(abort, has_kernel);
}

void Comm::Destroy(std::function<bool()> has_lost_rank) {
  auto destroy = [has_lost_rank = std::move(has_lost_rank)](Comm& self) {
    if (self.guard_ == nullptr && !self.Finalize(has_lost_rank))
      return self.AbortWorker();
    for (ncclComm_t comm : {self.TakeWorker(), self.guard_}) {
      if (comm != nullptr) self.library_.ncclCommDestroy(comm);
    }
  };
  End(std::move(destroy), /*has_kernel=*/false);
}

void Comm::End(std::function<void(Comm&)> end, bool has_kernel) {
  if (is_ending_.test_and_set()) return;
  auto teardown = [self = shared_from_this(), end = std::move(end)] {
    const cuda::DeviceScope scope(self->device_);
    // A thread that is creating the communicator sees `is_ending_`, and soon
    // releases the lock.
    const std::scoped_lock lock(self->creation_mutex_);
    end(*self);
    self->RunDeferredReleases();
  };
  gpu::StartTeardown(std::move(teardown), has_kernel);
}

bool Comm::Finalize(absl::FunctionRef<bool()> has_lost_rank) {
  auto result = StartOnThread("coterie-end", [](Comm& self) {
    const std::scoped_lock lock(self.worker_mutex_);
    if (self.worker_ == nullptr) return absl::OkStatus();
    return self.library_.ToStatus(self.library_.ncclCommFinalize(self.worker_),
                                  "ncclCommFinalize");
  });
  if (!result.ok()) return false;
  // A rank may end just after it has met this one. So the call gets some more
  // time after a loss has been seen.
  constexpr std::chrono::milliseconds kPeriod(200);
  const Deadline deadline(timeout_.get());
  for (bool is_hopeless = false;
       result->wait_for(kPeriod) != std::future_status::ready;
       is_hopeless = has_lost_rank() || deadline.HasPassed()) {
    if (is_hopeless) return false;
  }
  return result->get().ok();
}

void Comm::AbortWorker() {
  if (worker_ == nullptr) return;
  // Unless a call is running, no other call overlaps the abort.
  std::unique_lock lock(worker_mutex_, std::try_to_lock);
  library_.ncclGroupStart();
  library_.ncclCommAbort(worker_);
  if (!lock.owns_lock()) lock.lock();
  worker_ = nullptr;
  lock.unlock();
  // NCCL frees nothing until each rank of this process has ended such a group.
  Drain();
  library_.ncclGroupEnd();
}

void Comm::Drain() const {
  // The token's callbacks stop later kernels from using NCCL's memory.
  token_->AwaitCallbacks();
  if (launch_end_ != nullptr) launch_end_->Await(gpu::kTeardownTimeout);
}

ncclComm_t Comm::TakeWorker() {
  const std::scoped_lock lock(worker_mutex_);
  return worker_.exchange(nullptr);
}

}  // namespace coterie::nccl
