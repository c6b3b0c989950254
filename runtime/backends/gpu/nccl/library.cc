// Loads NCCL, and reads its settings.
#include "runtime/backends/gpu/nccl/library.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/nccl_settings.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/status_macros.h"

namespace coterie::nccl {
namespace {

bool IsSwitchedOn(const char* name, bool by_default) {
  const std::optional<gpu::NcclSetting> setting = gpu::FindNcclSetting(name);
  if (!setting.has_value()) return by_default;
  return setting->AsInteger().value_or(by_default ? 1 : 0) != 0;
}

// NCCL's manual does not promise this behaviour, so it is trusted only in the
// versions whose code has been checked. NCCL's optional new way of enqueuing
// keeps the abort in the communicator, where a stuck call could run it.
bool DefersAborts(int version) {
  return version >= NCCL_VERSION(2, 22, 0) &&
         version < NCCL_VERSION(2, 33, 0) &&
         !IsSwitchedOn("NCCL_ENQUEUE_REARCH_ENABLE", /*by_default=*/false);
}

// Under `coterie exec`, NCCL's soname leads to Coterie's own drop-in, which
// would hand the calls back to the plugin.
absl::StatusOr<SharedLibrary> OpenRealNccl(const std::string& name) {
  COTERIE_ASSIGN_OR_RETURN(auto file, SharedLibrary::Open(name));
  const char* (*find_real)() = nullptr;
  if (!file.Find("CoterieRealNcclPath", find_real).ok()) return file;
  if (const char* real = find_real()) return SharedLibrary::Open(real);
  return absl::UnavailableError(
      absl::StrCat(file.path(), " is Coterie's drop-in, and finds no NCCL"));
}

}  // namespace

absl::Status Library::ToStatus(ncclResult_t result, const char* action) const {
  if (result == ncclSuccess || result == ncclInProgress)
    return absl::OkStatus();
  const absl::string_view detail = ncclGetLastError(nullptr);
  const std::string message =
      absl::StrCat("NCCL failed in ", action, ": ", ncclGetErrorString(result),
                   detail.empty() ? "" : "; its last warning: ", detail);
  return result == ncclRemoteError ? absl::UnavailableError(message)
                                   : absl::InternalError(message);
}

bool Library::RegistersInGraphs() const {
  return IsSwitchedOn("NCCL_GRAPH_REGISTER", /*by_default=*/true);
}

// In a graph, NCCL 2.23 always registers memory from cuMemAlloc. Later versions
// do so only on request.
bool Library::RegistersPlainMemory() const {
  return RegistersInGraphs() &&
         ((version >= NCCL_VERSION(2, 23, 0) &&
           version < NCCL_VERSION(2, 24, 0)) ||
          IsSwitchedOn("NCCL_LEGACY_CUDA_REGISTER", /*by_default=*/false));
}

absl::StatusOr<Library> LoadLibrary(const std::string& path) {
  // Since this version, a communicator can be aborted while it is connecting.
  constexpr int kOldestVersion = NCCL_VERSION(2, 18, 0);

  COTERIE_ASSIGN_OR_RETURN(const auto file,
                           OpenRealNccl(path.empty() ? "libnccl.so.2" : path));
  Library library = {};
  COTERIE_RETURN_IF_ERROR(file.Find("ncclGetVersion", library.ncclGetVersion));
  library.ncclGetVersion(&library.version);
  if (library.version < kOldestVersion) {
    return absl::UnavailableError(
        absl::StrCat(file.path(), " is older than NCCL 2.18"));
  }
  library.defers_aborts = DefersAborts(library.version);
  library.description = absl::StrCat(
      "NCCL ", library.version / 10000, ".", library.version / 100 % 100, ".",
      library.version % 100, " from ", file.path());

#define COTERIE_FIND(function) \
  COTERIE_RETURN_IF_ERROR(file.Find(#function, library.function));
  COTERIE_FOR_EACH_NCCL_FUNCTION(COTERIE_FIND)
#undef COTERIE_FIND
#define COTERIE_TRY(function) \
  file.Find(#function, library.function).IgnoreError()
  COTERIE_TRY(ncclCommWindowRegister);
  COTERIE_TRY(ncclCommWindowDeregister);
  COTERIE_TRY(ncclCommQueryProperties);
  COTERIE_TRY(ncclDevCommCreate);
  COTERIE_TRY(ncclDevCommDestroy);
  COTERIE_TRY(ncclGetPeerDevicePointer);
#undef COTERIE_TRY
  return library;
}

}  // namespace coterie::nccl
