// Implements KernelWatch.
#include "runtime/backends/common/kernel_watch.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/cpu_quota.h"
#include "runtime/base/ranges.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

size_t BarrierStride(size_t num_ranks) {
  constexpr size_t kCacheLinePair = 128;
  return RoundUp(
      offsetof(Coterie_KernelBarrier, arrivals) + num_ranks * sizeof(uint64_t),
      kCacheLinePair);
}

}  // namespace

KernelWatch::KernelWatch(std::shared_ptr<Coterie_KernelStatus> status, int rank,
                         int num_ranks, SharedTimeout timeout,
                         std::shared_ptr<const CancellationToken> token)
    : status_(std::move(status)),
      rank_(rank),
      num_ranks_(num_ranks),
      timeout_(std::move(timeout)),
      token_(std::move(token)),
      stop_on_cancel_(token_->Subscribe([this](const absl::Status&) {
        std::atomic_ref(status_->must_stop).store(1);
      })) {}

size_t KernelWatch::BarrierBytes(const DeviceRequirements& requirements) const {
  return std::max(requirements.lsa_barrier_count, 1) *
         BarrierStride(num_ranks_);
}

DeviceCommunicator KernelWatch::Pack(const DeviceRequirements& requirements,
                                     SymmetricMemory barriers) const {
  const Duration timeout = timeout_.get();
  {
    const std::scoped_lock lock(mutex_);
    packed_timeouts_.insert(timeout);
  }
  if (!SpinPolicy::may_spin()) std::atomic_ref(status_->must_not_spin).store(1);
  Coterie_KernelCommunicator packed = {
      .version = COTERIE_KERNEL_ABI_VERSION,
      .rank = rank_,
      .num_ranks = static_cast<int>(barriers.peers.size()),
      .barrier_count = requirements.lsa_barrier_count,
      .barrier_stride = BarrierStride(barriers.peers.size()),
      .timeout_ns = static_cast<uint64_t>(timeout.count()),
      .status = status_.get()};
  std::ranges::copy(barriers.peers, packed.barriers);
  return {
      .rank = rank_,
      .requirements = requirements,
      .argument = {KernelAbi::kCoterie, packed.version, &packed, sizeof packed},
      .resources = std::move(barriers.resources)};
}

void KernelWatch::PackSignals(int count, SymmetricMemory& counts) const {
  if (!SpinPolicy::may_spin()) std::atomic_ref(status_->must_not_spin).store(1);
  Coterie_KernelSignals packed = {
      .version = COTERIE_KERNEL_ABI_VERSION,
      .rank = rank_,
      .num_ranks = num_ranks_,
      .num_signals = count,
      .timeout_ns = static_cast<uint64_t>(timeout_.get().count()),
      .status = status_.get()};
  for (int rank = 0; rank < num_ranks_; ++rank)
    packed.counts[rank] =
        reinterpret_cast<Coterie_KernelSignalCounts*>(counts.peers[rank]);
  counts.argument = {KernelAbi::kCoterie, packed.version, &packed,
                     sizeof packed};
}

absl::Status KernelWatch::FindFailure() const {
  if (has_bad_put_or_signal()) {
    return Blame(
        absl::InvalidArgumentError(absl::StrCat(
            "a kernel on rank ", rank_,
            " named a signal or a rank that does not exist, named a rank "
            "whose memory it cannot address, or gave a put a range that is "
            "misaligned or outside its window")),
        {rank_});
  }
  if (const uint64_t late = late_signal(); late != 0) {
    return LateSignalError(
        rank_, static_cast<int>(late & UINT32_MAX),
        static_cast<int>(late >> 32) - 1,
        Duration(std::atomic_ref(status_->signal_timeout_ns).load()));
  }
  if (has_bad_barrier_index()) {
    return Blame(
        absl::InvalidArgumentError(absl::StrCat(
            "a kernel on rank ", rank_,
            " used a barrier whose index is not below its lsa_barrier_count")),
        {rank_});
  }
  const uint64_t absent = absent_ranks();
  if (absent == 0) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  const char* activity =
      packed_timeouts_.size() == 1
          ? "a kernel's barrier"
          : "a kernel's barrier, or longer, since its device communicators "
            "have different timeouts";
  return AbsenceError(rank_, activity, *packed_timeouts_.begin(),
                      RanksInMask(absent & ~(uint64_t{1} << rank_)),
                      num_ranks_);
}

}  // namespace coterie
