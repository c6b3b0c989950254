// Errors that name the ranks at fault.
#ifndef COTERIE_RUNTIME_BASE_BLAME_H_
#define COTERIE_RUNTIME_BASE_BLAME_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace coterie {

// `status`, which is an error, with `ranks` as its ranks at fault.
absl::Status Blame(absl::Status status, std::vector<int> ranks);

// Ascending.
std::vector<int> RanksAtFault(const absl::Status& status);

// `status`, with the global device ids of its ranks at fault. `devices` gives
// the id of each rank of the clique that has failed.
absl::Status BlameDevices(absl::Status status,
                          absl::Span<const int64_t> devices);

// Ascending. Empty unless BlameDevices has added them.
std::vector<int64_t> DevicesAtFault(const absl::Status& status);

// An error from another process, whose code may be anything.
absl::Status RebuildError(int64_t code, absl::string_view message,
                          std::vector<int> ranks_at_fault);

// `status` with "`context`: " before its message.
absl::Status Annotate(const absl::Status& status, absl::string_view context);

// A copy that shares nothing with `status`. Abseil counts references in code
// that ThreadSanitizer cannot see, so a status that threads share is cloned.
absl::Status Clone(const absl::Status& status);

// "rank 2", "ranks 1, 3" or "ranks 0-7, 9", cut short if very long.
std::string FormatRanks(absl::Span<const int> ascending_ranks);

// Bit r of `mask` stands for rank r.
std::vector<int> RanksInMask(uint64_t mask);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_BLAME_H_
