// Launches a batch on a CUDA stream, and polls for failures.
#include "runtime/backends/gpu/common/gpu_communicator.h"

#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/gpu_event.h"
#include "runtime/backends/gpu/common/gpu_queue.h"
#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/outputs.h"

namespace coterie::gpu {
namespace {

Work WorkOf(const Batch& batch, bool is_captured) {
  return {batch.collectives, &batch.lists, batch.transfers,
          batch.thunk.tag,   is_captured,  batch.timeout};
}

absl::Status CheckIsOn(const cuda::Device& device, CUstream stream) {
  CUdevice found = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuStreamGetDevice, stream, &found));
  if (found == device.properties().handle) return absl::OkStatus();
  return Refuse("launch.cuda_stream is not on this rank's device, GPU ",
                device.properties().ordinal);
}

// An abort must wait for a put before NCCL unmaps the put's target, and cannot
// wait for a replay that records no event.
absl::Status RefuseUnorderedPuts(const Batch& batch) {
  for (const OneSided& call : batch.one_sided) {
    const SymmetricMemory* target =
        call.window != nullptr ? call.window : call.signals;
    if (!call.is_wait() && !target->mapped_by_nccl.empty())
      return Refuse(
          "across machines, a graph needs the option graph_mixing to hold a "
          "put or a signal");
  }
  return absl::OkStatus();
}

// Returns an empty string if the clique has both `peer` and NCCL.
std::string WhyOneTransport(const CliqueSetup& setup) {
  if (setup.options.backend != BackendKind::kCuda)
    return absl::StrCat("the backend is ", NameOf(setup.options.backend));
  for (const Capability& path : setup.paths) {
    if (!path.is_available && (path.name == "peer" || path.name == "nccl")) {
      return absl::StrCat("the clique does without ", path.name, ": ",
                          path.detail);
    }
  }
  return "";
}

}  // namespace

GpuCommunicator::GpuCommunicator(const CliqueSetup& setup, int rank,
                                 Parts parts)
    : device_(*parts.device),
      rank_(rank),
      num_ranks_(setup.bootstrap.num_ranks()),
      why_one_transport_(WhyOneTransport(setup)),
      faults_(setup.faults),
      shared_gpu_(SharedGpu::ForRank(setup, rank)),
      teardown_barrier_(std::move(parts.teardown_barrier)),
      hold_(std::move(parts.hold)),
      transport_(std::move(parts.transport)),
      order_(std::move(parts.order)),
      reclaimer_(*order_, *transport_, faults_->token()),
      watch_(std::move(parts.kernel_status), rank, num_ranks_, setup.timeout(),
             faults_->token()),
      memory_(setup, device_, transport_->device_api(), watch_, reclaimer_),
      one_sided_(parts.one_sided_kernel, setup, *hold_, watch_.status()),
      gate_(device_, rank, shared_gpu_.get(), *faults_, *hold_, *order_) {}

absl::Status GpuCommunicator::CheckTarget(const LaunchTarget& target) const {
  COTERIE_RETURN_IF_ERROR(gpu::CheckTarget(device_, target));
  CUstream stream = StreamOf(target);
  if (stream == CU_STREAM_PER_THREAD &&
      transport_->platform_handle() != nullptr) {
    return absl::InvalidArgumentError(
        "launch.cuda_stream is the per-thread default stream, which NCCL would "
        "take for that of a thread of its own; use a stream that you created");
  }
  return shared_gpu_ != nullptr ? SharedGpu::CheckStream(stream)
                                : absl::OkStatus();
}

absl::Status GpuCommunicator::Launch(const Batch& batch,
                                     const LaunchTarget& target,
                                     std::shared_ptr<Event>* event,
                                     absl::FunctionRef<void()> on_accepted) {
  const cuda::DeviceScope scope(device_);
  COTERIE_ASSIGN_OR_RETURN(const StreamState state,
                           QueryStream(StreamOf(target)));
  // CUDA does not report a stream's device during a capture.
  if (!state.is_capturing() && order_->IsNew(state))
    COTERIE_RETURN_IF_ERROR(CheckIsOn(device_, state.stream));

  if (state.is_capturing() && !order_->orders_replays())
    COTERIE_RETURN_IF_ERROR(RefuseUnorderedPuts(batch));

  std::shared_ptr<GpuEvent> done;
  if (event != nullptr) {
    if (state.is_capturing()) return EventInCaptureError();
    COTERIE_ASSIGN_OR_RETURN(done, MakeEvent());
    *event = done;
  }

  if (shared_gpu_ != nullptr && !state.is_capturing())
    shared_gpu_->AwaitTeardownsBeforeLaunch();
  COTERIE_RETURN_IF_ERROR(order_->Begin(state));
  if (state.is_capturing()) {
    faults_->node_state().recorder(rank_).NoteGraph();
    KeepForGraph(batch);
  }
  on_accepted();
  const auto enqueue = [&] { return Enqueue(batch, state); };
  absl::Status status =
      shared_gpu_ != nullptr ? SharedGpu::Enqueue(state, enqueue) : enqueue();
  if (!status.ok()) PoisonOutputs(batch, state.stream);
  // Call End even after a failure, since part of the work may be on the stream.
  status.Update(order_->End(state));
  if (done != nullptr) {
    status.Update(done->cuda_event().Record(state.stream));
    const std::scoped_lock lock(events_mutex_);
    pending_events_.push_back(done);
  }
  return status.ok() ? status : FailLaunch(std::move(status));
}

