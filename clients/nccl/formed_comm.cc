// Gives a communicator a clique, or leaves it to the real NCCL on all ranks.
#include "clients/nccl/formed_comm.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <utility>

#include "clients/nccl/errors.h"
#include "clients/nccl/log.h"
#include "clients/nccl/plugin.h"
#include "clients/nccl/real_library.h"
#include "clients/nccl/scale_kernel.h"
#include "clients/nccl/variables.h"

namespace coterie::drop_in {
namespace {

// The plugin follows waits from clique to clique by global device id, which
// NCCL does not have. In decimal, this id is a number for the machine, seven
// digits of the process id, two that DistinctDeviceIds may change, and two for
// the GPU.
int64_t MakeDeviceId(const Gpu& gpu) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  const int64_t machine = std::hash<std::string>()(host.data()) % 1'000'000;
  return (((machine * 10'000'000) + getpid()) * 10'000) + gpu.ordinal;
}

// Threads that share a GPU have made the same id.
std::vector<int64_t> DistinctDeviceIds(const std::vector<RankInfo>& ranks) {
  std::set<int64_t> taken;
  std::vector<int64_t> ids;
  for (const RankInfo& rank : ranks) {
    int64_t& id = ids.emplace_back(rank.device_id);
    while (!taken.insert(id).second) id += 100;
  }
  return ids;
}

RankInfo DescribeRank(const JoinRequest& request, const Gpu& gpu,
                      const PluginStatus& plugin) {
  std::random_device random;
  RankInfo own = {
      .has_store_directory = !Variable("COTERIE_STORE_DIRECTORY").empty(),
      .forbids_fallback = plugin.has_bad_option || IsReproducible(),
      .slot = request.slot,
      .color = request.color,
      .key = request.key,
      .device_id = request.device_id.value_or(MakeDeviceId(gpu)),
      .nonce = uint64_t{random()} << 32U | random(),
      .gpu = gpu.uuid};
  own.problem.Set(plugin.problem);
  return own;
}

ServedComm::Setup PlanClique(const RendezvousResult& rendezvous,
                             const FormedComm& formed, const Gpu& gpu,
                             int max_blocks) {
  ServedComm::Setup setup = {
      .gpu = gpu,
      .rank = formed.rank,
      .device_ids = DistinctDeviceIds(rendezvous.ranks),
      .options = {{"job_id", formed.name}, {"nccl_library", RealPath()}},
      .timeout = formed.timeout};
  if (max_blocks != 0 && Variable("COTERIE_MAX_BLOCKS").empty())
    setup.options.emplace_back("max_blocks", std::to_string(max_blocks));
  if (std::ranges::all_of(rendezvous.ranks, &RankInfo::has_store_directory))
    return setup;
  if (rendezvous.is_one_machine) {
    setup.options.emplace_back("store_directory", LocalFolder());
  } else {
    setup.store_carrier = rendezvous.real.get();
  }
  return setup;
}

// Whether a rank has died, stalled or given up. The real NCCL would do no
// better.
bool IsLossOfRank(const client::Error& error) {
  return error.code() == COTERIE_CODE_DEADLINE_EXCEEDED ||
         error.code() == COTERIE_CODE_CANCELLED ||
         error.code() == COTERIE_CODE_ABORTED ||
         (error.code() == COTERIE_CODE_UNAVAILABLE &&
          !error.ranks_at_fault().empty());
}

// Returns why Coterie cannot serve the communicator, or else an empty string.
std::string TryToServe(const RendezvousResult& rendezvous,
                       const ServedComm::Setup& setup, const Check& check,
                       FormedComm& formed) {
  for (size_t rank = 0; rank < rendezvous.ranks.size(); ++rank) {
    const std::string problem = rendezvous.ranks[rank].problem.chars;
    if (!problem.empty())
      return "on rank " + std::to_string(rank) + ", " + problem;
  }
  try {
    formed.served = std::make_unique<ServedComm>(setup, check);
    return "";
  } catch (const client::Error& error) {
    if (IsLossOfRank(error) || rendezvous.real == nullptr) throw;
    // No rank goes on with the real NCCL unless all do.
    rendezvous.real->AllGather(
        "?", WithDeadline(check, setup.timeout,
                          std::string("the other ranks after this error: ") +
                              error.what()));
    return error.what();
  }
}

// If the kernel cannot be loaded, only a pre-multiplied sum need fail.
void PreloadScaleKernel(const Gpu& gpu) {
  try {
    ScaleKernel::On(gpu);
  } catch (const client::Error& error) {
    Log(COTERIE_LOG_DEBUG, error.what());
  }
}

}  // namespace

FormedComm Join(const JoinRequest& request, const Gpu& gpu, int max_blocks,
                const Check& check) {
  const PluginStatus plugin = ProbePlugin();
  if (plugin.problem.empty()) PreloadScaleKernel(gpu);
  const RendezvousResult rendezvous = Rendezvous(
      request.rendezvous, DescribeRank(request, gpu, plugin),
      WithDeadline(check, plugin.timeout, "the communicator's other ranks"));
  const std::vector<RankInfo>& ranks = rendezvous.ranks;
  if (request.color == NCCL_SPLIT_NOCOLOR) return {};
  const auto own = std::ranges::find(ranks, request.slot, &RankInfo::slot);
  if (own == ranks.end())
    throw Error(ncclInvalidUsage, "the ranks disagree about who is among them");

  FormedComm formed = {.name = "nccl-" + std::to_string(ranks[0].nonce),
                       .rank = static_cast<int>(own - ranks.begin()),
                       .num_ranks = static_cast<int>(ranks.size()),
                       .timeout = plugin.timeout,
                       .real = rendezvous.real};
  const ServedComm::Setup setup =
      PlanClique(rendezvous, formed, gpu, max_blocks);
  formed.device_id = setup.device_ids[formed.rank];
  const std::string problem = TryToServe(rendezvous, setup, check, formed);
  if (problem.empty()) return formed;

  if (formed.real == nullptr ||
      std::ranges::any_of(ranks, &RankInfo::forbids_fallback)) {
    throw Error(ncclInvalidUsage,
                "Coterie cannot serve the communicator (" + problem +
                    "), and " +
                    (formed.real == nullptr
                         ? "NCCL refuses ranks that share a GPU"
                         : "NCCL would not obey the COTERIE_* variables"));
  }
  if (formed.rank == 0) {
    WarnOnce("all ranks of a communicator use NCCL alone, because " + problem);
  }
  return formed;
}

}  // namespace coterie::drop_in
