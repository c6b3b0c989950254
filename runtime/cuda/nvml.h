// Asks NVML, which is loaded at run time, how a GPU is linked to the others.
// NVML ignores CUDA_VISIBLE_DEVICES, but in a container it shows only the
// container's GPUs.
#ifndef COTERIE_RUNTIME_CUDA_NVML_H_
#define COTERIE_RUNTIME_CUDA_NVML_H_

#include <cstdint>
#include <map>
#include <optional>

#include "absl/status/statusor.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/nvml_api.h"

namespace coterie::nvml {

// What NVML says of the way from one GPU to another.
struct Path {
  bool lacks_peer_access = false;  // False if NVML does not know.
  bool has_nvlink = false;
  std::optional<Ancestor> pci_ancestor;
};

struct Links {
  // By the other GPU's cuda::PciAddress. It has the GPUs that NVML shows, and
  // those at the far ends of this GPU's NVLinks.
  std::map<uint64_t, Path> paths;
  bool is_on_nvswitch = false;
};

// NVML's queries are slow, so a process asks once about each GPU, and later
// calls get the same answer. It creates no context. Thread-safe.
absl::StatusOr<Links> LinksOf(const cuda::DeviceProperties& gpu);

}  // namespace coterie::nvml

#endif  // COTERIE_RUNTIME_CUDA_NVML_H_
