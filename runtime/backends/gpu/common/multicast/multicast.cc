// Takes all ranks together through the steps that set up a multicast object.
#include "runtime/backends/gpu/common/multicast/multicast.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/multicast/binding.h"
#include "runtime/backends/gpu/common/multicast/budget.h"
#include "runtime/backends/gpu/common/multicast/unbinding.h"
#include "runtime/backends/gpu/common/nccl_settings.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {
namespace {

// All that a rank must keep until every rank has finished with the object.
struct MulticastParts {
  MulticastParts(cuda::Device& device, int rank, int num_ranks)
      : proof(device, rank, num_ranks), binding(device) {}

  Subscription charge;
  MulticastProof proof;
  MulticastBinding binding;
};

std::string WhyCliqueHasNoMulticast(const CliqueSetup& setup) {
  const Topology& topology = *setup.topology;
  if (!setup.options.multicast) return "the option multicast is false";
  if (topology.num_ranks() < 2) return "there is only one rank";
  if (std::ssize(topology.devices()) < topology.num_ranks())
    return "ranks share a GPU";
  return "";
}

// Waits for `has_ended` for half the timeout, so that this rank's error reaches
// the other ranks before they give up on it.
absl::Status AwaitInStep(const BootstrapGroup& bootstrap,
                         absl::FunctionRef<bool()> has_ended) {
  const Deadline deadline(bootstrap.config().timeout.get() / 2);
  for (const Backoff backoff; !has_ended(); backoff.Pause()) {
    COTERIE_RETURN_IF_ERROR(bootstrap.config().token->status());
    if (deadline.HasPassed()) {
      return absl::DeadlineExceededError(
          absl::StrCat("no progress for ", ToString(deadline.timeout())));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Subscription> AwaitRoomForObject(const BootstrapGroup& bootstrap,
                                                const cuda::Device& device) {
  absl::StatusOr<Subscription> charge;
  const absl::Status status = AwaitInStep(bootstrap, [&] {
    charge = ChargeMulticastObject(device, bootstrap.num_ranks());
    return charge.ok();
  });
  if (absl::IsDeadlineExceeded(status))
    return absl::DeadlineExceededError(charge.status().message());
  COTERIE_RETURN_IF_ERROR(status);
  return charge;
}

// Collective. Creates the object on the leader, and imports it on the others.
// Sets `barrier` on each rank that gets it, even if the step fails.
absl::Status ShareMulticastObject(BootstrapGroup& bootstrap,
                                  MulticastBinding& binding,
                                  std::optional<DepartureBarrier>& barrier) {
  const int num_ranks = bootstrap.num_ranks();
  UniqueFd exported;
  const auto create = [&]() -> absl::StatusOr<std::vector<int>> {
    if (!bootstrap.leads()) return std::vector<int>();
    COTERIE_ASSIGN_OR_RETURN(barrier, DepartureBarrier::Create(num_ranks));
    COTERIE_ASSIGN_OR_RETURN(exported, binding.Create());
    return std::vector{exported.get(), barrier->reader(), barrier->writer()};
  };
  return bootstrap.ShareDescriptors(
      "creating the multicast object", create(),
      [&](const Member&, std::vector<UniqueFd> received) {
        if (received.size() != 3)
          return absl::DataLossError("rank 0 sent the wrong descriptors");
        barrier.emplace(std::move(received[1]), std::move(received[2]),
                        num_ranks);
        return binding.Import(received[0]);
      });
}

}  // namespace

// The kernel is loaded here, because loading it later could wait for a running
// kernel.
MulticastProvider::MulticastProvider(const CliqueSetup& setup,
                                     cuda::Device& device)
    : device_(device),
      logger_(setup.logger),
      why_off_(WhyCliqueHasNoMulticast(setup)),
      proof_kernel_(why_off_.empty() && device.properties().has_multicast
                        ? LoadMulticastProof(device)
                        : MulticastProofKernel()) {}

absl::Status MulticastProvider::TryToBind(BootstrapGroup& bootstrap,
                                          SymmetricMemory& memory) const {
  COTERIE_ASSIGN_OR_RETURN(memory.why_no_multicast, FindWhyOff(bootstrap));
  if (!memory.why_no_multicast.empty()) return absl::OkStatus();

  absl::Status status = Bind(bootstrap, memory);
  COTERIE_RETURN_IF_ERROR(bootstrap.fatal_error());
  if (status.ok() || absl::IsDeadlineExceeded(status)) return status;
  COTERIE_RETURN_IF_ERROR(bootstrap.config().token->status());
  memory.why_no_multicast = std::string(status.message());
  if (bootstrap.leads()) {
    logger_.WarnOnce(
        "a range of GPU memory gets no multicast (NVLS), which is slower: ",
        status.message());
  }
  return absl::OkStatus();
}

// Collective. Returns why the machine or the user rules multicast out, or "" if
// neither does. These reasons are no fallback, and get no warning.
absl::StatusOr<std::string> MulticastProvider::FindWhyOff(
    BootstrapGroup& bootstrap) const {
  if (!why_off_.empty()) return why_off_;
  std::string own;
  if (!device_.properties().has_multicast) {
    own = absl::StrCat("the ", device_.properties().name, " has no multicast");
  } else if (const auto setting = FindNcclSetting("NCCL_NVLS_ENABLE");
             setting.has_value() && setting->AsInteger() == 0) {
    own = absl::StrCat("rank ", bootstrap.local_ranks()[0],
                       " has NCCL_NVLS_ENABLE=", setting->value, " from ",
                       setting->source);
  }
  COTERIE_ASSIGN_OR_RETURN(const auto reasons,
                           bootstrap.AllGather("looking for multicast", own));
  for (const std::string& reason : reasons) {
    if (!reason.empty()) return reason;
  }
  return "";
}

// The ranks agree on success after each step, so all return the same status.
absl::Status MulticastProvider::Bind(BootstrapGroup& bootstrap,
                                     SymmetricMemory& memory) const {
  const int num_ranks = bootstrap.num_ranks();
  const auto parts =
      std::make_shared<MulticastParts>(device_, memory.rank, num_ranks);
  MulticastBinding& binding = parts->binding;
  MulticastProof& proof = parts->proof;
  const auto wait = [&](absl::FunctionRef<bool()> has_ended) {
    return AwaitInStep(bootstrap, has_ended);
  };

  Subscription handle_charge;
  const auto plan = [&]() -> absl::StatusOr<std::string> {
    COTERIE_RETURN_IF_ERROR(proof_kernel_.status());
    COTERIE_RETURN_IF_ERROR(
        binding.Plan({memory.data(), memory.size}, num_ranks));
    COTERIE_ASSIGN_OR_RETURN(handle_charge,
                             ChargeMulticastHandle(device_, num_ranks));
    return absl::StrCat(binding.offset_in_granule(), "/", binding.granule());
  };
  COTERIE_ASSIGN_OR_RETURN(const auto offsets,
                           bootstrap.AllGather("preparing multicast", plan()));
  if (std::ranges::count(offsets, offsets[0]) != num_ranks) {
    return absl::FailedPreconditionError(
        "multicast needs ranges that start at the same offset in a granule of "
        "their allocations");
  }
  const auto reserve = [&]() -> absl::Status {
    COTERIE_ASSIGN_OR_RETURN(parts->charge,
                             AwaitRoomForObject(bootstrap, device_));
    return absl::OkStatus();
  };
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("reserving a multicast object", reserve()));

  std::optional<DepartureBarrier> barrier;
  COTERIE_RETURN_IF_ERROR(ShareMulticastObject(bootstrap, binding, barrier));
  // From here on, a rank that fails must not unbind under another rank's test.
  Resource use = UnbindAfterAllRanks(parts, *std::move(barrier),
                                     [&proof] { return proof.IsRunning(); });
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("joining the multicast object", binding.AddDevice()));
  absl::Status bound = proof.Prepare(binding.granule(), wait);
  if (bound.ok()) bound = binding.BindAndMap(proof.scratch());
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("binding the multicast object", bound));

  constexpr char kTrial[] = "the trial transfer through multicast";
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(
      kTrial, proof.Transfer(*proof_kernel_, binding.scratch(), wait)));
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(kTrial, proof.Check(wait)));

  memory.multicast = binding.range();
  memory.multicast_charge =
      std::make_shared<Subscription>(std::move(handle_charge));
  memory.resources.push_back(std::move(use));
  return absl::OkStatus();
}

}  // namespace coterie::gpu
