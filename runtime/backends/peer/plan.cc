#include "runtime/backends/peer/plan.h"

#include <algorithm>
#include <bit>

namespace coterie::peer {
namespace {

constexpr uint64_t kKiB = 1024;
// Shares and pieces start on a cache line.
constexpr uint64_t kLine = 128;

struct Tuning {
  int most_lanes;
  // The most that a rank may read, over all ranks' inputs, with each algorithm.
  uint64_t packet_traffic;
  uint64_t one_shot_traffic;
};

// Measured on an H100.
constexpr Tuning kOneGpu = {128, 1024 * kKiB, 4096 * kKiB};
// From published results for eight GPUs on NVLink, where a few dozen blocks
// fill the links and one-shot loses by 256 KiB.
constexpr Tuning kSeparateGpus = {32, 256 * kKiB, 2048 * kKiB};

// An address is aligned alike in every process that maps it.
bool SuitsMultimem(const Collective& call, int num_ranks) {
  const Signature& signature = call.signature;
  if (signature.operation != Operation::kAllReduce ||
      signature.reduction != Reduction::kSum ||
      !HasMultimemKernel(signature.type)) {
    return false;
  }
  uintptr_t addresses = 0;
  for (int rank = 0; rank < num_ranks; ++rank) {
    addresses |= reinterpret_cast<uintptr_t>(call.SendOn(rank)) |
                 reinterpret_cast<uintptr_t>(call.RecvOn(rank));
  }
  return addresses % kVectorSize == 0;
}

bool MayUseSwitch(const Collective& call, const Preferences& preferences) {
  return !preferences.is_reproducible && call.send_window != nullptr &&
         call.send_window->multicast != nullptr &&
         call.recv_window->multicast != nullptr;
}

Algorithm ChooseAlgorithm(const Topology& topology, const Collective& call,
                          const Preferences& preferences) {
  const Tuning& tuning = topology.is_one_gpu ? kOneGpu : kSeparateGpus;
  const int num_ranks = topology.geometry.num_ranks;
  const uint64_t size = call.signature.bytes();
  const bool is_small = size <= tuning.packet_traffic / num_ranks;
  Algorithm algorithm = preferences.algorithm;

  const bool wants_direct =
      algorithm == Algorithm::kDirect || algorithm == Algorithm::kMultimem;
  if (wants_direct || algorithm == Algorithm::kAuto) {
    if (call.signature.is_symmetric() && (wants_direct || !is_small)) {
      const bool wants_multimem = wants_direct
                                      ? algorithm == Algorithm::kMultimem
                                      : MayUseSwitch(call, preferences);
      return wants_multimem && SuitsMultimem(call, num_ranks)
                 ? Algorithm::kMultimem
                 : Algorithm::kDirect;
    }
    algorithm = is_small ? Algorithm::kPackets
                : size <= tuning.one_shot_traffic / num_ranks
                    ? Algorithm::kOneShot
                    : Algorithm::kTwoShot;
  }
  const bool has_two_shot = call.signature.operation == Operation::kAllReduce;
  return algorithm == Algorithm::kTwoShot && !has_two_shot ? Algorithm::kOneShot
                                                           : algorithm;
}

}  // namespace

absl::StatusOr<Topology> PlanTopology(absl::Span<const GpuShare> gpus_by_rank) {
  const int num_ranks = static_cast<int>(gpus_by_rank.size());
  const bool is_one_gpu = gpus_by_rank[0].num_ranks == num_ranks;

  // A block spins until its peers run, so all ranks' blocks must fit at once.
  int num_lanes = (is_one_gpu ? kOneGpu : kSeparateGpus).most_lanes;
  uint64_t cache_per_rank = UINT64_MAX;
  for (const GpuShare& gpu : gpus_by_rank) {
    num_lanes =
        std::min(num_lanes, gpu.num_multiprocessors *
                                cuda::kBlocksPerMultiprocessor / gpu.num_ranks);
    cache_per_rank =
        std::min<uint64_t>(cache_per_rank, gpu.l2_cache_size / gpu.num_ranks);
  }
  if (num_lanes < 1) {
    return absl::FailedPreconditionError(
        "more ranks share a GPU than it can run blocks at once");
  }
  // Slots that stay in the cache cost no trip to memory.
  const uint64_t slot_size = std::clamp(
      std::bit_floor(cache_per_rank / (2 * num_lanes)), 16 * kKiB, 128 * kKiB);
  Geometry geometry = {num_ranks, num_lanes, static_cast<uint32_t>(slot_size)};
  geometry.packets_per_rank =
      geometry.inbox_size() / sizeof(Packet) / num_ranks;
  return Topology{geometry, is_one_gpu};
}

LaunchPlan PlanLaunch(const Topology& topology, const Collective& call,
                      const Preferences& preferences) {
  const Geometry& geometry = topology.geometry;
  const uint64_t num_ranks = geometry.num_ranks;
  const uint64_t size = call.signature.bytes();
  LaunchPlan plan = {.algorithm = ChooseAlgorithm(topology, call, preferences)};
  plan.uses_switch =
      plan.algorithm == Algorithm::kMultimem && MayUseSwitch(call, preferences);

  // Small messages are a matter of latency, so spread them thinly.
  const uint64_t least_share =
      plan.algorithm == Algorithm::kPackets ? 2 * kKiB : 8 * kKiB;
  plan.share = std::max(
      least_share, RoundUp(CeilDiv<uint64_t>(size, geometry.num_lanes), kLine));
  plan.num_blocks = std::max(1, static_cast<int>(CeilDiv(size, plan.share)));
  if (plan.algorithm == Algorithm::kTwoShot) {
    plan.piece = std::min(RoundUp(CeilDiv(plan.share, num_ranks), kLine),
                          RoundDown(geometry.slot_size / num_ranks, kLine));
  } else {
    // No slot limits these pieces, only their 32-bit offsets.
    const uint64_t num_sharers =
        Reduces(call.signature.operation) ? num_ranks : 1;
    plan.piece = std::min(RoundUp(CeilDiv(plan.share, num_sharers), kLine),
                          uint64_t{1} << 30);
  }
  return plan;
}

}  // namespace coterie::peer
