// Builds a bootstrap group's collective steps on StoreAllGather.
#include "runtime/bootstrap/bootstrap_group.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/descriptor_socket.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/bootstrap/messages.h"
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
  COTERIE_ASSIGN_OR_RETURN(config.store, config.store->OpenNamespace(
                                             name, config.local_ranks.front()));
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

// If the store is failing, the next step will report that.
void BootstrapGroup::SignalFailure() const {
  config_.store->Put(NameOfLatestStep() + "/failure_signal", "raised")
      .IgnoreError();
}

bool BootstrapGroup::IsFailureSignalled() const {
  return config_.store->TryGet(NameOfLatestStep() + "/failure_signal")
      .value_or(std::nullopt)
      .has_value();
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
  return std::unique_ptr<BootstrapGroup>(new BootstrapGroup(
      std::move(config), std::move(members), prefix_ + "/ranks"));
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
  const std::string previous = NameOfLatestStep();
  ++num_steps_;
  if (members_.size() == 1) return std::vector{own};

  COTERIE_ASSIGN_OR_RETURN(
      auto contributions,
      StoreAllGather(config_, NameOfLatestStep(), own.phase, members_[0].ranks)
          .Run(own));
  if (!std::ranges::equal(contributions, members_, {}, &Contribution::ranks,
                          &Member::ranks)) {
    return absl::DataLossError("the store lists other members than before");
  }
  // Every member has contributed to this step, so all have read the last one.
  if (leads()) StoreAllGather(config_, previous, "").Forget(contributions);

  std::vector<std::string> phases;
  phases.reserve(contributions.size());
  for (const Contribution& contribution : contributions)
    phases.push_back(contribution.phase);
  COTERIE_RETURN_IF_ERROR(
      CheckAllEqual("which call they are in", members_, phases));
  return contributions;
}

absl::StatusOr<std::vector<std::string>> BootstrapGroup::AllGather(
    absl::string_view phase, const absl::StatusOr<std::string>& payload) {
  COTERIE_RETURN_IF_ERROR(fatal_error_);
  auto contributions = RunStep({local_ranks(), payload.status(),
                                payload.value_or(""), std::string(phase)});
  if (!contributions.ok())
    fatal_error_ = BlameStopped(contributions.status(), config_.find_stopped());
  COTERIE_RETURN_IF_ERROR(fatal_error_);

  std::vector<std::string> payloads;
  for (Contribution& contribution : *contributions) {
    if (!contribution.status.ok()) {
      const absl::Status error = Annotate(
          contribution.status,
          absl::StrCat(FormatRanks(contribution.ranks), " failed in ", phase));
      return RanksAtFault(error).empty() ? Blame(error, contribution.ranks)
                                         : error;
    }
    payloads.push_back(std::move(contribution.payload));
  }
  return payloads;
}

absl::StatusOr<std::vector<std::string>> BootstrapGroup::AllGatherByRank(
    absl::string_view phase,
    const absl::StatusOr<std::vector<std::string>>& payloads) {
  if (!payloads.ok()) return AllGather(phase, payloads.status());
  COTERIE_ASSIGN_OR_RETURN(const auto by_member,
                           AllGather(phase, SerializeList(*payloads)));

  std::vector<std::string> by_rank(num_ranks());
  for (size_t i = 0; i < members_.size(); ++i) {
    const std::vector<int>& ranks = members_[i].ranks;
    COTERIE_ASSIGN_OR_RETURN(auto items, ParseList(by_member[i], ranks.size()));
    for (size_t j = 0; j < ranks.size(); ++j)
      by_rank[ranks[j]] = std::move(items[j]);
  }
  return by_rank;
}

absl::Status BootstrapGroup::Agree(absl::string_view phase,
                                   const absl::Status& status) {
  if (!status.ok()) return AllGather(phase, status).status();
  return AllGather(phase, "").status();
}

absl::Status BootstrapGroup::Compare(absl::string_view phase,
                                     const absl::StatusOr<std::string>& value) {
  COTERIE_ASSIGN_OR_RETURN(const auto by_member, AllGather(phase, value));
  return CheckAllEqual(phase, members_, by_member);
}

absl::Status BootstrapGroup::ShareDescriptors(
    absl::string_view phase, const absl::StatusOr<std::vector<int>>& offered,
    absl::FunctionRef<absl::Status(const Member&, std::vector<UniqueFd>)>
        receive) {
  // The server runs until the final Agree, by which time all have fetched.
  std::unique_ptr<DescriptorServer> server;
  const auto open_server = [&]() -> absl::StatusOr<std::string> {
    COTERIE_RETURN_IF_ERROR(offered.status());
    if (offered->empty() ||
        std::ranges::count(members_, true, &Member::is_on_this_machine) == 1)
      return "";
    COTERIE_ASSIGN_OR_RETURN(server, DescriptorServer::Start(*offered));
    messages::DescriptorAddress address;
    address.set_name(server->address().name);
    address.set_secret(server->address().secret);
    return address.SerializeAsString();
  };
  const auto fetch = [&](const Member& member,
                         const std::string& payload) -> absl::Status {
    if (payload.empty() || !member.is_on_this_machine ||
        member.ranks == local_ranks())
      return absl::OkStatus();
    COTERIE_ASSIGN_OR_RETURN(
        const auto address, ParseMessage<messages::DescriptorAddress>(payload));
    auto descriptors = FetchDescriptors(
        {address.name(), address.secret()}, config_.timeout.get(),
        *config_.token, [&] { return config_.CheckForDeaths(); });
    if (descriptors.ok()) return receive(member, *std::move(descriptors));
    // If another rank's failure ended the wait, `member` is not to blame.
    if (!RanksAtFault(descriptors.status()).empty())
      return descriptors.status();
    return Blame(Annotate(descriptors.status(),
                          "fetching memory from " + FormatRanks(member.ranks)),
                 member.ranks);
  };

  COTERIE_ASSIGN_OR_RETURN(const auto addresses,
                           AllGather(phase, open_server()));
  absl::Status status;
  for (size_t i = 0; i < members_.size() && status.ok(); ++i) {
    status = fetch(members_[i], addresses[i]);
  }
  return Agree(phase, status);
}

absl::StatusOr<SharedMapping> BootstrapGroup::ShareNewMemory(
    absl::string_view phase, size_t size) {
  UniqueFd memory;
  SharedMapping mapping;
  const auto create = [&]() -> absl::StatusOr<std::vector<int>> {
    // The first member on the machine creates the memory.
    if (std::ranges::find(members_, true, &Member::is_on_this_machine)->ranks !=
        local_ranks())
      return std::vector<int>();
    COTERIE_ASSIGN_OR_RETURN(memory, CreateSharedMemory(size));
    COTERIE_ASSIGN_OR_RETURN(mapping, MapSharedMemory(memory.get(), size));
    return std::vector{memory.get()};
  };
  const auto map = [&](const Member&,
                       std::vector<UniqueFd> received) -> absl::Status {
    COTERIE_ASSIGN_OR_RETURN(mapping, MapSharedMemory(received[0].get(), size));
    return absl::OkStatus();
  };
  COTERIE_RETURN_IF_ERROR(ShareDescriptors(phase, create(), map));
  if (mapping == nullptr)
    return absl::DataLossError("no rank of this machine offered memory");
  return mapping;
}

}  // namespace coterie
