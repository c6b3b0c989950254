// Makes the real NCCL's calls on threads that the caller can abandon.
#include "clients/nccl/real_comm.h"

#include <thread>
#include <utility>

#include "clients/common/cuda_driver.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/real_library.h"

namespace coterie::drop_in {

RealComm::~RealComm() {
  if (handle_ == nullptr) return;
  ReportErrors([&] {
    const GpuScope scope(gpu_);
    return aborts_ || is_abandoned_ ? COTERIE_REAL(ncclCommAbort)(handle_)
                                    : COTERIE_REAL(ncclCommDestroy)(handle_);
  });
}

std::shared_ptr<RealComm> RealComm::Create(const Gpu& gpu, RealComm* parent,
                                           const char* function, Call call,
                                           const Check& check) {
  auto comm = std::make_shared<RealComm>(gpu);
  if (parent != nullptr) {
    comm->handle_ =
        static_cast<ncclComm_t>(parent->Run(function, std::move(call), check));
    if (comm->handle_ == nullptr) return nullptr;
    call = [](ncclComm_t, void**) { return ncclInProgress; };
  }
  comm->RunOnThread(
      [self = comm.get(), function, call = std::move(call)] {
        self->Finish(call(nullptr, reinterpret_cast<void**>(&self->handle_)),
                     function);
      },
      check);
  return comm;
}

void RealComm::End(std::shared_ptr<RealComm> comm, bool aborts,
                   Milliseconds max_wait) {
  if (comm == nullptr) return;
  comm->aborts_ = aborts;
  IsReady(StartDetached([last_share = std::move(comm)] {}), max_wait);
}

void* RealComm::Run(const char* function, Call call, const Check& check) {
  RunOnThread(
      [this, function, call = std::move(call)] {
        output_ = nullptr;
        Finish(call(handle_, &output_), function);
      },
      check);
  return output_;
}

std::string RealComm::AllGather(const std::string& own, const Check& check) {
  const auto bytes = std::make_shared<std::string>(own);
  RunOnThread([this, bytes] { GatherOnThisThread(*bytes); }, check);
  return std::move(*bytes);
}

void RealComm::RunOnThread(std::function<void()> work, const Check& check) {
  if (is_abandoned_) {
    throw Error(ncclInvalidUsage,
                "an earlier call on this communicator has not ended");
  }
  const auto done =
      StartDetached([self = shared_from_this(), work = std::move(work)] {
        const GpuScope scope(self->gpu_);
        work();
      });
  try {
    Await(done, check);
  } catch (...) {
    if (!IsReady(done)) is_abandoned_ = true;
    throw;
  }
}

// Some of NCCL's functions return ncclSuccess while they are still in progress,
// so this always asks.
void RealComm::Finish(ncclResult_t result, const char* function) const {
  ThrowIfRealError(result, function);
  while (true) {
    ThrowIfRealError(COTERIE_REAL(ncclCommGetAsyncError)(handle_, &result),
                     function);
    if (result != ncclInProgress) return ThrowIfRealError(result, function);
    PauseUnlessAbandoned();
  }
}

void RealComm::PauseUnlessAbandoned() const {
  if (is_abandoned_) throw Error(ncclInternalError, "the call was abandoned");
  std::this_thread::sleep_for(std::chrono::microseconds(100));
}

// Replaces this rank's `bytes` with those of all ranks.
void RealComm::GatherOnThisThread(std::string& bytes) {
  int rank = 0;
  int num_ranks = 0;
  ThrowIfRealError(COTERIE_REAL(ncclCommUserRank)(handle_, &rank),
                   "ncclCommUserRank");
  ThrowIfRealError(COTERIE_REAL(ncclCommCount)(handle_, &num_ranks),
                   "ncclCommCount");
  if (buffer_ == nullptr) {
    device_ = client::MakeCudaDevice(gpu_.ordinal);
    buffer_ = device_->Allocate(num_ranks * kMaxGatherSize);
  }
  auto* const stream = static_cast<CUstream>(device_->launch().cuda_stream);
  const size_t size = bytes.size();
  std::byte* const own = buffer_.get() + (rank * size);
  device_->Upload(own, bytes.data(), size);
  Finish(COTERIE_REAL(ncclAllGather)(own, buffer_.get(), size, ncclUint8,
                                     handle_, stream),
         "ncclAllGather");
  const CudaEvent gathered = MakeEvent();
  COTERIE_CU(cuEventRecord, gathered.get(), stream);
  while (COTERIE_CU_FUNCTION(cuEventQuery)(gathered.get()) ==
         CUDA_ERROR_NOT_READY) {
    Finish(ncclSuccess, "ncclAllGather");
    PauseUnlessAbandoned();
  }
  bytes.resize(num_ranks * size);
  device_->Download(bytes.data(), buffer_.get(), bytes.size());
}

}  // namespace coterie::drop_in
