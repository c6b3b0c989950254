// Implements a communicator's handle, its states and its end.
#include "clients/nccl/comm.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "clients/nccl/real_library.h"

namespace coterie::drop_in {
namespace {

// The real NCCL's communicators begin with a pointer, or with another number.
constexpr uint64_t kHandleMagic = 0xc07e'21e0'd209'1200;

struct Handle {
  uint64_t magic;
  std::shared_ptr<Comm> comm;
};

// NCCL's abort waits for the whole device, where another communicator may be
// stuck until the program aborts it next.
constexpr std::chrono::seconds kLongestAbortWait(5);

// From NCCL 2.32 on, destroying waits for the machine's other ranks. Where
// Coterie serves, a correct program may not bring them: its ncclCommFinalize
// has not gone to the real NCCL, and a rank that has seen the clique fail
// aborts instead. After this time the real NCCL goes on in the background.
constexpr std::chrono::seconds kLongestDestroyWait(10);

}  // namespace

ncclComm_t Comm::MakeHandle(std::shared_ptr<Comm> comm) {
  return reinterpret_cast<ncclComm_t>(
      new Handle{kHandleMagic, std::move(comm)});
}

void Comm::DeleteHandle(ncclComm_t handle) {
  delete reinterpret_cast<Handle*>(handle);
}

const std::shared_ptr<Comm>& Comm::Find(ncclComm_t handle) {
  static const auto& none = *new std::shared_ptr<Comm>;
  RequireNotNull(handle, "comm");
  uint64_t magic = 0;
  std::memcpy(&magic, static_cast<const void*>(handle), sizeof magic);
  return magic == kHandleMagic ? reinterpret_cast<Handle*>(handle)->comm : none;
}

void Comm::Form(const JoinRequest& request, const Check& check) {
  formed_ = Join(request, gpu_, config_->max_blocks(), [&] {
    CheckNotAborted();
    if (check) check();
  });
  is_formed_ = true;
}

const FormedComm& Comm::CheckReady() const {
  ThrowIfJobHasFailed();
  if (!is_formed_ || (num_jobs_ != 0 && !config_->is_blocking())) {
    Refuse(
        "the communicator is not ready; end the group, or wait until "
        "ncclCommGetAsyncError gives ncclSuccess");
  }
  return formed_;
}

ncclComm_t Comm::RealHandle(const char* function) const {
  if (const auto& real = CheckReady().real) return real->handle();
  throw Error(ncclInvalidUsage,
              std::string(function) +
                  " needs the real NCCL, which has refused this communicator "
                  "because its ranks share a GPU");
}

ServedComm* Comm::FindServer() const {
  ServedComm* const served = CheckReady().served.get();
  if (is_revoked_) throw Error(ncclInvalidUsage, "the communicator is revoked");
  return served;
}

std::string Comm::NameChild(const std::string& kind) {
  const std::scoped_lock lock(mutex_);
  return formed_.name + "/" + kind + "/" +
         std::to_string(++num_children_[kind]);
}

void Comm::BeginJob() {
  const std::scoped_lock lock(mutex_);
  ++num_jobs_;
}

void Comm::EndJob(const std::optional<Error>& failure) {
  const std::scoped_lock lock(mutex_);
  if (failure.has_value() && !has_failure_) {
    failure_ = failure;
    has_failure_ = true;
  }
  --num_jobs_;
  job_ended_.notify_all();
}

void Comm::CheckNotAborted() const {
  if (is_aborted_) throw Error(ncclSystemError, "the communicator was aborted");
}

ncclResult_t Comm::GetState() const {
  // The job may be using the real NCCL's communicator.
  if (num_jobs_ != 0 && !config_->is_blocking()) return ncclInProgress;
  ThrowIfJobHasFailed();
  if (!is_formed_) return ncclInProgress;
  if (formed_.served != nullptr && !is_revoked_) formed_.served->CheckHealth();
  ncclResult_t state = ncclSuccess;
  if (formed_.real == nullptr || num_jobs_ != 0) return state;
  ThrowIfRealError(
      COTERIE_REAL(ncclCommGetAsyncError)(formed_.real->handle(), &state),
      "ncclCommGetAsyncError");
  if (state != ncclSuccess && state != ncclInProgress) ForgetLastError();
  return state;
}

void Comm::Revoke() {
  is_revoked_ = true;
  formed_.served->Stop();
}

void Comm::Destroy() {
  AwaitJobs();
  try {
    if (formed_.served != nullptr && !is_revoked_) formed_.served->Flush();
  } catch (...) {
    Free(/*aborts=*/true);
    throw;
  }
  // The real NCCL may wait for the other ranks when it destroys.
  Free(has_failure_ ||
       (formed_.served != nullptr && formed_.served->has_failed()));
}

void Comm::Abort() {
  is_aborted_ = true;
  std::shared_future<void> work_ended;
  if (is_formed_ && formed_.served != nullptr)
    work_ended = formed_.served->StopUnlessIdle();
  AwaitJobs();
  // The steps after this one may wait for the whole device, so first end any
  // kernel of the real NCCL that is stuck there.
  RealComm::End(std::move(formed_.real), /*aborts=*/true, kLongestAbortWait);
  if (work_ended.valid()) work_ended.wait();
  Free(/*aborts=*/true);
}

void Comm::AwaitJobs() {
  std::unique_lock lock(mutex_);
  job_ended_.wait(lock, [&] { return num_jobs_ == 0; });
}

void Comm::Free(bool aborts) {
  windows_.Clear();
  Milliseconds max_wait = formed_.timeout;
  if (formed_.served != nullptr) {
    formed_.served->Close();
    max_wait = std::min<Milliseconds>(max_wait, kLongestDestroyWait);
  }
  RealComm::End(std::move(formed_.real), aborts,
                aborts ? kLongestAbortWait : max_wait);
}

void Comm::ThrowIfJobHasFailed() const {
  if (has_failure_) throw Error(*failure_);
}

}  // namespace coterie::drop_in
