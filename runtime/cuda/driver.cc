// Loads libcuda, checks its version, and turns its results into statuses.
#include "runtime/cuda/driver.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/status_macros.h"

namespace coterie::cuda {
namespace {

Driver functions;

// CUDA lets machine code run on every driver of the toolkit's major version.
// Only PTX needs the whole version, which Device::LoadKernel reports.
constexpr int kOldestDriver = CUDA_VERSION / 1000 * 1000;

absl::Status OldDriverError(absl::string_view found, int needed) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the NVIDIA driver is too old: this plugin needs one for CUDA ",
      FormatVersion(needed), " or newer",
      needed == 13000 ? " (release 580 or later)" : "", ", but found ", found));
}

absl::Status FindFunctions(const SharedLibrary& library) {
#define COTERIE_FIND(function) \
  COTERIE_RETURN_IF_ERROR(     \
      library.Find(COTERIE_SYMBOL_NAME(function), functions.function));
  COTERIE_FOR_EACH_DRIVER_FUNCTION(COTERIE_FIND)
#undef COTERIE_FIND
  return absl::OkStatus();
}

absl::StatusOr<DriverInfo> Load() {
  COTERIE_ASSIGN_OR_RETURN(const auto library,
                           SharedLibrary::Open("libcuda.so.1"));
  // Every driver has these functions. They come first, so that an old driver is
  // reported as such and not as a missing symbol, and only if it has a GPU.
  COTERIE_RETURN_IF_ERROR(
      library.Find("cuDriverGetVersion", functions.cuDriverGetVersion));
  COTERIE_RETURN_IF_ERROR(library.Find("cuInit", functions.cuInit));
  COTERIE_RETURN_IF_ERROR(
      library.Find("cuDeviceGetCount", functions.cuDeviceGetCount));
  COTERIE_RETURN_IF_ERROR(
      library.Find("cuGetErrorName", functions.cuGetErrorName));

  int version = 0;
  functions.cuDriverGetVersion(&version);
  const std::string description =
      absl::StrCat("CUDA ", FormatVersion(version), " from ", library.path());
  int num_devices = 0;
  const CUresult result = functions.cuInit(0);
  absl::Status status = ToStatus(result, "cuInit");
  if (status.ok()) status = COTERIE_CUDA(cuDeviceGetCount, &num_devices);

  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY ||
      (status.ok() && num_devices == 0)) {
    return absl::UnavailableError(absl::StrCat(description, " finds no GPU",
                                               status.ok() ? "" : ": ",
                                               status.message()));
  }
  // A container may bring a new libcuda that the machine's older kernel module
  // cannot serve.
  if (result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
      result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) {
    return OldDriverError(absl::StrCat("a kernel module that does not match ",
                                       description, ": ", status.message()),
                          kOldestDriver);
  }
  if (!status.ok()) return Annotate(status, description + " cannot start");
  if (version < kOldestDriver)
    return OldDriverError(description, kOldestDriver);
  status = FindFunctions(library);
  if (status.ok()) return DriverInfo{description, num_devices};
  return version < CUDA_VERSION ? OldDriverError(description, CUDA_VERSION)
                                : absl::InternalError(status.message());
}

}  // namespace

absl::StatusOr<DriverInfo> LoadDriver() {
  // The result is never destroyed, since other threads may run during exit.
  static const auto& loaded = *new absl::StatusOr<DriverInfo>(Load());
  if (!loaded.ok()) return Clone(loaded.status());
  return *loaded;
}

std::string FormatVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

const Driver& TheDriver() { return functions; }

absl::Status DriverError(CUresult result, const char* function) {
  const char* name = nullptr;
  functions.cuGetErrorName(result, &name);
  const std::string message =
      absl::StrCat(function, " failed with ",
                   name != nullptr ? name : absl::StrCat("error ", result));
  return result == CUDA_ERROR_OUT_OF_MEMORY
             ? absl::ResourceExhaustedError(message)
             : absl::InternalError(message);
}

}  // namespace coterie::cuda
