// Reads and writes the HoldState that the host shares with failed kernels.
#include "runtime/backends/gpu/common/stream_hold.h"

#include <algorithm>

#include "runtime/backends/gpu/common/fatbin.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {

absl::StatusOr<std::shared_ptr<StreamHold>> StreamHold::Create(
    cuda::Device& device) {
  std::shared_ptr<StreamHold> hold(new StreamHold);
  COTERIE_RETURN_IF_ERROR(
      hold->poison_.Load(device, coterie_common_fatbin, "poison_if_failed"));
  COTERIE_ASSIGN_OR_RETURN(hold->state_, cuda::MakePinned<HoldState>(device));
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

void StreamHold::Renew() {
  std::atomic_ref(state_->was_renewed) = 1;
  std::atomic_ref(state_->is_waiting) = 0;
  std::atomic_ref(state_->is_released) = 0;
}

absl::Status StreamHold::EnqueueRenewal(CUstream stream) {
  std::atomic_ref(state_->is_renewal_queued) = 1;
  for (const auto& [word, value] : {std::pair{&state_->was_renewed, 1},
                                    {&state_->is_waiting, 0},
                                    {&state_->is_released, 0},
                                    {&state_->is_renewal_queued, 0}}) {
    COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuStreamWriteValue32, stream,
                                         cuda::AddressOf(word), value,
                                         CU_STREAM_WRITE_VALUE_DEFAULT));
  }
  return absl::OkStatus();
}

absl::Status StreamHold::EnqueuePoisonIfFailed(
    absl::Span<const ByteSpan> outputs, CUstream stream) const {
  while (!outputs.empty()) {
    const PoisonParams params = {state(), FirstOutputs(outputs)};
    COTERIE_RETURN_IF_ERROR(poison_.Launch(params, 1, stream));
    outputs.remove_prefix(params.outputs.count);
  }
  return absl::OkStatus();
}

Outputs FirstOutputs(absl::Span<const ByteSpan> outputs) {
  Outputs first = {};
  for (const ByteSpan& output : outputs.subspan(0, Outputs::kCapacity))
    first.at[first.count++] = {output.data, output.size};
  return first;
}

}  // namespace coterie::gpu
