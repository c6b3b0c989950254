// Where a clique's ranks are, and how they are linked.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/bootstrap/link_kind.h"

namespace coterie {

// The machines and devices of a clique. It is the same on every member, so
// choices that are made from it agree. It never changes.
class Topology {
 public:
  // What a rank knows of its own GPU. Its size depends on the GPUs of the
  // rank's machine, and not on the size of the clique.
  struct Gpu {
    std::string uuid;
    // The PCI domain, bus and device, as domain << 16 | bus << 8 | device. A
    // GPU's NVLinks tell this address even of GPUs that the rank cannot see.
    uint64_t pci_address = 0;
    // The links that the rank has found to other GPUs, by their PCI addresses.
    std::map<uint64_t, LinkKind> links;
    bool is_on_nvswitch = false;
    std::string name;
    std::string why_no_nvml;  // Empty if NVML has described the GPU.
    // The worst link over which the user allows direct access between GPUs, and
    // the setting that says so, such as "NCCL_P2P_DISABLE=1".
    LinkKind p2p_level = LinkKind::kNetwork;
    std::string p2p_setting;
  };

  // One GPU, or all the CPUs of one machine.
  struct Device {
    int machine;             // From 0, in the order of their lowest ranks.
    Gpu gpu;                 // Its UUID is empty for CPUs.
    std::vector<int> ranks;  // Ascending.
  };

  // For a clique whose ranks run on CPUs.
  static Topology OfCpus(const BootstrapGroup& bootstrap);
  // Collective. `local` has the GPU of each local rank, or this member's error.
  static absl::StatusOr<Topology> OfGpus(
      BootstrapGroup& bootstrap, const absl::StatusOr<std::vector<Gpu>>& local);

  // `machines` and `gpus` are by rank.
  Topology(absl::Span<const absl::string_view> machines, std::vector<Gpu> gpus);

  int num_ranks() const { return static_cast<int>(device_by_rank_.size()); }
  int num_machines() const { return num_machines_; }
  bool has_gpus() const { return !devices_[0].gpu.uuid.empty(); }
  // In the order of their lowest ranks.
  const std::vector<Device>& devices() const { return devices_; }
  const Device& DeviceOf(int rank) const {
    return devices_[device_by_rank_[rank]];
  }

  // These two compare UUIDs alone, since the option `machine_name` can put
  // ranks of one GPU on different machines.
  bool ShareGpu(int rank, int other) const {
    return has_gpus() && DeviceOf(rank).gpu.uuid == DeviceOf(other).gpu.uuid;
  }
  bool HasOneGpu() const;

  // Whether any two consecutive ranks are on one machine.
  bool HasConsecutiveRanks() const;

  LinkKind LinkBetween(int rank, int other) const;
  // The worst link between any two ranks.
  LinkKind WorstLink() const { return worst_link_; }

  // Whether the ranks are on one machine, but some rank's NCCL_P2P_DISABLE or
  // NCCL_P2P_LEVEL forbids direct access over one of their links.
  bool is_p2p_disabled() const { return !why_p2p_is_disabled_.empty(); }
  // Such as "rank 2 has NCCL_P2P_DISABLE=1", or else empty.
  const std::string& why_p2p_is_disabled() const {
    return why_p2p_is_disabled_;
  }
  // Empty unless some rank could not ask NVML about its GPU.
  const std::string& why_no_nvml() const { return why_no_nvml_; }

  // Returns lines for people about the machines, their GPUs and the links
  // between them. Machines that are like an earlier machine take no lines of
  // their own.
  std::string Describe() const;

 private:
  LinkKind FindWorstLink() const;

  std::vector<Device> devices_;
  std::vector<int> device_by_rank_;
  int num_machines_ = 0;
  LinkKind worst_link_;
  std::string why_p2p_is_disabled_;
  std::string why_no_nvml_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_
