// Decides which transports a clique of the backend `cuda` gets, connects them,
// and warns if the clique will be slower than its hardware allows.
#include "runtime/backends/gpu/router/router.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/router/routed_transport.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::router {
namespace {

using gpu::Transports;

// Returns OK if `peer` is worth trying although NCCL works. NCCL uses no peer
// access through a host bridge, where it is slow and some machines lose its
// traffic. So by default the clique does not even test such a link.
absl::Status CheckLinksSuitPeer(const CliqueSetup& clique) {
  const Topology& topology = *clique.topology;
  const LinkKind link = topology.WorstLink();
  // In the last two cases `peer` refuses at once, and gives its own reason.
  if (link >= LinkKind::kPcieSwitches ||
      clique.options.NamesAlgorithmOf("peer", topology) ||
      link == LinkKind::kNetwork || topology.is_p2p_disabled())
    return absl::OkStatus();
  if (link == LinkKind::kUnknown && !topology.why_no_nvml().empty()) {
    return absl::UnavailableError(
        absl::StrCat("the links between the GPUs are unknown without NVML: ",
                     topology.why_no_nvml()));
  }
  return absl::UnavailableError(
      link == LinkKind::kHostMemory
          ? "some of the GPUs have no peer access to each other"
          : absl::StrCat("some of the GPUs are linked by ", NameOf(link),
                         ", where NCCL is the default"));
}

// Whether the clique has lost speed by doing without `peer`. It has not if the
// user has chosen that, or if NCCL is the default for its links.
bool MissesPeer(const CliqueSetup& clique) {
  const Topology& topology = *clique.topology;
  const LinkKind link = topology.WorstLink();
  if (link == LinkKind::kNetwork || topology.is_p2p_disabled() ||
      clique.options.algorithm == "nccl")
    return false;
  return CheckLinksSuitPeer(clique).ok() || link == LinkKind::kHostMemory ||
         (link == LinkKind::kUnknown && !topology.why_no_nvml().empty());
}

// The defaults give NCCL nothing if all ranks share a GPU.
bool MissesNccl(const CliqueSetup& clique) {
  return !clique.topology->HasOneGpu() ||
         clique.options.NamesAlgorithmOf("nccl", *clique.topology);
}

// The outcomes of connecting the two transports.
struct Attempts {
  absl::StatusOr<Transports> peer;
  absl::StatusOr<Transports> nccl;
};

// A route must not depend on timing, or a job could give other bits from one
// run to the next. So a timeout is an error, and never leads to a fallback.
absl::Status TryTransport(const gpu::Connector& connect,
                          gpu::TransportSetup& setup,
                          absl::StatusOr<Transports>& outcome) {
  outcome = connect(setup);
  return absl::IsDeadlineExceeded(outcome.status()) ? outcome.status()
                                                    : absl::OkStatus();
}

absl::StatusOr<Attempts> TryTransports(const gpu::Connector& peer,
                                       const gpu::Connector& nccl,
                                       gpu::TransportSetup& setup) {
  CliqueSetup& clique = setup.clique;
  Attempts attempts;
  const auto try_peer = [&] {
    absl::Status status = TryTransport(peer, setup, attempts.peer);
    clique.has_peer_access = attempts.peer.ok();
    return status;
  };
  const absl::Status suits_peer = CheckLinksSuitPeer(clique);
  attempts.peer = absl::UnavailableError(suits_peer.message());
  if (suits_peer.ok()) COTERIE_RETURN_IF_ERROR(try_peer());
  COTERIE_RETURN_IF_ERROR(TryTransport(nccl, setup, attempts.nccl));
  if (attempts.nccl.ok()) return attempts;

  if (!suits_peer.ok()) COTERIE_RETURN_IF_ERROR(try_peer());
  // If the clique has failed meanwhile, as when a rank has died, return that
  // error. Falling back to one transport would not help.
  COTERIE_RETURN_IF_ERROR(clique.bootstrap.Agree(
      "choosing paths", clique.faults->token()->status()));
  return attempts;
}

// Records why a transport is missing. `peer` is always the first path.
void ListPaths(const Attempts& attempts, CliqueSetup& clique) {
  if (!attempts.peer.ok())
    clique.paths.push_back(Missing("peer", attempts.peer.status()));
  if (!attempts.nccl.ok())
    clique.paths.push_back(Missing("nccl", attempts.nccl.status()));
  const auto peer = std::ranges::find(clique.paths, "peer", &Capability::name);
  std::rotate(clique.paths.begin(), peer, peer + 1);
}

absl::StatusOr<Transports> Combine(Attempts attempts,
                                   const CliqueSetup& clique) {
  auto& [by_peer, by_nccl] = attempts;
  if (!by_peer.ok() && !by_nccl.ok()) {
    return Annotate(
        by_nccl.status(),
        absl::StrCat("peer cannot serve the clique (",
                     by_peer.status().message(), "), and nor can nccl"));
  }
  if (!by_peer.ok()) {
    if (MissesPeer(clique)) {
      clique.WarnOfFallback(
          "every call goes to NCCL, which may be slower for small ones, "
          "because peer is not available: ",
          by_peer.status().message());
    }
    return std::move(by_nccl);
  }
  if (!by_nccl.ok()) {
    if (MissesNccl(clique)) {
      clique.WarnOfFallback(
          "every call goes to peer, which may be slower for large ones, "
          "because NCCL is not available: ",
          by_nccl.status().message());
    }
    return std::move(by_peer);
  }
  Transports routed;
  for (size_t i = 0; i < by_peer->size(); ++i) {
    routed.push_back(MakeRoutedTransport(std::move((*by_peer)[i]),
                                         std::move((*by_nccl)[i]), clique));
  }
  return routed;
}

}  // namespace

gpu::Connector Between(gpu::Connector peer, gpu::Connector nccl) {
  return [peer = std::move(peer), nccl = std::move(nccl)](
             gpu::TransportSetup& setup) -> absl::StatusOr<Transports> {
    COTERIE_ASSIGN_OR_RETURN(Attempts attempts,
                             TryTransports(peer, nccl, setup));
    ListPaths(attempts, setup.clique);
    return Combine(std::move(attempts), setup.clique);
  };
}

}  // namespace coterie::router
