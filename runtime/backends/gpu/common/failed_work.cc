// Spreads a failure to the other cliques of a device, and releases held
// streams.
#include "runtime/backends/gpu/common/failed_work.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/per_process.h"

namespace coterie::gpu {
namespace {

// The gates of all clients in the process, because a framework may create a
// client for each of its process groups.
struct AllGates {
  std::mutex mutex;
  std::set<FailedWorkGate*> gates;
};

}  // namespace

FailedWorkGate::FailedWorkGate(const cuda::Device& device, int rank,
                               const SharedGpu* shared_gpu,
                               FaultHandler& faults, StreamHold& hold,
                               const StreamOrder& order)
    : device_(device),
      rank_(rank),
      shared_gpu_(shared_gpu),
      faults_(faults),
      hold_(hold),
      order_(order),
      note_time_on_cancel_(faults.token()->Subscribe(
          [this](const absl::Status&) { failed_at_ = Clock::now(); })) {
  hold_.Start();
  auto& all = PerProcess<AllGates>();
  const std::scoped_lock lock(all.mutex);
  all.gates.insert(this);
}

FailedWorkGate::~FailedWorkGate() {
  auto& all = PerProcess<AllGates>();
  const std::scoped_lock lock(all.mutex);
  all.gates.erase(this);
}

void FailedWorkGate::Release(const std::string& clique_id,
                             Communicator::Notifier notify) {
  if (!hold_.is_holding()) return;
  // The token's callbacks stop the clique's work and write the flight records,
  // and a program's relay fails its other cliques. They must finish before a
  // stream goes on.
  faults_.FinishFailing();
  std::unique_lock lock(PerProcess<AllGates>().mutex);
  const bool is_first = origin_id_.empty();
  if (is_first) origin_id_ = clique_id;
  const bool is_repeat = hold_.was_renewed();
  const std::string origin_id = is_repeat ? clique_id : origin_id_;
  lock.unlock();
  notify(is_repeat, origin_id);
  // Do this after `notify`, because the client may launch more work until it
  // has been told.
  if (is_first) FailLaterWork(clique_id);
  hold_.Release();
}

bool FailedWorkGate::IsOnSameDevice(const FailedWorkGate& other) const {
  return &other.device_ == &device_ &&
         !SharedGpu::ActAsSeparateDevices(
             {shared_gpu_, global_device()},
             {other.shared_gpu_, other.global_device()});
}

// Fails the device's other busy cliques. It spares a clique that was created
// after the failure, because that is how the client recovers. Only `peer`
// kernels need a stop flag: failing a clique sets NCCL's abort flag.
void FailedWorkGate::FailLaterWork(const std::string& clique_id) {
  const absl::Status cause = faults_.token()->status();
  const std::string message = absl::StrCat(
      "work of device ", global_device(),
      " came after a call that failed in another clique: ", cause.message());
  auto& all = PerProcess<AllGates>();
  const std::scoped_lock lock(all.mutex);
  for (FailedWorkGate* other : all.gates) {
    if (&other->faults_ == &faults_ || !IsOnSameDevice(*other) ||
        other->created_at_ > failed_at_.load() ||
        other->order_.HaveAllEnded()) {
      continue;
    }
    if (other->origin_id_.empty()) other->origin_id_ = clique_id;
    other->faults_.Fail(PassOnBlame(cause, message, other->faults_.devices()),
                        Attribution::kFinal);
    hold_.StopOnRelease(other->hold_);
  }
}

void FailedWorkGate::HoldLaterFailures() {
  if (!order_.HasGraphs()) return;
  const std::scoped_lock lock(renewal_mutex_);
  if (order_.HaveAllEnded()) return hold_.Renew();
  if (hold_.is_renewal_queued()) return;
  // Work is still running, so renew the hold in stream order, behind that work.
  // If the driver refuses, later replays do not hold their stream, but they
  // still poison their outputs.
  if (renewal_stream_ == nullptr) {
    auto borrowed = BorrowStream(device_);
    if (!borrowed.ok()) return;
    renewal_stream_ = *std::move(borrowed);
  }
  const cuda::DeviceScope scope(device_);
  CUstream stream = renewal_stream_->get();
  order_.Insert(stream, [&] { return hold_.EnqueueRenewal(stream); })
      .IgnoreError();
}

}  // namespace coterie::gpu
