// Symmetric memory on the host: allocation, and the mapping of every rank's
// range.
#ifndef COTERIE_RUNTIME_BACKENDS_HOST_MAPPING_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_MAPPING_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/bootstrap/meeting.h"
#include "runtime/core/allocation.h"
#include "runtime/core/symmetric_memory.h"

namespace coterie::host {

// Zeroed.
absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(size_t size);

// As Communicator::Map. Ranks of this process are reached at their own
// addresses.
absl::StatusOr<SymmetricMemory> MapRanges(
    Meeting& meeting, const absl::StatusOr<MemoryRange>& range);

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_MAPPING_H_
