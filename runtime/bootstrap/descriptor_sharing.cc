// The steps of a bootstrap group that pass descriptors and share memory.
#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/bootstrap/descriptor_socket.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

bool HasMachineWithTwoMembers(const std::vector<Member>& members) {
  std::unordered_set<std::string_view> machines;
  return std::ranges::any_of(members, [&](const Member& member) {
    return !machines.insert(member.machine).second;
  });
}

}  // namespace

absl::Status BootstrapGroup::PassDescriptors(
    absl::string_view phase, const absl::StatusOr<std::vector<int>>& offered,
    ReceiveDescriptors receive, std::unique_ptr<DescriptorServer>& server,
    absl::Status& own_outcome) {
  if (!HasMachineWithTwoMembers(members_)) {
    own_outcome = offered.status();
    return fatal_error_;
  }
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
  for (size_t i = 0; i < members_.size() && own_outcome.ok(); ++i)
    own_outcome = fetch(members_[i], addresses[i]);
  return absl::OkStatus();
}

absl::Status BootstrapGroup::ShareDescriptors(
    absl::string_view phase, const absl::StatusOr<std::vector<int>>& offered,
    ReceiveDescriptors receive) {
  // The server runs until the final Agree, by which time all have fetched.
  std::unique_ptr<DescriptorServer> server;
  absl::Status outcome;
  COTERIE_RETURN_IF_ERROR(
      PassDescriptors(phase, offered, receive, server, outcome));
  return Agree(phase, outcome);
}

absl::StatusOr<SharedMapping> BootstrapGroup::ShareNewMemory(
    absl::string_view phase, size_t size) {
  OpenShare share = {std::string(phase)};
  UniqueFd& memory = share.memory;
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
  absl::Status outcome;
  COTERIE_RETURN_IF_ERROR(
      PassDescriptors(phase, create(), map, share.server, outcome));
  if (outcome.ok() && mapping == nullptr)
    outcome = absl::DataLossError("no rank of this machine offered memory");
  open_share_ = std::move(share);
  // This meets the next step of the members that have succeeded.
  if (!outcome.ok()) return Agree(phase, outcome);
  return mapping;
}

}  // namespace coterie
