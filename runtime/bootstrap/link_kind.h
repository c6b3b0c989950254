// The kinds of link between two ranks.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_LINK_KIND_H_
#define COTERIE_RUNTIME_BOOTSTRAP_LINK_KIND_H_

#include <cstdint>

#include "runtime/base/choice.h"

namespace coterie {

// The best way in which one rank can reach another, from the worst to the best.
// These numbers travel between ranks. The comments give the names that NCCL and
// `nvidia-smi topo` use.
enum class LinkKind : uint8_t {
  kNetwork,     // They are on different machines.
  kHostMemory,  // They are on one machine, but their GPUs lack peer access.
  // They are on one machine, and nothing says that their GPUs lack peer access,
  // but no rank could find out how the GPUs are linked.
  kUnknown,
  kAcrossHostBridges,  // NODE and SYS.
  kHostBridge,         // PHB.
  kPcieSwitches,       // PXB.
  kPcieSwitch,         // PIX.
  kNvlink,             // NVL, straight from one GPU to the other.
  kNvSwitch,           // NVL, through a switch.
  kSameDevice,         // LOC: they share a GPU, or the CPUs of one machine.
};

// Each name can follow the words "linked by".
inline constexpr Choice<LinkKind> kLinkKinds[] = {
    {"the network", LinkKind::kNetwork},
    {"host memory, with no peer access", LinkKind::kHostMemory},
    {"an unknown path", LinkKind::kUnknown},
    {"PCIe across host bridges", LinkKind::kAcrossHostBridges},
    {"PCIe through a host bridge", LinkKind::kHostBridge},
    {"several PCIe switches", LinkKind::kPcieSwitches},
    {"a PCIe switch", LinkKind::kPcieSwitch},
    {"NVLink", LinkKind::kNvlink},
    {"NVSwitch", LinkKind::kNvSwitch},
    {"one device's memory", LinkKind::kSameDevice}};

inline const char* NameOf(LinkKind kind) { return NameIn(kLinkKinds, kind); }

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_LINK_KIND_H_
