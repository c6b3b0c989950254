// Chooses and opens a backend, and lists what the machine supports.
#include "runtime/client/catalog.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/host/host_backend.h"
#include "runtime/client/gpu_catalog.h"

namespace coterie {

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Options& options,
                                                     const Logger& logger) {
  if (options.backend == BackendKind::kHost) return cpu::CreateHostBackend();

  const bool is_auto = options.backend == BackendKind::kAuto;
  if (is_auto) options.backend = BackendKind::kCuda;
  auto backend = OpenGpuBackend(options.backend, options);
  if (backend.ok()) return backend;
  const absl::Status& reason = backend.status();
  if (!is_auto) {
    return absl::UnavailableError(
        absl::StrCat("the backend ", NameOf(options.backend),
                     " is not available: ", reason.message()));
  }
  // The program may well have GPU memory, which `host` would crash on.
  if (absl::IsFailedPrecondition(reason)) {
    return absl::UnavailableError(absl::StrCat(
        reason.message(), ". Update the driver, or run on the CPU with the ",
        "option backend=host (COTERIE_BACKEND=host)"));
  }
  if (absl::IsUnavailable(reason)) {
    logger.Log(LogLevel::kInfo, "using the backend host: ", reason.message());
  } else {
    logger.WarnOnce("using the backend host: ", reason.message());
  }
  options.backend = BackendKind::kHost;
  return cpu::CreateHostBackend();
}

std::vector<Capability> SurveyMachine(const Options& options) {
  std::vector<Capability> found = {
      {"backend.host", "shared memory, and UCX between machines", true}};
  for (const auto& [kind, purpose] :
       {std::pair{BackendKind::kPeer,
                  "Coterie's kernels, for GPUs on one machine"},
        std::pair{BackendKind::kNccl, "NCCL, for GPUs anywhere"},
        std::pair{BackendKind::kCuda, "peer or nccl, chosen for each call"}}) {
    const std::string name = absl::StrCat("backend.", NameOf(kind));
    const absl::Status opened = OpenGpuBackend(kind, options).status();
    found.push_back(opened.ok() ? Capability{name, purpose, true}
                                : Missing(name, opened));
  }
  found.push_back({"simd", cpu::InstructionSetName(), true});
  for (Capability& capability : SurveyGpus(options)) {
    found.push_back(std::move(capability));
  }
  return found;
}

}  // namespace coterie
