// Builds a bootstrap group's collective steps on StoreAllGather.
#include "runtime/bootstrap/bootstrap_group.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/process_status.h"
#include "runtime/bootstrap/store_all_gather.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

// Makes waits under `config` notice when one of these processes stops or ends.
void WatchProcesses(std::map<int, pid_t> by_rank, BootstrapConfig& config) {
  config.find_stopped = [by_rank] {
    std::vector<int> stopped;
    for (const auto& [rank, process] : by_rank) {
      if (IsStopped(process)) stopped.push_back(rank);
    }
    return stopped;
  };
  config.find_dead = [by_rank = std::move(by_rank),
                      given = std::move(config.find_dead)] {
    std::vector<int> dead = given ? given() : std::vector<int>();
    if (!dead.empty()) return dead;
    for (const auto& [rank, process] : by_rank) {
      if (HasVanished(process)) dead.push_back(rank);
    }
    return dead;
  };
}

// Whether `listed` begins with the first of the `members`, and goes on with
// others of them in their order.
bool ListsOnlyMembers(const std::vector<Contribution>& listed,
                      const std::vector<Member>& members) {
  return listed.front().ranks == members.front().ranks &&
         std::ranges::includes(members, listed, {}, &Member::ranks,
                               &Contribution::ranks);
}

}  // namespace

absl::StatusOr<std::unique_ptr<BootstrapGroup>> BootstrapGroup::Join(
    BootstrapConfig config, const std::string& name,
    const std::string& shared_options, int64_t run_number,
    const WaitCheck& check) {
  // A member that has every rank does not need the framework's store.
  if (std::ssize(config.local_ranks) == config.num_ranks)
    config.store = std::make_shared<MemoryStore>();
  const auto memory_store =
      std::dynamic_pointer_cast<MemoryStore>(config.store);
  COTERIE_ASSIGN_OR_RETURN(
      config.store,
      config.store->WithDeadline(Deadline(config.timeout.get()), *config.token)
          ->OpenNamespace(name, config.local_ranks.front()));
  COTERIE_ASSIGN_OR_RETURN(
      Membership membership,
      FindMembers(config, name, shared_options, run_number, check));
  WatchProcesses(std::move(membership.visible_processes), config);

  std::string prefix = "coterie/" + membership.id;
  // A MemoryStore frees a namespace only once nobody holds it. Overlapping
  // groups of one name would hold theirs for ever, and it would grow with each.
  // So the group moves on to a namespace of its own.
  if (memory_store != nullptr) {
    COTERIE_ASSIGN_OR_RETURN(config.store,
                             memory_store->OpenNamespace(prefix, std::nullopt));
  }
  return std::unique_ptr<BootstrapGroup>(new BootstrapGroup(
      std::move(config), std::move(membership.members), std::move(prefix)));
}

bool BootstrapGroup::CrossesProcesses() const {
  return !std::ranges::all_of(members_, &Member::is_in_this_process);
}

std::string BootstrapGroup::NameOfLatestStep() const {
  return absl::StrCat(prefix_, "/", num_steps_);
}

std::string BootstrapGroup::FailureSignalKey() const {
  return NameOfLatestStep() + "/failure_signal";
}

// If the store is failing, the next step will report that.
void BootstrapGroup::SignalFailure() const {
  if (!is_failure_signalled_.exchange(true))
    config_.store->Put(FailureSignalKey(), "raised").IgnoreError();
}

bool BootstrapGroup::IsFailureSignalled() const {
  if (is_failure_signalled_ || Clock::now() < next_signal_poll_.load())
    return is_failure_signalled_;
  next_signal_poll_ = Clock::now() + config_.check_period();
  const Store::Lookup signal = config_.store->TryGet(FailureSignalKey());
  if (signal.ok() && signal->has_value()) is_failure_signalled_ = true;
  return is_failure_signalled_;
}

std::unique_ptr<BootstrapGroup> BootstrapGroup::ForRank(int rank) const {
  BootstrapConfig config = config_;
  config.local_ranks = {rank};
  std::vector<Member> members(num_ranks());
  for (const Member& member : members_) {
    for (const int each : member.ranks) {
      members[each] = {{each},
                       member.machine,
                       member.process,
                       member.is_in_this_process,
                       member.is_on_this_machine};
    }
  }
  std::unique_ptr<BootstrapGroup> group(new BootstrapGroup(
      std::move(config), std::move(members), prefix_ + "/ranks"));
  group->latest_result_ = latest_result_;
  return group;
}

absl::Status BootstrapGroup::CheckOnOneMachine(absl::string_view user) const {
  for (const Member& member : members_) {
    if (member.machine == members_[0].machine) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        user,
        " needs one machine, user and network namespace, but ranks 0 and ",
        member.ranks[0], " differ in one of those"));
  }
  return absl::OkStatus();
}

