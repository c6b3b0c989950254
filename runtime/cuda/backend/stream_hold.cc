#include "runtime/cuda/backend/stream_hold.h"

#include <algorithm>

#include "runtime/base/status_macros.h"

// The build makes this from runtime/cuda/kernels/kernels.cu.
extern "C" const unsigned char coterie_common_fatbin[];

namespace coterie::cuda {

absl::StatusOr<std::shared_ptr<StreamHold>> StreamHold::Create(Device& device) {
  std::shared_ptr<StreamHold> hold(new StreamHold);
  COTERIE_RETURN_IF_ERROR(
      hold->poison_.Load(device, coterie_common_fatbin, "poison_if_failed"));
  COTERIE_ASSIGN_OR_RETURN(hold->state_, MakePinned<HoldState>(device));
  hold->state_->is_released = 1;
  return hold;
}

void StreamHold::Start() { *state_ = {}; }

bool StreamHold::is_holding() const {
  return std::atomic_ref(state_->is_released) == 0 &&
         std::atomic_ref(state_->is_waiting) != 0;
}

void StreamHold::StopOnRelease(const StreamHold& other) {
  const size_t count = other_stop_flags_.size();
  if (other.stop_flag_ == nullptr || count == HoldState::kMostStopFlags ||
      std::ranges::count(other_stop_flags_, other.stop_flag_) != 0) {
    return;
  }
  state_->stop_flags[count] =
      other_stop_flags_.emplace_back(other.stop_flag_).get();
  // This store and the one in Release pair with the loads in HoldStream.
  std::atomic_ref(state_->num_stop_flags) = static_cast<uint32_t>(count + 1);
}

void StreamHold::Release(absl::FunctionRef<void(bool)> tell_client) {
  if (!is_holding()) return;
  tell_client(was_renewed_);
  std::atomic_ref(state_->is_released) = 1;
}

void StreamHold::RenewIfAsked(absl::FunctionRef<bool()> has_work_ended) {
  if (!is_renewal_wanted_.load(std::memory_order_relaxed) ||
      !has_work_ended() || !is_renewal_wanted_.exchange(false)) {
    return;
  }
  was_renewed_ = true;
  std::atomic_ref(state_->is_waiting) = 0;
  std::atomic_ref(state_->is_released) = 0;
}

absl::Status StreamHold::EnqueuePoisonIfFailed(absl::Span<const Block> outputs,
                                               CUstream stream) const {
  while (!outputs.empty()) {
    const PoisonParams params = {state(), FirstOutputs(outputs)};
    COTERIE_RETURN_IF_ERROR(poison_.Launch(params, 1, stream));
    outputs.remove_prefix(params.outputs.count);
  }
  return absl::OkStatus();
}

Outputs FirstOutputs(absl::Span<const Block> outputs) {
  Outputs first = {};
  for (const Block& output : outputs.subspan(0, Outputs::kCapacity))
    first.at[first.count++] = {output.data, output.size};
  return first;
}

}  // namespace coterie::cuda
