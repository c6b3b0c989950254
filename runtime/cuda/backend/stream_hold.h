#ifndef COTERIE_RUNTIME_CUDA_BACKEND_STREAM_HOLD_H_
#define COTERIE_RUNTIME_CUDA_BACKEND_STREAM_HOLD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/core/batch.h"
#include "runtime/cuda/kernels/failure.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/pinned.h"

namespace coterie::cuda {

// The host's side of kernels/failure.h, for one rank. A kernel that has failed
// keeps its stream from going on until the host releases it. Thread-safe.
class StreamHold {
 public:
  // The hold is off until Start, since nobody would release a trial transfer.
  static absl::StatusOr<std::shared_ptr<StreamHold>> Create(Device& device);
  void Start();

  HoldState* state() const { return state_.get(); }

  // The word on the device that makes this rank's later `peer` kernels fail.
  // It is null without `peer`, and is set before Start.
  const std::shared_ptr<uint32_t>& stop_flag() const { return stop_flag_; }
  void set_stop_flag(std::shared_ptr<uint32_t> flag) {
    stop_flag_ = std::move(flag);
  }

  bool is_holding() const;

  // Makes the kernel that is released next set the stop flag of `other`, which
  // is on the same device. Only the thread that calls Release calls this.
  void StopOnRelease(const StreamHold& other);

  // If a kernel is waiting, calls `tell_client` and then lets that kernel go,
  // and all later ones too. The argument says whether the hold was renewed.
  void Release(absl::FunctionRef<void(bool is_repeat)> tell_client);

  // Makes the next failed kernel wait again. That takes effect at the first
  // RenewIfAsked that finds the work so far to have ended.
  void AskForRenewal() { is_renewal_wanted_ = true; }
  void RenewIfAsked(absl::FunctionRef<bool()> has_work_ended);

  // Poisons `outputs` in the stream's order, if a kernel has failed by then.
  // Needs the device to be current.
  absl::Status EnqueuePoisonIfFailed(absl::Span<const Block> outputs,
                                     CUstream stream) const;

 private:
  StreamHold() = default;

  Pinned<HoldState> state_;
  Kernel<PoisonParams> poison_;
  std::shared_ptr<uint32_t> stop_flag_;
  std::vector<std::shared_ptr<uint32_t>> other_stop_flags_;
  std::atomic<bool> is_renewal_wanted_ = false;
  std::atomic<bool> was_renewed_ = false;
};

// As many of the first of `outputs` as a kernel's argument holds.
Outputs FirstOutputs(absl::Span<const Block> outputs);

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_BACKEND_STREAM_HOLD_H_
