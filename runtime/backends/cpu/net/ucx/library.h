// Loads UCX at run time, and keeps it from changing the process.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_LIBRARY_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_LIBRARY_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/backends/cpu/net/ucx/ucx_api.h"

namespace coterie::ucx {

// The functions of a libucp that has been loaded. It is never unloaded.
struct Library {
  static constexpr unsigned kOldestMinorVersion = 13;

  // Loads `path`, or libucp.so.0 if that is empty. Thread-safe.
  static absl::StatusOr<const Library*> Load(const std::string& path);

  // Returns OK, or an error such as "UCX cannot `action`: No such device".
  absl::Status Check(Status status, absl::string_view action) const;

#define COTERIE_DECLARE(name, Result, parameters) Result(*name) parameters;
  COTERIE_FOR_EACH_UCX_FUNCTION(COTERIE_DECLARE)
#undef COTERIE_DECLARE

  unsigned minor_version;
  std::string version;  // Such as "1.13.1".
};

}  // namespace coterie::ucx

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_LIBRARY_H_
