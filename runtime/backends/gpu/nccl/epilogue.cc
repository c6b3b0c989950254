// Enqueues the epilogue kernel and the commit.
#include "runtime/backends/gpu/nccl/epilogue.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/nccl/fatbin.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::nccl {

absl::StatusOr<std::unique_ptr<LaunchEpilogue>> LaunchEpilogue::Create(
    const gpu::TransportSetup& setup, size_t local_index,
    const MachineState& machine, uint32_t* watchdog_word) {
  const BootstrapGroup& bootstrap = setup.clique.bootstrap;
  cuda::Device& device = *setup.devices[local_index];
  std::unique_ptr<LaunchEpilogue> self(new LaunchEpilogue);
  COTERIE_RETURN_IF_ERROR(
      self->vote_.Load(device, coterie_nccl_fatbin, "vote_to_commit"));
  COTERIE_RETURN_IF_ERROR(
      self->epilogue_.Load(device, coterie_nccl_fatbin, "epilogue"));
  COTERIE_ASSIGN_OR_RETURN(self->was_cut_short_,
                           cuda::MakePinned<uint32_t>(device));
  COTERIE_ASSIGN_OR_RETURN(const auto view, machine.On(device));
  self->rank_ = bootstrap.local_ranks()[local_index];
  self->spans_machines_ = !bootstrap.IsOnOneMachine();
  COTERIE_ASSIGN_OR_RETURN(self->scratch_, TakeDeviceWords(device));
  self->hold_ = setup.holds[local_index];
  self->outputs_.reserve(gpu::Outputs::kCapacity);
  self->params_ = {.abort_flag = view.abort_flag,
                   .watchdog_word = watchdog_word,
                   .counters = &self->scratch()->counters,
                   .num_ranks = bootstrap.num_ranks(),
                   .was_cut_short = self->was_cut_short_.get(),
                   .stop_flag = self->hold_->stop_flag().get(),
                   .hold = self->hold_->state()};
  return self;
}

absl::Status LaunchEpilogue::ClearCounters(CUstream stream) const {
  return COTERIE_CUDA(cuMemsetD8Async, cuda::AddressOf(scratch()), 0,
                      sizeof(Scratch), stream);
}

absl::Status LaunchEpilogue::Enqueue(Comm& comm, const gpu::Work& work,
                                     const Checks& checks, CUstream stream) {
  EpilogueParams params = params_;
  if (spans_machines_ && !work.collectives.empty()) {
    COTERIE_RETURN_IF_ERROR(EnqueueCommit(comm, checks.digest, stream));
    params.commit = &scratch()->commit;
  }
  work.ListOutputs(rank_, params.num_ranks, outputs_);
  params.num_collectives = static_cast<uint32_t>(work.collectives.size());
  params.checks = checks;
  params.timeout_ns = static_cast<uint64_t>(work.timeout.count());
  params.outputs = gpu::FirstOutputs(outputs_);
  COTERIE_RETURN_IF_ERROR(epilogue_.Launch(params, 1, stream));
  return hold_->EnqueuePoisonIfFailed(
      absl::MakeConstSpan(outputs_).subspan(params.outputs.count), stream);
}

absl::Status LaunchEpilogue::EnqueueCommit(Comm& comm, uint64_t digest,
                                           CUstream stream) const {
  uint64_t* commit = &scratch()->commit;
  COTERIE_RETURN_IF_ERROR(vote_.Launch(
      {params_.abort_flag, params_.counters, digest, commit}, 1, stream));
  return comm.Group("a commit", [&](const Library& library, ncclComm_t handle) {
    return library.ncclAllReduce(commit, commit, 1, ncclUint64, ncclSum, handle,
                                 stream);
  });
}

// The error blames no rank, so the members look for the cause through the
// store.
absl::Status LaunchEpilogue::FindFailure() const {
  if (std::atomic_ref(*was_cut_short_).load(std::memory_order_relaxed) == 0)
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "a call of rank ", rank_, " was not finished by all the other ranks"));
}

}  // namespace coterie::nccl
