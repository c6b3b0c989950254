// Describes a Topology to people.
#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/blame.h"
#include "runtime/bootstrap/topology.h"

namespace coterie {
namespace {

using MachineDevices = std::vector<const Topology::Device*>;

std::string CountWithNoun(size_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatPciAddress(uint64_t address) {
  return absl::StrCat(absl::Hex(address >> 16, absl::kZeroPad4), ":",
                      absl::Hex(address >> 8 & 0xff, absl::kZeroPad2), ":",
                      absl::Hex(address & 0xff, absl::kZeroPad2));
}

// Returns a text that is equal for machines with the same models of GPU, ranks
// for each GPU, and links.
std::string ShapeOfMachine(const Topology& topology,
                           const MachineDevices& devices) {
  std::string shape;
  for (const Topology::Device* device : devices) {
    absl::StrAppend(&shape, device->gpu.name, "\n", device->ranks.size());
    for (const Topology::Device* other : devices) {
      const LinkKind link =
          topology.LinkBetween(device->ranks[0], other->ranks[0]);
      absl::StrAppend(&shape, " ", static_cast<int>(link));
    }
  }
  return shape;
}

// Returns a line for each kind of link. Each GPU goes by its lowest rank, and
// the pairs with the worst kind are not listed.
std::string DescribeMachineLinks(const Topology& topology,
                                 const MachineDevices& devices) {
  std::map<LinkKind, std::vector<std::string>, std::greater<>> pairs;
  for (size_t i = 0; i < devices.size(); ++i) {
    for (size_t j = i + 1; j < devices.size(); ++j) {
      const int rank = devices[i]->ranks[0];
      const int other = devices[j]->ranks[0];
      pairs[topology.LinkBetween(rank, other)].push_back(
          absl::StrCat(rank, " and ", other));
    }
  }
  std::string lines;
  for (const auto& [kind, list] : pairs) {
    const std::string subject =
        pairs.size() == 1 ? "all GPUs"
        : kind == pairs.rbegin()->first
            ? "all other pairs"
            : absl::StrCat("ranks ", absl::StrJoin(list, ", "));
    absl::StrAppend(&lines, "  ", subject, " are linked by ", NameOf(kind),
                    "\n");
  }
  return lines;
}

std::string DescribeMachine(const Topology& topology,
                            const MachineDevices& devices) {
  std::string lines = absl::StrCat("machine ", devices[0]->machine, ":\n");
  for (const Topology::Device* device : devices) {
    const Topology::Gpu& gpu = device->gpu;
    absl::StrAppend(&lines, "  ", FormatRanks(device->ranks), ": ",
                    topology.has_gpus()
                        ? absl::StrCat(gpu.name, " at PCI ",
                                       FormatPciAddress(gpu.pci_address))
                        : "CPUs",
                    "\n");
  }
  return lines + DescribeMachineLinks(topology, devices);
}

}  // namespace

std::string Topology::Describe() const {
  std::vector<MachineDevices> machines(num_machines_);
  for (const Device& device : devices_)
    machines[device.machine].push_back(&device);
  // The machines of each shape, under the number of the first such machine.
  std::map<std::string, int> first_with_shape;
  std::map<int, std::vector<int>> alike;
  for (int machine = 0; machine < num_machines_; ++machine) {
    const std::string shape = ShapeOfMachine(*this, machines[machine]);
    alike[first_with_shape.try_emplace(shape, machine).first->second].push_back(
        machine);
  }

  std::string text = absl::StrCat(
      CountWithNoun(num_ranks(), "rank"), " on ",
      has_gpus() ? CountWithNoun(devices_.size(), "GPU") : "the CPUs", " of ",
      CountWithNoun(num_machines_, "machine"), "\n");
  for (const auto& [first, group] : alike) {
    text += DescribeMachine(*this, machines[first]);
    if (group.size() == 1) continue;
    std::vector<int> ranks;
    for (const int machine : absl::MakeConstSpan(group).subspan(1)) {
      for (const Device* device : machines[machine])
        ranks.insert(ranks.end(), device->ranks.begin(), device->ranks.end());
    }
    std::ranges::sort(ranks);
    absl::StrAppend(&text, CountWithNoun(group.size() - 1, "more machine"),
                    " like machine ", first, ": ", FormatRanks(ranks), "\n");
  }
  if (!why_no_nvml_.empty())
    absl::StrAppend(&text, "NVML is not available: ", why_no_nvml_, "\n");
  if (is_p2p_disabled())
    absl::StrAppend(&text, "peer access is off: ", why_p2p_is_disabled_, "\n");
  return text;
}

}  // namespace coterie