Contributions BootstrapGroup::RunStep(const Contribution& own) {
  const std::string signal_key =
      is_failure_signalled_.exchange(false) ? FailureSignalKey() : "";
  const std::optional<OpenShare> share =
      std::exchange(open_share_, std::nullopt);
  ++num_steps_;
  if (members_.size() == 1) return std::vector{own};

  StoreAllGather step(config_, NameOfLatestStep(), own.phase,
                      members_[0].ranks);
  COTERIE_ASSIGN_OR_RETURN(auto listed,
                           step.Run(own, StoreAllGather::Repeats::kOmit));
  if (!ListsOnlyMembers(listed, members_))
    return absl::DataLossError("the store lists other members than before");
  // Every member has contributed to this step, so all are done with the last.
  if (!signal_key.empty()) step.store().Forget(signal_key);
  if (leads()) {
    const std::string previous = std::exchange(
        *latest_result_, StoreAllGather::ResultKey(NameOfLatestStep()));
    if (!previous.empty()) step.store().Forget(previous);
  }

  for (const Contribution& each : listed) {
    if (share.has_value() && each.phase == share->phase && !each.status.ok())
      return std::vector{each};
  }
  if (std::ranges::count(listed, own.phase, &Contribution::phase) !=
      std::ssize(listed)) {
    COTERIE_RETURN_IF_ERROR(
        CheckAllEqual("which call they are in", members_,
                      Expand(listed, &Contribution::phase)));
  }
  return listed;
}

Contributions BootstrapGroup::Gather(
    absl::string_view phase, const absl::StatusOr<std::string>& payload) {
  COTERIE_RETURN_IF_ERROR(fatal_error_);
  Contributions listed = RunStep({local_ranks(), payload.status(),
                                  payload.value_or(""), std::string(phase)});
  if (!listed.ok())
    fatal_error_ = BlameStopped(listed.status(), config_.find_stopped());
  COTERIE_RETURN_IF_ERROR(fatal_error_);

  for (const Contribution& contribution : *listed) {
    if (contribution.status.ok()) continue;
    const absl::Status error = Annotate(
        contribution.status, absl::StrCat(FormatRanks(contribution.ranks),
                                          " failed in ", contribution.phase));
    return RanksAtFault(error).empty() ? Blame(error, contribution.ranks)
                                       : error;
  }
  return listed;
}

std::vector<std::string> BootstrapGroup::Expand(
    std::vector<Contribution> listed, std::string Contribution::* field) const {
  std::vector<std::string> values;
  values.reserve(members_.size());
  auto next = listed.begin();
  for (const Member& member : members_) {
    const bool is_listed =
        values.empty() || (next != listed.end() && next->ranks == member.ranks);
    values.push_back(is_listed ? std::move((*next++).*field)
                               : std::string(values.back()));
  }
  return values;
}

absl::StatusOr<std::vector<std::string>> BootstrapGroup::AllGather(
    absl::string_view phase, const absl::StatusOr<std::string>& payload) {
  COTERIE_ASSIGN_OR_RETURN(auto listed, Gather(phase, payload));
  return Expand(std::move(listed), &Contribution::payload);
}

absl::StatusOr<std::vector<std::string>> BootstrapGroup::AllGatherByRank(
    absl::string_view phase,
    const absl::StatusOr<std::vector<std::string>>& payloads) {
  if (!payloads.ok()) return AllGather(phase, payloads.status());
  COTERIE_ASSIGN_OR_RETURN(const auto by_member,
                           AllGather(phase, SerializeList(*payloads)));

  std::vector<std::string> by_rank(num_ranks());
  // One message serves all members, so that its entries are allocated only
  // once.
  messages::BytesList list;
  for (size_t i = 0; i < members_.size(); ++i) {
    const std::vector<int>& ranks = members_[i].ranks;
    if (!TryParseMessage(by_member[i], ranks.size(), list) ||
        list.items_size() != std::ssize(ranks))
      return DamagedValueError();
    for (int j = 0; j < list.items_size(); ++j)
      by_rank[ranks[j]] = list.items(j);
  }
  return by_rank;
}

absl::Status BootstrapGroup::Agree(absl::string_view phase,
                                   const absl::Status& status) {
  if (!status.ok()) return Gather(phase, status).status();
  return Gather(phase, "").status();
}

absl::Status BootstrapGroup::Compare(absl::string_view phase,
                                     const absl::StatusOr<std::string>& value) {
  COTERIE_ASSIGN_OR_RETURN(const auto listed, Gather(phase, value));
  if (listed.size() == 1) return absl::OkStatus();
  return CheckAllEqual(phase, members_, Expand(listed, &Contribution::payload));
}

}  // namespace coterie
