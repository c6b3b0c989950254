// The emulated machine's GPUs and their links, as the fake driver and the fake
// NVML both see them. A "GPU" here is the machine's number for it, which is the
// same in every process, unlike a CUdevice.
//
// The environment shapes the machine:
//   FAKE_CUDA_DEVICES=N        the number of GPUs (1).
//   FAKE_CUDA_CONTAINER=A,B    the process has only these GPUs, even for NVML.
//   FAKE_CUDA_LINKS=KIND       how the GPUs are linked:
//     nvswitch                 all through an NVSwitch (the default).
//     nvlink                   each pair by NVLink.
//     nvlink_pairs             0 and 1, 2 and 3 and so on by NVLink, and the
//                              other pairs as with `pcie`.
//     pcie_switch              all through one PCIe switch.
//     pcie_host_bridge         all through one host bridge.
//     pcie                     each GPU under its own host bridge.
//     none                     as `pcie`, but without peer access.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_MACHINE_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_MACHINE_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace coterie::fake {

enum class Links : uint8_t {
  kNvSwitch,
  kNvlink,
  kNvlinkPairs,
  kPcieSwitch,
  kPcieHostBridge,
  kPcie,
  kNone,
};

Links MachineLinks();
int NumGpusOfMachine();

// The GPUs that the process's container has, in the order of the PCI bus.
std::vector<int> GpusOfContainer();

// Returns the GPUs that a value of CUDA_VISIBLE_DEVICES leaves, in its order.
// An entry is a position in the container, or the start of a UUID. As in CUDA,
// the list ends before its first invalid entry.
std::vector<int> SelectGpus(const std::string& visible_devices);

std::array<uint8_t, 16> UuidOf(int gpu);
// Such as "GPU-3a5f84a9-cef3-183d-6287-acd1f61b4065".
std::string UuidTextOf(int gpu);
inline int PciBusOf(int gpu) { return 0x18 + (11 * gpu); }

// Whether `gpu` can map the memory of `other`.
inline bool CanAccess(int gpu, int other) {
  return gpu == other || MachineLinks() != Links::kNone;
}
// The two GPUs must differ.
bool HaveNvlinkPath(int gpu, int other);

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_MACHINE_H_
