#include "plugin/adapters.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"

namespace coterie::plugin {

absl::Status NullError(const char* field) {
  return absl::InvalidArgumentError(absl::StrCat(field, " is null"));
}

absl::Status InheritedError(const char* field) {
  return absl::FailedPreconditionError(absl::StrCat(
      field,
      " was made before a fork, and only the parent process can use it"));
}

absl::Status ShortStructError(const char* type, size_t size, size_t least) {
  return absl::InvalidArgumentError(
      absl::StrCat(type, ".struct_size is ", size, ", but must be at least ",
                   least, "; set it to ", type, "_STRUCT_SIZE"));
}

absl::StatusOr<Duration> TimeoutOf(int64_t timeout_ms) {
  using std::chrono::milliseconds;
  if (timeout_ms < 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "timeout_ms is ", timeout_ms, ", but must not be negative"));
  }
  if (timeout_ms == 0) return kForever;
  return std::min(milliseconds(timeout_ms),
                  duration_cast<milliseconds>(kForever));
}

absl::StatusOr<LaunchTarget> TargetOf(const Coterie_Launch& launch) {
  if (launch.stream == nullptr)
    return LaunchTarget{nullptr, launch.cuda_stream};
  if (launch.cuda_stream != nullptr) {
    return absl::InvalidArgumentError(
        "launch.stream and launch.cuda_stream are both set");
  }
  COTERIE_RETURN_IF_ERROR(CheckHandle("launch.stream", launch.stream));
  return LaunchTarget{launch.stream->stream.get()};
}

Coterie_KernelArgument ToC(const KernelArgument& argument) {
  static_assert(COTERIE_KERNEL_ABI_COTERIE ==
                    static_cast<int>(KernelAbi::kCoterie) &&
                COTERIE_KERNEL_ABI_NCCL == static_cast<int>(KernelAbi::kNccl));
  return {argument.data(), argument.size(),
          static_cast<Coterie_KernelAbi>(argument.abi()), argument.version()};
}

std::vector<Coterie_Capability> ToC(
    const std::vector<Capability>& capabilities) {
  std::vector<Coterie_Capability> view;
  view.reserve(capabilities.size());
  for (const Capability& capability : capabilities) {
    view.push_back({capability.name.c_str(), capability.detail.c_str(),
                    capability.available});
  }
  return view;
}

}  // namespace coterie::plugin
