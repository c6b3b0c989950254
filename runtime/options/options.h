// A client's options. docs/options.md describes them to users.
#ifndef COTERIE_RUNTIME_OPTIONS_OPTIONS_H_
#define COTERIE_RUNTIME_OPTIONS_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/base/deadline.h"
#include "runtime/base/logger.h"
#include "runtime/tuning/algorithm_table.h"

namespace coterie {

enum class BackendKind : uint8_t { kAuto, kHost, kPeer, kNccl, kCuda };

const char* NameOf(BackendKind backend);

// The range of the option `timeout`, and of Clique_SetTimeout.
inline constexpr std::chrono::milliseconds kMinTimeout{1};
inline constexpr std::chrono::milliseconds kMaxTimeout =
    std::chrono::hours(8760);

struct Options : TuningOptions {
  BackendKind backend = BackendKind::kAuto;
  // The timeout that a clique starts with, unless it has a parent.
  Duration timeout = std::chrono::minutes(10);
  bool check_calls = true;
  bool graph_mixing = true;
  // Whether a rank that only sends may leave a short collective on `host`
  // before the other ranks have begun it. Ranks may differ in this.
  bool run_ahead = true;
  // Whether symmetric memory and multimems may use NVLink multicast (NVLS).
  bool multicast = true;
  std::string tuning_file;
  std::string nccl_library;
  std::string ucx_library;
  std::string pmix_library;
  std::string network_interface;
  std::string store_directory;
  std::string job_id;
  std::string flight_record_directory;
  std::string machine_name;
  LogLevel log_level = LogLevel::kWarning;
};

struct NamedValue {
  absl::string_view name;
  absl::string_view value;
};

// Takes each option from `given`, or else from its COTERIE_* environment
// variable. Also reads the tuning file.
absl::StatusOr<Options> ParseOptions(absl::Span<const NamedValue> given);

// Returns the options that every rank of a clique must share, as text that the
// ranks can compare.
std::string SharedOptionsOf(const Options& options);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_OPTIONS_OPTIONS_H_
