// Gathers the ranks' devices into a Topology.
#include "runtime/bootstrap/topology.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

// A message has each link as one number, with its kind in the lowest bits.
constexpr int kLinkKindBits = 8;

std::vector<absl::string_view> MachinesByRank(const BootstrapGroup& bootstrap) {
  std::vector<absl::string_view> machines(bootstrap.num_ranks());
  for (const Member& member : bootstrap.members()) {
    for (const int rank : member.ranks) machines[rank] = member.machine;
  }
  return machines;
}

std::string SerializeGpu(const Topology::Gpu& gpu) {
  messages::GpuLinks message;
  message.set_uuid(gpu.uuid);
  message.set_name(gpu.name);
  message.set_pci_address(gpu.pci_address);
  for (const auto& [address, kind] : gpu.links)
    message.add_links(address << kLinkKindBits | static_cast<uint64_t>(kind));
  if (gpu.is_on_nvswitch) message.set_is_on_nvswitch(true);
  if (!gpu.why_no_nvml.empty()) message.set_why_no_nvml(gpu.why_no_nvml);
  if (!gpu.p2p_setting.empty()) {
    message.set_p2p_level(static_cast<uint32_t>(gpu.p2p_level));
    message.set_p2p_setting(gpu.p2p_setting);
  }
  return message.SerializeAsString();
}

absl::StatusOr<Topology::Gpu> ParseGpu(absl::string_view bytes,
                                       messages::GpuLinks& message) {
  if (!TryParseMessage(bytes, /*max_entries=*/0, message) ||
      message.uuid().empty() || message.p2p_level() >= std::size(kLinkKinds))
    return DamagedValueError();
  Topology::Gpu gpu = {.uuid = message.uuid(),
                       .pci_address = message.pci_address(),
                       .is_on_nvswitch = message.is_on_nvswitch(),
                       .name = message.name(),
                       .why_no_nvml = message.why_no_nvml(),
                       .p2p_level = static_cast<LinkKind>(message.p2p_level()),
                       .p2p_setting = message.p2p_setting()};
  for (const uint64_t link : message.links()) {
    const auto kind = static_cast<LinkKind>(link % (1 << kLinkKindBits));
    if (kind < LinkKind::kHostMemory || kind > LinkKind::kNvlink)
      return DamagedValueError();
    gpu.links[link >> kLinkKindBits] = kind;
  }
  return gpu;
}

LinkKind ReportedLink(const Topology::Gpu& gpu, uint64_t other_address) {
  const auto found = gpu.links.find(other_address);
  return found != gpu.links.end() ? found->second : LinkKind::kUnknown;
}

// Combines two ranks' reports of one link. A rank that cannot see the link
// leaves it to the other rank, and otherwise the worse report counts.
LinkKind CombineReports(LinkKind first, LinkKind second) {
  if (first == LinkKind::kUnknown) return second;
  return second == LinkKind::kUnknown ? first : std::min(first, second);
}

// Ranks that share a GPU may see different links.
void AddReport(const Topology::Gpu& report, Topology::Gpu& gpu) {
  for (const auto& [address, kind] : report.links) {
    const LinkKind combined = CombineReports(ReportedLink(gpu, address), kind);
    gpu.links[address] = combined;
  }
  gpu.is_on_nvswitch |= report.is_on_nvswitch;
}

}  // namespace

Topology Topology::OfCpus(const BootstrapGroup& bootstrap) {
  return {MachinesByRank(bootstrap), std::vector<Gpu>(bootstrap.num_ranks())};
}

absl::StatusOr<Topology> Topology::OfGpus(
    BootstrapGroup& bootstrap, const absl::StatusOr<std::vector<Gpu>>& local) {
  const auto serialize = [&]() -> absl::StatusOr<std::vector<std::string>> {
    COTERIE_RETURN_IF_ERROR(local.status());
    std::vector<std::string> payloads;
    for (const Gpu& gpu : *local) payloads.push_back(SerializeGpu(gpu));
    return payloads;
  };
  COTERIE_ASSIGN_OR_RETURN(
      const auto payloads,
      bootstrap.AllGatherByRank("opening the GPUs", serialize()));
  std::vector<Gpu> gpus;
  gpus.reserve(payloads.size());
  // One message serves all ranks, so that its fields are allocated only once.
  messages::GpuLinks message;
  for (const std::string& payload : payloads) {
    COTERIE_ASSIGN_OR_RETURN(gpus.emplace_back(), ParseGpu(payload, message));
  }
  return Topology(MachinesByRank(bootstrap), std::move(gpus));
}

