// Parses a saved program, and runs the checks in order.
#include "runtime/program/ir/program.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "coterie/program_limits.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/program/ir/refusal.h"
#include "runtime/program/ir/schedule_checks.h"
#include "runtime/program/ir/thunk_checks.h"
#include "runtime/program/ir/wire_limits.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<const Program>> Program::Load(
    absl::string_view bytes, absl::Span<const int64_t> devices) {
  COTERIE_RETURN_IF_ERROR(CheckWireLimits(bytes));
  std::shared_ptr<Program> program(new Program);
  if (!program->message_->ParseFromArray(bytes.data(),
                                         static_cast<int>(bytes.size())))
    return Refuse("the program is damaged");
  if (!devices.empty())
    program->message_->mutable_devices()->Assign(devices.begin(),
                                                 devices.end());
  COTERIE_RETURN_IF_ERROR(program->Check());
  // Whatever is saved must load again. The saved form can be larger than
  // `bytes`, because saving packs every list and includes the new devices.
  if (const size_t size = program->message_->ByteSizeLong();
      size > COTERIE_PROGRAM_MAX_BYTES)
    return Refuse("the program would be saved in ", size,
                  " bytes, but the limit is ", COTERIE_PROGRAM_MAX_BYTES);
  return program;
}

absl::Status Program::Check() {
  const proto::Program& program = *message_;
  COTERIE_RETURN_IF_ERROR(
      Annotate(CheckNoUnknownFields(program), "the program"));
  COTERIE_ASSIGN_OR_RETURN(assignment_, DeviceAssignment::Of(program));
  for (const proto::Grouping& grouping : program.groupings()) {
    const absl::StatusOr<GroupingSummary> summary =
        CheckGrouping(assignment_, grouping);
    if (!summary.ok())
      return Annotate(summary.status(),
                      absl::StrCat("groupings[", groupings_.size(), "]"));
    groupings_.push_back(*summary);
  }
  for (int index = 0; index < program.thunks_size(); ++index) {
    const proto::Thunk& thunk = program.thunks(index);
    const absl::Status status =
        CheckThunk({program.allocation_sizes(), groupings_}, thunk);
    if (!status.ok()) return Annotate(status, DescribeThunkAt(index, thunk));
    if (OldestFormatFor(thunk) > program.format_version()) {
      return Refuse(DescribeThunkAt(index, thunk), " needs format_version ",
                    OldestFormatFor(thunk), ", but the program has ",
                    program.format_version());
    }
  }
  return CheckSchedule(program);
}

}  // namespace coterie
