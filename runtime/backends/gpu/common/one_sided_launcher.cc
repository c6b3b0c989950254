// Packs one-sided calls into as few launches as possible.
#include "runtime/backends/gpu/common/one_sided_launcher.h"

#include <algorithm>
#include <cstdint>

#include "runtime/backends/gpu/common/fatbin.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {
namespace {

// A longer put gets a launch of its own, with a block for each such share.
constexpr uint64_t kPutBytesPerBlock = 64 << 10;
constexpr uint32_t kDefaultPutBlocks = 64;

}  // namespace

absl::StatusOr<OneSidedLauncher::Kernel> OneSidedLauncher::LoadKernel(
    cuda::Device& device) {
  Kernel kernel;
  COTERIE_RETURN_IF_ERROR(
      kernel.Load(device, coterie_common_fatbin, "one_sided"));
  return kernel;
}

// Without `peer` there is no stop flag on the device. The status serves too,
// since the host sets `must_stop` before it lets failed work end.
OneSidedLauncher::OneSidedLauncher(Kernel kernel, const CliqueSetup& setup,
                                   const StreamHold& hold,
                                   Coterie_KernelStatus* status)
    : kernel_(kernel),
      max_blocks_(setup.options.max_blocks != 0 ? setup.options.max_blocks
                                                : kDefaultPutBlocks),
      params_{.stop_flag = hold.stop_flag() != nullptr ? hold.stop_flag().get()
                                                       : &status->must_stop,
              .status = status,
              .hold = hold.state(),
              .is_on_one_gpu = setup.topology->HasOneGpu()} {}

absl::Status OneSidedLauncher::Enqueue(absl::Span<const OneSided> calls,
                                       Duration timeout, CUstream stream) {
  params_.timeout_ns = static_cast<uint64_t>(timeout.count());
  params_.num_steps = 0;
  for (const OneSided& call : calls) {
    OneSidedStep step = {.from = call.from,
                         .to = call.to,
                         .size = call.size,
                         .own_counts = call.own_counts,
                         .peer_counts = call.peer_counts,
                         .num_awaited = call.num_awaited,
                         .peer = static_cast<uint16_t>(call.peer),
                         .signal = static_cast<uint16_t>(call.signal)};
    if (!call.is_wait() && call.size > kPutBytesPerBlock) {
      const uint64_t num_shares = (call.size - 1) / kPutBytesPerBlock + 1;
      COTERIE_RETURN_IF_ERROR(Flush(stream));
      COTERIE_RETURN_IF_ERROR(Add({call.from, call.to, call.size}, stream));
      COTERIE_RETURN_IF_ERROR(Flush(
          stream,
          static_cast<uint32_t>(std::min<uint64_t>(num_shares, max_blocks_))));
      if (call.signal == OneSided::kNoSignal) continue;
      step.size = 0;
    }
    COTERIE_RETURN_IF_ERROR(Add(step, stream));
  }
  return Flush(stream);
}

absl::Status OneSidedLauncher::Add(const OneSidedStep& step, CUstream stream) {
  if (params_.num_steps == OneSidedParams::kMaxSteps)
    COTERIE_RETURN_IF_ERROR(Flush(stream));
  params_.steps[params_.num_steps++] = step;
  return absl::OkStatus();
}

absl::Status OneSidedLauncher::Flush(CUstream stream, uint32_t num_blocks) {
  if (params_.num_steps == 0) return absl::OkStatus();
  params_.num_blocks = num_blocks;
  absl::Status status =
      kernel_.Launch(params_, static_cast<int>(num_blocks), stream);
  params_.num_steps = 0;
  return status;
}

}  // namespace coterie::gpu
