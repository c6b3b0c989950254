// Opens each local rank's network, exchanges the addresses, and tries the
// links.
#include "runtime/backends/cpu/net/net_connector.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/net/net_transport.h"
#include "runtime/backends/cpu/net/net_wire.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/network_devices.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::net {
namespace {

class NetConnector {
 public:
  NetConnector(CliqueSetup& setup, Duration spin_time)
      : setup_(setup),
        bootstrap_(setup.bootstrap),
        spin_time_(spin_time),
        layout_(std::make_shared<RankLayout>(*setup.topology)) {}

  absl::StatusOr<std::vector<ConnectedRank>> Run(const SharedMapping& mapping) {
    const MachineMemory memory(mapping,
                               std::ssize(setup_.faults->node_state().ranks()));
    COTERIE_ASSIGN_OR_RETURN(
        const auto addresses,
        bootstrap_.AllGatherByRank("opening the network",
                                   OpenNetworks(memory, mapping)));
    absl::Status outcome = StartRanks(memory, addresses);
    for (size_t i = 0; i < endpoints_.size() && outcome.ok(); ++i)
      outcome = TryLink(endpoints_[i]);
    COTERIE_RETURN_IF_ERROR(bootstrap_.Agree("trying the network", outcome));
    setup_.paths.push_back(
        {NetAlgorithm::kBackend,
         absl::StrCat(description_, ", and shared memory within a machine, ",
                      InstructionSetName()),
         true});
    return std::move(ranks_);
  }

 private:
  // Whether only the option machine_name, or their users, set the ranks apart.
  bool IsInOneNetworkNamespace() const {
    const std::vector<Member>& members = bootstrap_.members();
    return std::ranges::all_of(members, [&](const Member& member) {
      return NetworkNamespaceOf(member.machine) ==
             NetworkNamespaceOf(members[0].machine);
    });
  }

  absl::StatusOr<std::vector<std::string>> OpenNetworks(
      const MachineMemory& memory, const SharedMapping& mapping) {
    COTERIE_ASSIGN_OR_RETURN(const std::string devices,
                             ChooseDevices(setup_.options.network_interface,
                                           IsInOneNetworkNamespace()));
    std::vector<std::string> payloads;
    for (const int rank : bootstrap_.local_ranks()) {
      const int index = layout_->LocalIndexOf(rank);
      COTERIE_ASSIGN_OR_RETURN(
          networks_.emplace_back(),
          Network::Open(setup_.options.ucx_library, devices, rank,
                        layout_->num_ranks(), memory.bell(index),
                        memory.segment().mailbox(index).bell, mapping));
      const ucx::Messaging& messaging = networks_.back()->messaging();
      description_ =
          absl::StrCat("UCX ", messaging.library().version, " on ",
                       devices.empty() ? "UCX_NET_DEVICES" : devices);
      payloads.push_back(Directory::MakeEntry(rank, messaging.address()));
    }
    return payloads;
  }

  absl::Status StartRanks(const MachineMemory& memory,
                          const std::vector<std::string>& payloads) {
    COTERIE_ASSIGN_OR_RETURN(const auto directory, Directory::Parse(payloads));
    for (size_t i = 0; i < networks_.size(); ++i) {
      const int rank = bootstrap_.local_ranks()[i];
      networks_[i]->Start(directory);
      COTERIE_ASSIGN_OR_RETURN(
          auto monitor,
          PeerMonitor::Start(networks_[i], layout_, rank, setup_.faults));
      const Endpoint& endpoint = endpoints_.emplace_back(
          Endpoint{rank,
                   layout_,
                   memory,
                   networks_[i],
                   std::move(monitor),
                   setup_.faults,
                   {spin_time_, setup_.timeout().get(), setup_.faults->token()},
                   setup_.on_wait});
      ranks_.push_back({std::make_unique<NetTransport>(
                            endpoint, *setup_.topology, setup_.options),
                        std::make_unique<NetWire>(endpoint)});
    }
    return absl::OkStatus();
  }

  // The trial transfer is a round trip to the rank that the monitor watches.
  absl::Status TryLink(const Endpoint& endpoint) const {
    Network& network = *endpoint.network;
    const std::optional<int> watched = endpoint.monitor->FindWatched();
    // Without one the clique is about to fail, as the next step will show.
    if (!watched.has_value()) return absl::OkStatus();
    const int peer = *watched;
    network.Connect(peer);
    // All ranks have just met, so only the network is left to wait for.
    constexpr Duration kLongestTrial = std::chrono::seconds(30);
    const Deadline deadline(std::min(setup_.timeout().get(), kLongestTrial));
    for (const Backoff backoff; !network.HasHeardFrom(peer); backoff.Pause()) {
      COTERIE_RETURN_IF_ERROR(setup_.faults->Check());
      COTERIE_RETURN_IF_ERROR(bootstrap_.config().CheckForDeaths());
      if (network.HasEnded(peer))
        return Advise(UnreachableError(peer, network.ConnectErrorFor(peer)));
      if (deadline.HasPassed()) {
        return Advise(AbsenceError(endpoint.rank, "a trial of the network",
                                   deadline.timeout(), {peer}));
      }
      network.Poll();
      if (!network.HasHeardFrom(peer)) network.HandOver();
    }
    return absl::OkStatus();
  }

  absl::Status Advise(const absl::Status& failure) const {
    return Blame({failure.code(),
                  absl::StrCat(failure.message(), " (it uses ", description_,
                               "; the option network_interface picks another "
                               "network)")},
                 RanksAtFault(failure));
  }

  CliqueSetup& setup_;
  BootstrapGroup& bootstrap_;
  const Duration spin_time_;
  const std::shared_ptr<const RankLayout> layout_;
  std::string description_;  // Such as "UCX 1.13.1 on eth0".
  // These have an entry for each local rank.
  std::vector<std::shared_ptr<Network>> networks_;
  std::vector<Endpoint> endpoints_;
  std::vector<ConnectedRank> ranks_;
};

}  // namespace

absl::StatusOr<std::vector<ConnectedRank>> Connect(CliqueSetup& setup,
                                                   const SharedMapping& memory,
                                                   Duration spin_time) {
  return NetConnector(setup, spin_time).Run(memory);
}

}  // namespace coterie::cpu::net
