// A stand-in for libnvidia-ml.so.1, which describes the machine of
// fake_machine.h. Like NVML, it ignores CUDA_VISIBLE_DEVICES.
//
//   FAKE_NVML_FAIL=function    that function fails.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "runtime/cuda/nvml_api.h"
#include "tests/support/fakes/fake_cuda.h"
#include "tests/support/fakes/fake_machine.h"

namespace coterie::nvml {

struct Device {};

namespace {

using fake::Links;

constexpr unsigned kLinksOfGpu = 18;

std::array<Device, fake::kMaxDevices> handles;
std::atomic<bool> is_initialized = false;

int GpuOfHandle(const Device* device) {
  return static_cast<int>(device - handles.data());
}

bool IsFailing(std::string_view function) {
  const char* failing = std::getenv("FAKE_NVML_FAIL");
  return failing != nullptr && function == failing;
}

Result Admit(std::string_view function) {
  if (!is_initialized) return Result::kUninitialized;
  return IsFailing(function) ? Result::kNotSupported : Result::kSuccess;
}

// Returns the GPU at the far end of each active link. Where that is a switch,
// the entry is -1.
std::vector<int> FarEndsOf(const Device* device) {
  if (fake::MachineLinks() == Links::kNvSwitch)
    return std::vector<int>(kLinksOfGpu, -1);
  const int gpu = GpuOfHandle(device);
  std::vector<int> ends;
  for (int other = 0; other < fake::NumGpusOfMachine(); ++other) {
    if (other != gpu && fake::HaveNvlinkPath(gpu, other)) ends.push_back(other);
  }
  return ends;
}

Result AdmitLink(std::string_view function, const Device* device,
                 unsigned link) {
  const Result admitted = Admit(function);
  if (admitted != Result::kSuccess) return admitted;
  if (FarEndsOf(device).empty()) return Result::kNotSupported;
  return link < kLinksOfGpu ? Result::kSuccess : Result::kInvalidArgument;
}

// A switch has no address that the process may know.
PciInfo PciInfoOf(int gpu) {
  if (gpu < 0) return {.domain = 0xffffffff, .bus = 0xff, .device = 0xff};
  return {.bus = static_cast<unsigned>(fake::PciBusOf(gpu))};
}

}  // namespace

#define COTERIE_ADMIT(...)                                               \
  if (const Result admitted = __VA_ARGS__; admitted != Result::kSuccess) \
  return admitted

// NOLINTBEGIN(readability-identifier-naming): NVML's own names.
Result nvmlInit_v2() {
  if (IsFailing(__func__)) return Result::kDriverNotLoaded;
  is_initialized = true;
  return Result::kSuccess;
}

const char* nvmlErrorString(Result result) {
  return result == Result::kDriverNotLoaded ? "Driver Not Loaded"
         : result == Result::kNotSupported  ? "Not Supported"
         : result == Result::kNotFound      ? "Not Found"
                                            : "Unknown Error";
}

Result nvmlDeviceGetCount_v2(unsigned* count) {
  COTERIE_ADMIT(Admit(__func__));
  *count = fake::GpusOfContainer().size();
  return Result::kSuccess;
}

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device) {
  COTERIE_ADMIT(Admit(__func__));
  const std::vector<int> gpus = fake::GpusOfContainer();
  if (index >= gpus.size()) return Result::kInvalidArgument;
  *device = &handles.at(gpus[index]);
  return Result::kSuccess;
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device** device) {
  COTERIE_ADMIT(Admit(__func__));
  const std::vector<int> gpus = fake::GpusOfContainer();
  const auto found = std::ranges::find(gpus, uuid, fake::UuidTextOf);
  if (found == gpus.end()) return Result::kNotFound;
  *device = &handles.at(*found);
  return Result::kSuccess;
}

Result nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci) {
  COTERIE_ADMIT(Admit(__func__));
  *pci = PciInfoOf(GpuOfHandle(device));
  return Result::kSuccess;
}

Result nvmlDeviceGetP2PStatus(Device* device, Device* other, P2pFeature feature,
                              P2pStatus* status) {
  COTERIE_ADMIT(Admit(__func__));
  const auto holds =
      feature == P2pFeature::kNvlink ? fake::HaveNvlinkPath : fake::CanAccess;
  *status = holds(GpuOfHandle(device), GpuOfHandle(other))
                ? P2pStatus::kOk
                : P2pStatus::kNotSupported;
  return Result::kSuccess;
}

// NVLink does not show here: its GPUs are on the PCI bus too.
Result nvmlDeviceGetTopologyCommonAncestor(Device* device, Device* other,
                                           Ancestor* ancestor) {
  COTERIE_ADMIT(Admit(__func__));
  const Links links = fake::MachineLinks();
  *ancestor = device == other                   ? Ancestor::kBoard
              : links == Links::kPcieSwitch     ? Ancestor::kSwitch
              : links == Links::kPcieHostBridge ? Ancestor::kHostBridge
                                                : Ancestor::kSystem;
  return Result::kSuccess;
}

Result nvmlDeviceGetNvLinkState(Device* device, unsigned link,
                                LinkState* state) {
  COTERIE_ADMIT(AdmitLink(__func__, device, link));
  *state = link < FarEndsOf(device).size() ? LinkState::kActive
                                           : LinkState::kInactive;
  return Result::kSuccess;
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, unsigned link,
                                           RemoteType* type) {
  COTERIE_ADMIT(AdmitLink(__func__, device, link));
  const std::vector<int> ends = FarEndsOf(device);
  if (link >= ends.size()) return Result::kNotSupported;
  *type = ends[link] < 0 ? RemoteType::kSwitch : RemoteType::kGpu;
  return Result::kSuccess;
}

Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned link,
                                           PciInfo* pci) {
  COTERIE_ADMIT(AdmitLink(__func__, device, link));
  const std::vector<int> ends = FarEndsOf(device);
  if (link >= ends.size()) return Result::kNotSupported;
  *pci = PciInfoOf(ends[link]);
  return Result::kSuccess;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace coterie::nvml
