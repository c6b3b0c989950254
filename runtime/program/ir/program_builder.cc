// Checks each part of a program, and appends it to the message.
#include "runtime/program/ir/program_builder.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "coterie/program_limits.h"
#include "runtime/base/blame.h"
#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/program/ir/thunk_checks.h"

namespace coterie {

absl::StatusOr<ProgramBuilder> ProgramBuilder::Create(proto::Program header) {
  ProgramBuilder builder;
  COTERIE_ASSIGN_OR_RETURN(builder.assignment_, DeviceAssignment::Of(header));
  builder.message_ = std::move(header);
  builder.message_.set_format_version(1);  // Until a thunk needs a newer one.
  return builder;
}

absl::StatusOr<int32_t> ProgramBuilder::Add(proto::Grouping grouping) {
  std::string saved = grouping.SerializeAsString();
  if (const auto known = numbers_.find(saved); known != numbers_.end())
    return known->second;
  if (groupings_.size() == COTERIE_PROGRAM_MAX_GROUPINGS)
    return Refuse("the program has reached the limit of ", groupings_.size(),
                  " groupings");
  COTERIE_ASSIGN_OR_RETURN(const GroupingSummary summary,
                           CheckGrouping(assignment_, grouping));
  numbers_.emplace(std::move(saved), groupings_.size());
  groupings_.push_back(summary);
  *message_.add_groupings() = std::move(grouping);
  return static_cast<int32_t>(groupings_.size() - 1);
}

absl::Status ProgramBuilder::Add(proto::Thunk thunk) {
  const int index = message_.thunks_size();
  if (index == COTERIE_PROGRAM_MAX_THUNKS)
    return Refuse("the program has reached the limit of ", index, " thunks");
  const absl::Status status =
      CheckThunk({message_.allocation_sizes(), groupings_}, thunk);
  if (!status.ok()) return Annotate(status, DescribeThunkAt(index, thunk));
  if (thunk.collective().has_async_id()) ++num_starts_;
  message_.set_format_version(
      std::max(message_.format_version(), OldestFormatFor(thunk)));
  *message_.add_thunks() = std::move(thunk);
  return absl::OkStatus();
}

// Goes through the loader, so that every program that builds can be loaded.
absl::StatusOr<std::shared_ptr<const Program>> ProgramBuilder::Build() const {
  if (const size_t size = message_.ByteSizeLong();
      size > COTERIE_PROGRAM_MAX_BYTES)
    return Refuse("the program has ", size, " bytes, but the limit is ",
                  COTERIE_PROGRAM_MAX_BYTES);
  return Program::Load(message_.SerializeAsString());
}

}  // namespace coterie
