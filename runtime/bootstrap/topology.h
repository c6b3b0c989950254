// Where a clique's ranks are, and how they are linked.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_
#define COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie {

// The best way in which one rank can reach another, from the worst to the best.
enum class LinkKind : uint8_t {
  kNetwork,     // They are on different machines.
  kHostMemory,  // They are on one machine, but their GPUs lack peer access.
  kPeerAccess,  // Their GPUs can map each other's memory, over NVLink or PCIe.
  kSameDevice,  // They share a GPU, or run on the CPUs of one machine.
};

// The machines and devices of a clique. It is the same on every member, so
// choices that are made from it agree. It never changes.
class Topology {
 public:
  // What a rank knows of its own GPU.
  struct Gpu {
    std::string uuid;
    std::vector<std::string> peers;  // The other GPUs that it can access.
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
  Topology(absl::Span<const std::string> machines, std::vector<Gpu> gpus);

  int num_ranks() const { return static_cast<int>(device_by_rank_.size()); }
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

  LinkKind LinkBetween(int rank, int other) const;
  // The worst link between any two ranks.
  LinkKind WorstLink() const;

 private:
  std::vector<Device> devices_;
  std::vector<int> device_by_rank_;
  int num_machines_ = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_TOPOLOGY_H_
