// What a rank needs to reach the others, and to trust their frames.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_DIRECTORY_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_DIRECTORY_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/cpu/net/frame.h"

namespace coterie::cpu::net {

struct Directory {
  // Returns the entry that `rank` must pass to its peers. The entry of rank 0
  // has a new secret too.
  static std::string MakeEntry(int rank, const std::string& address);
  // `entries` are by rank. They may end after the last rank that is needed.
  static absl::StatusOr<std::shared_ptr<const Directory>> Parse(
      absl::Span<const std::string> entries);

  Secret secret;
  std::vector<std::string> addresses;  // By rank.
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_DIRECTORY_H_
