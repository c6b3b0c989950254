// Reads NCCL's settings, such as NCCL_NVLS_ENABLE, as NCCL itself finds them.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_NCCL_SETTINGS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_NCCL_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace coterie::gpu {

struct NcclSetting {
  // Returns the number that NCCL takes `value` for, or nothing if NCCL would
  // keep its default. NCCL reads a leading number in C's notation, so "0x10" is
  // 16, and a word such as "true" is 0.
  std::optional<int64_t> AsInteger() const;

  std::string value;
  std::string source;  // "the environment", or the path of a file.
};

// Returns the first definition of the variable `name` in these places:
//
//   1. the environment;
//   2. the file that NCCL_CONF_FILE names, or else ~/.nccl.conf;
//   3. /etc/nccl.conf.
//
// An empty value counts as a definition, and hides later ones. Each call reads
// the files again. It needs no NCCL, and never changes the environment.
std::optional<NcclSetting> FindNcclSetting(absl::string_view name);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_NCCL_SETTINGS_H_
