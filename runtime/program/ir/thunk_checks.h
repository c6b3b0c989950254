// The checks of a single thunk.
#ifndef COTERIE_RUNTIME_PROGRAM_IR_THUNK_CHECKS_H_
#define COTERIE_RUNTIME_PROGRAM_IR_THUNK_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/program/ir/device_groups.h"
#include "runtime/program/ir/program.pb.h"

namespace coterie {

// The parts of a program that a thunk refers to by number.
struct ProgramTables {
  absl::Span<const uint64_t> allocation_sizes;
  absl::Span<const GroupingSummary> groupings;
};

// Checks everything that does not depend on other thunks. Once a thunk has
// passed, no device can refuse the arguments of the calls that it makes.
absl::Status CheckThunk(const ProgramTables& tables, const proto::Thunk& thunk);

// Names a thunk in an error: thunks[3], thunk 7 "all-gather.3"
std::string DescribeThunkAt(size_t index, const proto::Thunk& thunk);

// The oldest format_version that can hold a thunk that has passed its checks.
uint32_t OldestFormatFor(const proto::Thunk& thunk);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_PROGRAM_IR_THUNK_CHECKS_H_
