// Loads NVML, and reads a GPU's NVLinks and its paths to the other GPUs.
#include "runtime/cuda/nvml.h"

#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/per_process.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/status_macros.h"

#define COTERIE_FOR_EACH_NVML_FUNCTION(X) \
  X(nvmlDeviceGetCount_v2)                \
  X(nvmlDeviceGetHandleByIndex_v2)        \
  X(nvmlDeviceGetHandleByUUID)            \
  X(nvmlDeviceGetNvLinkRemoteDeviceType)  \
  X(nvmlDeviceGetNvLinkRemotePciInfo_v2)  \
  X(nvmlDeviceGetNvLinkState)             \
  X(nvmlDeviceGetP2PStatus)               \
  X(nvmlDeviceGetPciInfo_v3)              \
  X(nvmlDeviceGetTopologyCommonAncestor)  \
  X(nvmlErrorString)                      \
  X(nvmlInit_v2)

namespace coterie::nvml {
namespace {

struct Library {
  absl::Status ToStatus(Result result, const char* function) const {
    if (result == Result::kSuccess) return absl::OkStatus();
    return absl::UnavailableError(
        absl::StrCat(function, " failed: ", nvmlErrorString(result)));
  }

#define COTERIE_DECLARE_POINTER(function) decltype(&nvml::function) function;
  COTERIE_FOR_EACH_NVML_FUNCTION(COTERIE_DECLARE_POINTER)
#undef COTERIE_DECLARE_POINTER
};

// The plugin never calls nvmlShutdown, which leaves NVML ready for NCCL.
absl::StatusOr<Library> Load() {
  COTERIE_ASSIGN_OR_RETURN(const auto file,
                           SharedLibrary::Open("libnvidia-ml.so.1"));
  Library library = {};
#define COTERIE_FIND(function) \
  COTERIE_RETURN_IF_ERROR(file.Find(#function, library.function));
  COTERIE_FOR_EACH_NVML_FUNCTION(COTERIE_FIND)
#undef COTERIE_FIND
  COTERIE_RETURN_IF_ERROR(library.ToStatus(library.nvmlInit_v2(), "nvmlInit"));
  return library;
}

// Turns 32 hexadecimal digits into NVML's form, with groups of 8-4-4-4-12.
std::string FormatUuid(absl::string_view digits) {
  return absl::StrCat("GPU-", digits.substr(0, 8), "-", digits.substr(8, 4),
                      "-", digits.substr(12, 4), "-", digits.substr(16, 4), "-",
                      digits.substr(20));
}

uint64_t AddressIn(const PciInfo& pci) {
  return cuda::PciAddress(pci.domain, pci.bus, pci.device);
}

// A query about a link fails if the GPU has no such link, so errors are normal.
void ReadNvlinks(const Library& library, Device* device, Links& links) {
  for (unsigned link = 0; link < kMaxLinks; ++link) {
    LinkState state = LinkState::kInactive;
    RemoteType type = {};
    if (library.nvmlDeviceGetNvLinkState(device, link, &state) !=
            Result::kSuccess ||
        state != LinkState::kActive ||
        library.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type) !=
            Result::kSuccess) {
      continue;
    }
    if (type == RemoteType::kSwitch) {
      links.is_on_nvswitch = true;
      return;
    }
    if (PciInfo remote = {}; type == RemoteType::kGpu &&
                             library.nvmlDeviceGetNvLinkRemotePciInfo_v2(
                                 device, link, &remote) == Result::kSuccess) {
      links.paths[AddressIn(remote)].has_nvlink = true;
    }
  }
}

void ReadPath(const Library& library, Device* device, Device* other,
              Path& path) {
  const auto status_of = [&](P2pFeature feature) {
    P2pStatus status = P2pStatus::kUnknown;
    const Result result =
        library.nvmlDeviceGetP2PStatus(device, other, feature, &status);
    return result == Result::kSuccess ? status : P2pStatus::kUnknown;
  };
  for (const P2pFeature feature : {P2pFeature::kRead, P2pFeature::kWrite}) {
    const P2pStatus status = status_of(feature);
    if (status != P2pStatus::kOk && status != P2pStatus::kUnknown)
      path.lacks_peer_access = true;
  }
  if (status_of(P2pFeature::kNvlink) == P2pStatus::kOk) path.has_nvlink = true;
  if (Ancestor ancestor = {}; library.nvmlDeviceGetTopologyCommonAncestor(
                                  device, other, &ancestor) == Result::kSuccess)
    path.pci_ancestor = ancestor;
}

absl::StatusOr<Links> ReadLinks(const cuda::DeviceProperties& gpu) {
  COTERIE_ASSIGN_OR_RETURN(const Library library, Load());
  Device* device = nullptr;
  COTERIE_RETURN_IF_ERROR(library.ToStatus(
      library.nvmlDeviceGetHandleByUUID(FormatUuid(gpu.uuid).c_str(), &device),
      "nvmlDeviceGetHandleByUUID"));
  unsigned count = 0;
  COTERIE_RETURN_IF_ERROR(library.ToStatus(
      library.nvmlDeviceGetCount_v2(&count), "nvmlDeviceGetCount"));

  Links links;
  ReadNvlinks(library, device, links);
  // A GPU that NVML counts may be closed to this process, or broken. It is
  // skipped, because it may not belong to the clique.
  for (unsigned index = 0; index < count; ++index) {
    Device* other = nullptr;
    PciInfo pci = {};
    if (library.nvmlDeviceGetHandleByIndex_v2(index, &other) ==
            Result::kSuccess &&
        library.nvmlDeviceGetPciInfo_v3(other, &pci) == Result::kSuccess &&
        AddressIn(pci) != gpu.pci_address) {
      ReadPath(library, device, other, links.paths[AddressIn(pci)]);
    }
  }
  return links;
}

struct Answers {
  std::mutex mutex;
  std::map<std::string, absl::StatusOr<Links>> by_uuid;
};

}  // namespace

absl::StatusOr<Links> LinksOf(const cuda::DeviceProperties& gpu) {
  auto& answers = PerProcess<Answers>();
  const std::scoped_lock lock(answers.mutex);
  const auto [entry, is_new] = answers.by_uuid.try_emplace(gpu.uuid);
  absl::StatusOr<Links>& links = entry->second;
  if (is_new) links = ReadLinks(gpu);
  if (!links.ok()) return Clone(links.status());
  return *links;
}

}  // namespace coterie::nvml
