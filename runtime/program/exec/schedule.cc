// Finds a device's cliques in a program, and creates its thunks.
#include "runtime/program/exec/schedule.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/program/exec/async_thunks.h"
#include "runtime/program/exec/collective_thunk.h"
#include "runtime/program/exec/metadata_thunk.h"
#include "runtime/program/ir/thunk_checks.h"

namespace coterie {
namespace {

class Scheduler {
 public:
  Scheduler(const Program& program, const ExecutorPlan& plan)
      : program_(program), plan_(plan) {}

  // `position` is this device's index in the program's assignment.
  absl::Status CreateBindings(uint32_t position, int max_ranks) {
    // Maps each grouping in use to whether a group of one device still needs a
    // clique. Metadata thunks do, and so do collectives with a norm, since the
    // others only copy there.
    std::map<uint32_t, bool> in_use;
    for (const proto::Thunk& thunk : program_.message().thunks()) {
      if (thunk.has_collective())
        in_use[thunk.collective().grouping()] |=
            thunk.collective().has_rms_norm();
      if (thunk.has_metadata()) in_use[thunk.metadata().grouping()] = true;
    }
    for (const auto& [number, needs_clique_when_alone] : in_use) {
      const GroupingSummary& summary = program_.groupings()[number];
      if (std::cmp_greater(summary.most_devices, max_ranks)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "groupings[", number, "] has a group of ", summary.most_devices,
            " devices, but the backend takes at most ", max_ranks, " ranks"));
      }
      const std::vector<DeviceGroup> groups = ResolveGroups(
          program_.assignment(), program_.message().groupings(number));
      COTERIE_ASSIGN_OR_RETURN(auto grouping, ClaimForSplit(groups, summary));
      for (const DeviceGroup& group : groups) {
        const auto own = std::ranges::find(group, position);
        if (own == group.end() ||
            (group.size() == 1 && !needs_clique_when_alone))
          continue;
        COTERIE_ASSIGN_OR_RETURN(
            binding_by_grouping_[number],
            BindingFor(group, own - group.begin(), grouping));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddThunk(const proto::Thunk& message) {
    COTERIE_ASSIGN_OR_RETURN(std::unique_ptr<Thunk> thunk, MakeThunk(message));
    if (message.collective().has_async_id())
      thunk = std::make_unique<StartThunk>(
          message, std::move(thunk), TakeMark(message.collective().async_id()));
    schedule_.thunks.push_back(std::move(thunk));
    schedule_.may_bind = schedule_.may_bind || message.has_metadata() ||
                         message.collective().use_symmetric_buffer() ||
                         message.collective().p2p_memcpy_enabled();
    return absl::OkStatus();
  }

  Schedule Finish() { return std::move(schedule_); }

 private:
  absl::StatusOr<CliqueKey> KeyOf(const DeviceGroup& group) const {
    std::vector<int64_t> devices;
    std::vector<uint64_t> incarnations;
    for (const uint32_t position : group) {
      devices.push_back(program_.assignment().devices[position]);
      if (!plan_.incarnations.empty())
        incarnations.push_back(plan_.incarnations[position]);
    }
    return CliqueKey::Create(std::move(devices), {}, plan_.communication_id,
                             std::move(incarnations));
  }

  // Returns the Grouping with which the groups can be split from a larger
  // clique, or null if they cannot be. Every device must take part in a split,
  // and a device that is alone may not request a clique. Also, each clique can
  // belong to only one Grouping.
  absl::StatusOr<std::shared_ptr<const Grouping>> ClaimForSplit(
      const std::vector<DeviceGroup>& groups, const GroupingSummary& summary) {
    if (groups.size() == 1 || summary.fewest_devices == 1 ||
        std::ranges::any_of(groups, [&](const DeviceGroup& group) {
          return claimed_.contains(group);
        }))
      return nullptr;
    claimed_.insert(groups.begin(), groups.end());
    std::vector<CliqueKey> keys;
    for (const DeviceGroup& group : groups) {
      COTERIE_ASSIGN_OR_RETURN(CliqueKey key, KeyOf(group));
      keys.push_back(std::move(key));
    }
    return std::make_shared<Grouping>(std::move(keys));
  }

  absl::StatusOr<CliqueBinding*> BindingFor(
      const DeviceGroup& group, int rank,
      const std::shared_ptr<const Grouping>& grouping) {
    const auto [known, is_new] =
        binding_indices_.try_emplace(group, schedule_.bindings.size());
    if (is_new) {
      COTERIE_ASSIGN_OR_RETURN(const CliqueKey key, KeyOf(group));
      schedule_.bindings.push_back(std::make_unique<CliqueBinding>(
          key.ForOwnerOf(plan_.local_devices), rank));
      schedule_.requests.push_back({schedule_.bindings.back()->key()});
    }
    if (grouping != nullptr)
      schedule_.requests[known->second].groups = grouping;
    return schedule_.bindings[known->second].get();
  }

  absl::StatusOr<std::unique_ptr<Thunk>> MakeThunk(
      const proto::Thunk& message) {
    if (message.has_collective()) {
      CliqueBinding* binding =
          binding_by_grouping_[message.collective().grouping()];
      if (binding != nullptr && binding->key().num_ranks() == 1 &&
          !message.collective().has_rms_norm())
        binding = nullptr;
      if (binding != nullptr && message.collective().p2p_memcpy_enabled() &&
          std::ssize(binding->key().local_ranks()) ==
              binding->key().num_ranks())
        return std::make_unique<PeerCopyGatherThunk>(message, binding);
      return std::make_unique<CollectiveThunk>(message, binding);
    }
    if (message.has_done())
      return std::make_unique<DoneThunk>(message,
                                         ReturnMark(message.done().async_id()));
    if (message.has_metadata())
      return std::make_unique<MetadataThunk>(
          message, binding_by_grouping_[message.metadata().grouping()]);
    const auto callback = plan_.callbacks.find(message.call().name());
    if (callback != plan_.callbacks.end())
      return std::make_unique<CallThunk>(message, callback->second);
    return absl::InvalidArgumentError(absl::StrCat(
        "callbacks lacks \"", absl::Utf8SafeCEscape(message.call().name()),
        "\", which is called by ",
        DescribeThunkAt(schedule_.thunks.size(), message)));
  }

  int TakeMark(uint64_t event) {
    if (free_marks_.empty()) {
      schedule_.num_marks = std::max(schedule_.num_marks, kForkMark + 1);
      free_marks_.push_back(schedule_.num_marks++);
    }
    const int mark = marks_by_event_[event] = free_marks_.back();
    free_marks_.pop_back();
    return mark;
  }

  int ReturnMark(uint64_t event) {
    return free_marks_.emplace_back(marks_by_event_.extract(event).mapped());
  }

  const Program& program_;
  const ExecutorPlan& plan_;
  Schedule schedule_;
  std::set<DeviceGroup> claimed_;
  std::map<DeviceGroup, size_t> binding_indices_;
  std::map<uint32_t, CliqueBinding*> binding_by_grouping_;
  std::map<uint64_t, int> marks_by_event_;
  std::vector<int> free_marks_;
};

absl::Status CheckLocalDevices(const DeviceAssignment& assignment,
                               const ExecutorPlan& plan) {
  std::set<int64_t> unknown = plan.local_devices;
  for (const int64_t device : assignment.devices) unknown.erase(device);
  if (!unknown.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("local_devices has ", *unknown.begin(),
                     ", which is not one of the program's"));
  }
  if (plan.local_devices.contains(plan.device)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("device is ", plan.device, ", which local_devices lacks"));
}

}  // namespace

absl::StatusOr<Schedule> Schedule::Create(const Program& program,
                                          const ExecutorPlan& plan,
                                          int max_ranks) {
  const std::vector<int64_t>& devices = program.assignment().devices;
  const auto own = std::ranges::find(devices, plan.device);
  if (own == devices.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "device is ", plan.device, ", which is not one of the program's"));
  }
  COTERIE_RETURN_IF_ERROR(CheckLocalDevices(program.assignment(), plan));
  Scheduler scheduler(program, plan);
  COTERIE_RETURN_IF_ERROR(
      scheduler.CreateBindings(own - devices.begin(), max_ranks));
  for (const proto::Thunk& thunk : program.message().thunks())
    COTERIE_RETURN_IF_ERROR(scheduler.AddThunk(thunk));
  return scheduler.Finish();
}

}  // namespace coterie
