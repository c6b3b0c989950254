// Errors that name the ranks at fault.
#ifndef COTERIE_RUNTIME_BASE_BLAME_H_
#define COTERIE_RUNTIME_BASE_BLAME_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace coterie {

// `status`, which is an error, with `ranks` as its ranks at fault. They replace
// any earlier ranks and devices, unless `ranks` is empty.
absl::Status Blame(absl::Status status, std::vector<int> ranks);

// Ascending.
std::vector<int> RanksAtFault(const absl::Status& status);

// `status`, with `devices` as the global ids of its devices at fault. They may
// lie outside the clique that has failed, so that no rank stands for them.
absl::Status WithDevicesAtFault(absl::Status status,
                                std::vector<int64_t> devices);

// `status`, with the global device ids of its ranks at fault, unless it has
// devices at fault already. `devices` gives the id of each rank of the clique.
absl::Status BlameDevices(absl::Status status,
                          absl::Span<const int64_t> devices);

// Ascending.
std::vector<int64_t> DevicesAtFault(const absl::Status& status);

// `news` as the failure of a clique of `devices`, when `cause` has happened
// outside that clique. The devices at fault are those of `cause`, and the ranks
// at fault are those that the clique has of these devices.
absl::Status PassOnBlame(const absl::Status& cause, absl::string_view news,
                         absl::Span<const int64_t> devices);

// `status`, with a message that begins by naming its devices at fault. This is
// for callers who do not know the ranks of the clique that has failed.
absl::Status NameDevicesAtFault(const absl::Status& status);

// Says that the ranks at fault of `status` wait for each other.
absl::Status MarkAsDeadlock(absl::Status status);
bool IsDeadlock(const absl::Status& status);

// Says which rank's wait has reached its deadline. Other processes are not
// told of this.
absl::Status WithWaiter(absl::Status status, int rank);
std::optional<int> WaiterOf(const absl::Status& status);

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

// "device 2" or "devices 1, 3", cut short in the same way.
std::string FormatDevices(absl::Span<const int64_t> ascending_devices);

// Bit r of `mask` stands for rank r.
std::vector<int> RanksInMask(uint64_t mask);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_BLAME_H_