Topology::Topology(absl::Span<const absl::string_view> machines,
                   std::vector<Gpu> gpus) {
  std::map<absl::string_view, int> machine_numbers;
  // The devices of each machine, which are few.
  std::vector<std::vector<int>> devices_by_machine;
  devices_.reserve(gpus.size());
  // The strictest setting of any rank holds for all.
  LinkKind p2p_level = LinkKind::kNetwork;
  std::string p2p_setting;
  for (int rank = 0; rank < std::ssize(gpus); ++rank) {
    Gpu& gpu = gpus[rank];
    const int machine =
        machine_numbers.try_emplace(machines[rank], machine_numbers.size())
            .first->second;
    devices_by_machine.resize(machine_numbers.size());
    std::vector<int>& known = devices_by_machine[machine];
    const auto found = std::ranges::find_if(known, [&](int device) {
      return devices_[device].gpu.uuid == gpu.uuid;
    });
    const bool is_new = found == known.end();
    const int device = is_new ? known.emplace_back(devices_.size()) : *found;
    if (why_no_nvml_.empty()) why_no_nvml_ = gpu.why_no_nvml;
    if (gpu.p2p_level > p2p_level) {
      p2p_level = gpu.p2p_level;
      p2p_setting = absl::StrCat("rank ", rank, " has ", gpu.p2p_setting);
    }
    if (is_new) {
      devices_.push_back({machine, std::move(gpu)});
    } else {
      AddReport(gpu, devices_[device].gpu);
    }
    devices_[device].ranks.push_back(rank);
    device_by_rank_.push_back(device);
  }
  num_machines_ = static_cast<int>(machine_numbers.size());
  worst_link_ = FindWorstLink();
  if (num_machines_ == 1 && worst_link_ < p2p_level)
    why_p2p_is_disabled_ = std::move(p2p_setting);
}

bool Topology::HasOneGpu() const {
  return std::ranges::all_of(devices_, [&](const Device& device) {
    return ShareGpu(0, device.ranks[0]);
  });
}

bool Topology::HasConsecutiveRanks() const {
  for (int rank = 1; rank < num_ranks(); ++rank) {
    if (DeviceOf(rank - 1).machine == DeviceOf(rank).machine) return true;
  }
  return false;
}

LinkKind Topology::LinkBetween(int rank, int other) const {
  const Device& ours = DeviceOf(rank);
  const Device& theirs = DeviceOf(other);
  if (&ours == &theirs) return LinkKind::kSameDevice;
  if (ours.machine != theirs.machine) return LinkKind::kNetwork;
  // The instances of a multi-instance GPU (MIG) cannot access each other.
  if (ours.gpu.pci_address == theirs.gpu.pci_address)
    return LinkKind::kHostMemory;
  const LinkKind reported =
      CombineReports(ReportedLink(ours.gpu, theirs.gpu.pci_address),
                     ReportedLink(theirs.gpu, ours.gpu.pci_address));
  return reported != LinkKind::kHostMemory && ours.gpu.is_on_nvswitch &&
                 theirs.gpu.is_on_nvswitch
             ? LinkKind::kNvSwitch
             : reported;
}

LinkKind Topology::FindWorstLink() const {
  if (num_machines_ > 1) return LinkKind::kNetwork;
  LinkKind worst = LinkKind::kSameDevice;
  for (const Device& device : devices_) {
    for (const Device& other : devices_)
      worst = std::min(worst, LinkBetween(device.ranks[0], other.ranks[0]));
  }
  return worst;
}

}  // namespace coterie