// Fails the clique because a launch has failed on the host. On one machine, an
// error of the driver or of NCCL is this rank's fault. Across machines it may
// be only a symptom of another rank's failure, so the fault handler decides
// whom to blame.
absl::Status GpuCommunicator::FailLaunch(absl::Status failure) const {
  if (absl::IsInternal(failure)) {
    failure = Annotate(failure, FormatRanks({rank_}) + " could not launch");
    if (faults_->node_state().holds_whole_clique())
      failure = Blame(std::move(failure), {rank_});
  }
  return faults_->FailAndWait(failure);
}

absl::StatusOr<std::shared_ptr<SplitHandle>> GpuCommunicator::Split(int color,
                                                                    int order) {
  const cuda::DeviceScope scope(device_);
  auto handle = transport_->Split(color, order);
  if (!handle.ok()) return faults_->FailAndWait(handle.status());
  return handle;
}

absl::StatusOr<std::shared_ptr<GpuEvent>> GpuCommunicator::MakeEvent() {
  COTERIE_ASSIGN_OR_RETURN(cuda::CudaEvent cuda_event,
                           cuda::CudaEvent::Create(device_));
  const auto outcome = [self = weak_from_this(), token = faults_->token()] {
    // If the communicator is gone, the Monitor polled it just before its
    // destruction, so the token is up to date.
    if (const auto alive = self.lock()) alive->LookForFailure();
    return token->status();
  };
  return std::make_shared<GpuEvent>(std::move(cuda_event), outcome);
}

absl::Status GpuCommunicator::Enqueue(const Batch& batch,
                                      const StreamState& state) {
  CUstream stream = state.stream;
  if (!batch.collectives.empty() || !batch.transfers.empty()) {
    COTERIE_RETURN_IF_ERROR(
        transport_->Enqueue(WorkOf(batch, state.is_capturing()), stream));
  }
  for (const LocalCopy& copy : batch.copies)
    COTERIE_RETURN_IF_ERROR(EnqueueCopy(copy, stream));
  was_last_one_sided_.store(!batch.one_sided.empty(),
                            std::memory_order_relaxed);
  if (!batch.one_sided.empty())
    COTERIE_RETURN_IF_ERROR(
        one_sided_.Enqueue(batch.one_sided, batch.timeout, stream));
  return hold_->EnqueuePoisonIfFailed(batch.dependent_outputs, stream);
}

// Poisons the outputs of a launch that failed on the host, and so may have no
// kernel to poison them. Errors are ignored: if the device itself has failed,
// nothing can read the outputs.
void GpuCommunicator::PoisonOutputs(const Batch& batch, CUstream stream) const {
  ForEachOutput(batch, rank_, num_ranks_, [&](ByteSpan output) {
    if (output.size == 0) return;
    cuda::TheDriver().cuMemsetD8Async(cuda::AddressOf(output.data), kPoisonByte,
                                      output.size, stream);
  });
}

// Keeps the memory that a captured batch uses alive for as long as the graph.
void GpuCommunicator::KeepForGraph(const Batch& batch) {
  if (batch.resources != nullptr) order_->KeepForGraph(*batch.resources);
  // NCCL does not say which windows a call uses, so keep all of them.
  if (const DeviceApi* nccl = transport_->device_api())
    order_->KeepForGraph(nccl->LiveWindows());
  const auto keep = [&](const SymmetricMemory* first,
                        const SymmetricMemory* second) {
    for (const SymmetricMemory* memory : {first, second}) {
      if (memory != nullptr) order_->KeepForGraph(memory->resources);
    }
  };
  for (const Collective& call : batch.collectives)
    keep(call.send_window, call.recv_window);
  for (const OneSided& call : batch.one_sided) keep(call.window, call.signals);
}

// Looks for a failure, and then settles the status of each event that is ready.
// An event takes the clique's status at the moment when it is first found
// ready. If that were left until the client asks, an event whose work had
// succeeded could report a later failure.
void GpuCommunicator::Poll() {
  LookForFailure();
  const std::unique_lock lock(events_mutex_, std::try_to_lock);
  while (lock.owns_lock() && !pending_events_.empty()) {
    if (auto oldest = pending_events_.front().lock()) {
      const bool is_ready = oldest->Await(Duration::zero()).has_value();
      // If the client has just dropped the event, `oldest` is its last owner.
      // Destroying it can wait for the device, which the health thread must
      // never do, so that thread leaves it to the next sweep. Launches call
      // Poll too. They may wait but must not allocate, so they do not defer it.
      if (IsBackgroundThread()) reclaimer_.KeepUntilSweep(std::move(oldest));
      if (!is_ready) return;
    }
    pending_events_.pop_front();
  }
}

void GpuCommunicator::LookForFailure() {
  // Check for a published failure first, because what the transport has seen
  // may be only a symptom of it.
  if (!faults_->Check().ok()) return;
  ShowAwaitedSignals();
  absl::Status failure = transport_->FindFailure();
  failure.Update(watch_.FindFailure());
  if (!failure.ok()) return faults_->Fail(failure);
  if (IsBackgroundThread()) ForgetEndedWaits();
}

// Lets the search for the cause of a missed deadline follow a wait for a
// signal.
void GpuCommunicator::ShowAwaitedSignals() const {
  WaitState& waits = faults_->node_state().waits(rank_);
  const uint64_t ranks = std::atomic_ref(watch_.status()->awaited_ranks)
                             .load(std::memory_order_relaxed);
  if (ranks != waits.awaited_in_transfers())
    waits.set_awaited_in_transfers(ranks);
}

// Kernels do not say when a wait has ended, so WaitSampler shows it for up to a
// second more. A rank with a shorter timeout would take this rank for waiting
// and not for late, and would report a deadlock.
void GpuCommunicator::ForgetEndedWaits() const {
  WaitState& waits = faults_->node_state().waits(rank_);
  if (waits.awaited() != 0 && order_->IsNothingRunning()) waits.set_awaited(0);
}

}  // namespace coterie::gpu
