// Runs small all-gathers on a new connection, and explains why they failed.
#include "runtime/backends/gpu/peer/probe.h"

#include <algorithm>
#include <chrono>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/trial_result.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"

namespace coterie::peer {
namespace {

// `packets` writes to a peer's memory and `one_shot` reads from it, so together
// they test both directions.
constexpr const char* kProbed[] = {"packets", "one_shot"};

// The time limit of the trial transfer. Time spent waiting for slow ranks does
// not count: the limit starts once all ranks have launched, when only the
// hardware is left to wait for. It is long because missing it is an error.
constexpr Duration kLongestTransfer = std::chrono::seconds(30);

uint8_t PatternOf(int rank) { return 0xa0 + rank; }

absl::Status Launch(const ProbedRank& probed, int num_ranks) {
  const cuda::DeviceScope scope(*probed.device);
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(
      cuMemsetD8Async, cuda::AddressOf(probed.memory), PatternOf(probed.rank),
      kProbeBlockSize, probed.stream->get()));
  Collective gather = {
      {kProbeBlockSize, Operation::kAllGather, ElementType::kU8},
      probed.memory,
      probed.memory + kProbeBlockSize};
  Launcher& launcher = probed.transport->launcher();
  launcher.Begin(probed.stream->get());
  for (const char* algorithm : kProbed) {
    COTERIE_RETURN_IF_ERROR(PeerAlgorithm::Named(algorithm).Launch(
        launcher, CollectiveView(gather, nullptr, probed.rank, num_ranks)));
    gather.recv += num_ranks * kProbeBlockSize;
  }
  probed.transport->ForgetCalls(std::size(kProbed));
  return absl::OkStatus();
}

absl::Status Download(const ProbedRank& probed, void* to, const void* from,
                      size_t size) {
  const cuda::DeviceScope scope(*probed.device);
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemcpyDtoHAsync, to,
                                       cuda::AddressOf(from), size,
                                       probed.stream->get()));
  return probed.stream->Synchronize(kLongestTransfer);
}

// Returns the error for a trial transfer that did not finish, which says which
// ranks each local rank was waiting for. The kernels note that as they give up,
// so they must already have been told to stop.
absl::Status StallError(const std::vector<ProbedRank>& local_ranks,
                        Duration timeout) {
  std::string pairs;
  for (const ProbedRank& probed : local_ranks) {
    uint32_t absent = 0;
    COTERIE_RETURN_IF_ERROR(probed.stream->Synchronize(timeout));
    COTERIE_RETURN_IF_ERROR(Download(
        probed, &absent, probed.transport->absent_ranks(), sizeof absent));
    if (absent == 0) continue;
    absl::StrAppend(&pairs, "rank ", probed.rank, " heard nothing from ",
                    FormatRanks(RanksInMask(absent)), ". ");
  }
  return absl::DeadlineExceededError(
      absl::StrCat(pairs.empty() ? "a kernel did not start. " : pairs,
                   "If ranks share a GPU, set CUDA_DEVICE_MAX_CONNECTIONS=32 "
                   "before CUDA starts. If not, traffic between the GPUs is "
                   "being blocked: set NCCL_P2P_DISABLE=1 to do without it"));
}

absl::Status CheckResult(const ProbedRank& probed, int num_ranks,
                         const Deadline& deadline) {
  COTERIE_RETURN_IF_ERROR(
      probed.stream->Synchronize(deadline.RemainingUpTo(kForever)));
  COTERIE_RETURN_IF_ERROR(probed.transport->FindFailure());
  std::vector<uint8_t> gathered(std::size(kProbed) * num_ranks *
                                kProbeBlockSize);
  COTERIE_RETURN_IF_ERROR(Download(probed, gathered.data(),
                                   probed.memory + kProbeBlockSize,
                                   gathered.size()));
  for (size_t at = 0; at < gathered.size(); ++at) {
    const int source = static_cast<int>(at / kProbeBlockSize % num_ranks);
    if (gathered[at] == PatternOf(source)) continue;
    return Blame(absl::DataLossError(absl::StrCat("data from rank ", source,
                                                  " reached rank ", probed.rank,
                                                  " damaged")),
                 {source, probed.rank});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Probe(BootstrapGroup& bootstrap,
                   const std::vector<ProbedRank>& local_ranks,
                   Duration timeout) {
  constexpr char kPhase[] = "the trial transfer";
  // The caller frees the arenas after a failure, so no kernel may be left
  // running.
  absl::Cleanup stop = [&] {
    for (const ProbedRank& probed : local_ranks) probed.transport->Stop();
    for (const ProbedRank& probed : local_ranks)
      probed.stream->Synchronize(timeout).IgnoreError();
  };

  absl::Status status;
  for (const ProbedRank& probed : local_ranks)
    status.Update(Launch(probed, bootstrap.num_ranks()));
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(kPhase, status));

  const Deadline deadline(std::min(timeout, kLongestTransfer));
  for (const ProbedRank& probed : local_ranks) {
    if (status.ok())
      status = CheckResult(probed, bootstrap.num_ranks(), deadline);
  }
  if (absl::IsDeadlineExceeded(status)) {
    for (const ProbedRank& probed : local_ranks) probed.transport->Stop();
    status = StallError(local_ranks, timeout);
  }
  COTERIE_RETURN_IF_ERROR(gpu::AgreeOnTrial(bootstrap, kPhase, status));
  std::move(stop).Cancel();
  return absl::OkStatus();
}

}  // namespace coterie::peer
