// The part of the C interface of NVML, NVIDIA's management library, that the
// plugin uses. The compiler's wheels have no nvml.h, and NVML keeps these
// numbers and layouts stable.
#ifndef COTERIE_RUNTIME_CUDA_NVML_API_H_
#define COTERIE_RUNTIME_CUDA_NVML_API_H_

namespace coterie::nvml {

// Each type's comment gives its name in nvml.h.

struct Device;  // What an nvmlDevice_t points to.

// nvmlReturn_t.
enum class Result : int {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kDriverNotLoaded = 9,
};

// nvmlPciInfo_t.
struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  char bus_id[32];
};

// nvmlGpuTopologyLevel_t: the closest thing that two GPUs share.
enum class Ancestor : int {
  kBoard = 0,
  kSwitch = 10,
  kSwitches = 20,
  kHostBridge = 30,
  kNumaNode = 40,
  kSystem = 50,
};

// nvmlGpuP2PCapsIndex_t and nvmlGpuP2PStatus_t.
enum class P2pFeature : int { kRead = 0, kWrite = 1, kNvlink = 2 };
enum class P2pStatus : int { kOk = 0, kNotSupported = 5, kUnknown = 6 };

// nvmlEnableState_t and nvmlIntNvLinkDeviceType_t.
enum class LinkState : int { kInactive = 0, kActive = 1 };
enum class RemoteType : int { kGpu = 0, kSwitch = 2 };

inline constexpr unsigned kMaxLinks = 36;  // NVML_NVLINK_MAX_LINKS.

// The plugin loads these at run time, and takes only their types from here.
// NOLINTBEGIN(readability-identifier-naming): NVML's own names.
extern "C" {
Result nvmlInit_v2();
const char* nvmlErrorString(Result result);
Result nvmlDeviceGetCount_v2(unsigned* count);
Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device);
Result nvmlDeviceGetHandleByUUID(const char* uuid, Device** device);
Result nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci);
Result nvmlDeviceGetP2PStatus(Device* device, Device* other, P2pFeature feature,
                              P2pStatus* status);
Result nvmlDeviceGetTopologyCommonAncestor(Device* device, Device* other,
                                           Ancestor* ancestor);
Result nvmlDeviceGetNvLinkState(Device* device, unsigned link,
                                LinkState* state);
Result nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, unsigned link,
                                           RemoteType* type);
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned link,
                                           PciInfo* pci);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace coterie::nvml

#endif  // COTERIE_RUNTIME_CUDA_NVML_API_H_
