// Assembles the `peer`, `nccl` and `cuda` backends from their transports.
#include "runtime/client/gpu_catalog.h"

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/gpu_backend.h"
#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/backends/gpu/nccl/nccl_connector.h"
#include "runtime/backends/gpu/peer/kernels/layout.h"
#include "runtime/backends/gpu/peer/peer_connector.h"
#include "runtime/backends/gpu/router/router.h"
#include "runtime/base/status_macros.h"
#include "runtime/cuda/device.h"

namespace coterie {
namespace {

// Users turn NCCL's direct access between GPUs off where it hangs or loses
// data, and `peer` would do the same there.
absl::StatusOr<gpu::Transports> ConnectPeerIfAllowed(
    gpu::TransportSetup& setup) {
  const Topology& topology = *setup.clique.topology;
  if (!topology.is_p2p_disabled()) return peer::Connect(setup);
  return absl::FailedPreconditionError(
      absl::StrCat("peer needs direct access between the GPUs, but ",
                   topology.why_p2p_is_disabled()));
}

Capability SurveyDevice(int ordinal) {
  const auto device = cuda::QueryDevice(ordinal);
  const std::string name = absl::StrCat("device.", ordinal);
  if (!device.ok()) return Missing(name, device.status());
  return {name,
          absl::StrCat(device->name, ", sm_", device->major_capability,
                       device->minor_capability, ", ",
                       device->num_multiprocessors, " multiprocessors"),
          true};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenGpuBackend(
    BackendKind kind, const Options& options) {
  COTERIE_RETURN_IF_ERROR(cuda::LoadDriver().status());
  if (kind == BackendKind::kPeer) {
    return gpu::CreateBackend(ConnectPeerIfAllowed, peer::kMaxRanks);
  }
  if (kind == BackendKind::kNccl) {
    COTERIE_RETURN_IF_ERROR(nccl::LoadLibrary(options.nccl_library).status());
    return gpu::CreateBackend(nccl::Connect, kMaxCliqueSize);
  }
  return gpu::CreateBackend(
      router::Between(ConnectPeerIfAllowed, nccl::Connect), kMaxCliqueSize);
}

std::vector<Capability> SurveyGpus(const Options& options) {
  const auto driver = cuda::LoadDriver();
  const auto nccl = nccl::LoadLibrary(options.nccl_library);
  std::vector<Capability> found = {
      driver.ok() ? Capability{"library.cuda", driver->description, true}
                  : Missing("library.cuda", driver.status()),
      nccl.ok() ? Capability{"library.nccl", nccl->description, true}
                : Missing("library.nccl", nccl.status())};
  for (int ordinal = 0; driver.ok() && ordinal < driver->num_devices;
       ++ordinal) {
    found.push_back(SurveyDevice(ordinal));
  }
  return found;
}

}  // namespace coterie
