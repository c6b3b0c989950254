// Exchanges the ranks' ranges and descriptors, and maps each range.
#include "runtime/backends/common/range_exchange.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/backend/allocation.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

constexpr char kMappingPhase[] = "mapping memory";

absl::StatusOr<std::string> SerializeOffer(
    const absl::StatusOr<RangeOffer>& offer) {
  COTERIE_RETURN_IF_ERROR(offer.status());
  messages::RangeOffer message;
  message.set_address(reinterpret_cast<uintptr_t>(offer->data));
  message.set_size(offer->size);
  message.set_location(offer->location);
  return message.SerializeAsString();
}

}  // namespace

absl::StatusOr<SymmetricMemory> ExchangeRanges(
    BootstrapGroup& bootstrap, const absl::StatusOr<RangeOffer>& own,
    ReachRange reach) {
  COTERIE_ASSIGN_OR_RETURN(
      const auto offers,
      bootstrap.AllGather(kMappingPhase, SerializeOffer(own)));

  std::vector<UniqueFd> descriptors(offers.size());
  if (bootstrap.CrossesProcesses()) {
    std::vector<int> offered;
    if (own->descriptor.has_value()) offered.push_back(*own->descriptor);
    COTERIE_RETURN_IF_ERROR(bootstrap.ShareDescriptors(
        kMappingPhase, offered,
        [&](const Member& owner, std::vector<UniqueFd> received) {
          descriptors[owner.ranks[0]] = std::move(received[0]);
          return absl::OkStatus();
        }));
  }

  SymmetricMemory memory = {bootstrap.local_ranks()[0], own->size,
                            std::vector<std::byte*>(offers.size())};
  const auto add = [&](int rank) -> absl::Status {
    COTERIE_ASSIGN_OR_RETURN(const auto message,
                             ParseMessage<messages::RangeOffer>(offers[rank]));
    RangeOffer offer = {reinterpret_cast<std::byte*>(message.address()),
                        message.size(), message.location()};
    const Member& owner = bootstrap.members()[rank];
    if (offer.size == 0 || !owner.is_on_this_machine) return absl::OkStatus();
    if (descriptors[rank].is_valid())
      offer.descriptor = descriptors[rank].get();

    // Memory of this process needs no mapping, so hold its allocation instead.
    // This rank may still be using it after its owner has given up and freed
    // it.
    if (owner.is_in_this_process) {
      memory.resources.emplace_back(FindAllocation(offer.data, offer.size));
    }
    COTERIE_ASSIGN_OR_RETURN(memory.peers[rank],
                             rank == memory.rank
                                 ? offer.data
                                 : reach(owner, offer, memory.resources));
    return absl::OkStatus();
  };
  absl::Status status;
  for (int rank = 0; rank < bootstrap.num_ranks() && status.ok(); ++rank) {
    status = Annotate(add(rank), "reaching " + FormatRanks({rank}));
  }
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(kMappingPhase, status));
  return memory;
}

}  // namespace coterie
