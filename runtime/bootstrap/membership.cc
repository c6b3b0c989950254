// Exchanges and checks each member's description of itself.
#include "runtime/bootstrap/membership.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

absl::StatusOr<Membership> ReadMembership(
    const std::vector<Contribution>& contributions,
    const messages::MemberInfo& own, const std::vector<int>& own_ranks) {
  Membership membership;
  // By member, the options that differ from this member's.
  std::map<size_t, std::string> other_options;
  std::vector<std::string> runs;
  bool includes_self = false;
  membership.members.reserve(contributions.size());
  // One message serves all members, so that its fields are allocated only once.
  messages::MemberInfo info;
  for (const Contribution& contribution : contributions) {
    const std::vector<int>& ranks = contribution.ranks;
    if (!contribution.status.ok())
      return Blame(Annotate(contribution.status, FormatRanks(ranks)), ranks);
    if (!TryParseMessage(contribution.payload, /*max_entries=*/0, info))
      return DamagedValueError();
    const Member& member = membership.members.emplace_back(
        Member{.ranks = ranks,
               .machine = info.machine(),
               .process = info.process(),
               .is_in_this_process = info.process() == own.process(),
               .is_on_this_machine = info.machine() == own.machine()});
    if (member.is_on_this_machine && !member.is_in_this_process &&
        info.pid_namespace() == own.pid_namespace()) {
      for (const int rank : ranks)
        membership.visible_processes[rank] = info.pid();
    }
    if (info.shared_options() != own.shared_options())
      other_options[membership.members.size() - 1] = info.shared_options();
    if (info.run_number() != 0)
      runs.push_back(absl::StrCat("run number ", info.run_number()));
    includes_self = includes_self || info.nonce() == own.nonce();
    if (membership.id.empty()) membership.id = info.nonce();
  }
  if (!includes_self) {
    return Blame(absl::InvalidArgumentError(
                     absl::StrCat("another call has ", FormatRanks(own_ranks),
                                  " in its local_ranks too")),
                 own_ranks);
  }
  if (!other_options.empty()) {
    std::vector<std::string> options(membership.members.size(),
                                     own.shared_options());
    for (const auto& [index, text] : other_options) options[index] = text;
    return CheckAllEqual("their options", membership.members, options);
  }
  if (runs.size() == membership.members.size()) {
    COTERIE_RETURN_IF_ERROR(
        CheckAllEqual("which run needs the clique", membership.members, runs));
  }
  return membership;
}

}  // namespace

absl::StatusOr<Membership> FindMembers(const BootstrapConfig& config,
                                       const std::string& name,
                                       const std::string& shared_options,
                                       int64_t run_number,
                                       const WaitCheck& check) {
  const absl::StatusOr<std::string> machine = MachineName();
  messages::MemberInfo own;
  own.set_nonce(RandomToken());
  own.set_machine(absl::StrCat(machine.value_or(""), "/", config.machine_name));
  own.set_process(ProcessName());
  own.set_pid_namespace(ProcessIdSpace());
  own.set_pid(getpid());
  own.set_shared_options(shared_options);
  own.set_run_number(run_number);

  std::vector<Contribution> contributions = {
      {config.local_ranks, machine.status(), own.SerializeAsString()}};
  if (std::ssize(config.local_ranks) < config.num_ranks) {
    COTERIE_ASSIGN_OR_RETURN(contributions,
                             Rendezvous(config, name, contributions[0], check));
  }
  return ReadMembership(contributions, own, config.local_ranks);
}

absl::Status CheckAllEqual(absl::string_view subject,
                           const std::vector<Member>& members,
                           const std::vector<std::string>& values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values))
    return absl::OkStatus();
  std::vector<std::string> by_rank;
  for (size_t i = 0; i < members.size(); ++i) {
    const std::vector<int>& ranks = members[i].ranks;
    by_rank.resize(std::max<size_t>(by_rank.size(), ranks.back() + 1));
    for (const int rank : ranks) by_rank[rank] = values[i];
  }
  return DisagreementError(subject, by_rank);
}

}  // namespace coterie
