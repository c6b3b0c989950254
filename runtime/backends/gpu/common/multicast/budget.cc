// Keeps the process's counts of multicast objects, for each GPU.
#include "runtime/backends/gpu/common/multicast/budget.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/base/per_process.h"

namespace coterie::gpu {
namespace {

// Counts objects against a limit for the machine.
template <int kMachineLimit>
class MulticastAccount {
 public:
  std::optional<Subscription> Charge(const cuda::Device& device, int num_gpus) {
    const int cost = kWholeObject / std::min(num_gpus, kGpusPerMachine);
    const std::scoped_lock lock(mutex_);
    int& used = used_by_ordinal_[device.properties().ordinal];
    if (used + cost > kMachineLimit * kWholeObject / kGpusPerMachine)
      return std::nullopt;
    used += cost;
    return Subscription([this, &used, cost] {
      const std::scoped_lock refund_lock(mutex_);
      used -= cost;
    });
  }

 private:
  static constexpr int kGpusPerMachine = 8;
  static constexpr int kWholeObject = 840;  // Divisible by each of 1 to 8.

  std::mutex mutex_;
  std::map<int, int> used_by_ordinal_;
};

}  // namespace

absl::StatusOr<Subscription> ChargeMulticastHandle(const cuda::Device& device,
                                                   int num_gpus) {
  if (auto charge = PerProcess<MulticastAccount<32>>().Charge(device, num_gpus))
    return *std::move(charge);
  return absl::ResourceExhaustedError(
      "the GPU has used up its budget of multicast objects, which leaves the "
      "rest to NCCL; register fewer and larger ranges");
}

absl::StatusOr<Subscription> ChargeMulticastObject(const cuda::Device& device,
                                                   int num_gpus) {
  if (auto charge = PerProcess<MulticastAccount<64>>().Charge(device, num_gpus))
    return *std::move(charge);
  return absl::ResourceExhaustedError(
      "too many multicast objects have outlived their handles, because graphs, "
      "kernel metadata, launches or other ranks still use them; keep each "
      "handle for as long as its memory is in use, or set multicast=false");
}

}  // namespace coterie::gpu
