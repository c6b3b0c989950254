// Builds the requested multimems, and reuses the ones that are still valid.
#include "runtime/program/exec/multimem_registry.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

constexpr char kRegistryPhase[] = "MultimemRegistry_Build";

uint64_t AllocationIdOf(const MultimemRegistry::Key& key) {
  return key.rank->communicator().memory().AllocationIdOf({key.data, key.size});
}

}  // namespace

absl::Status MultimemRegistry::Request(const Key& key) {
  COTERIE_RETURN_IF_ERROR(CheckRange("range", {key.data, key.size}));
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(requests_, key) == 0) requests_.push_back(key);
  return absl::OkStatus();
}

absl::Status MultimemRegistry::Build() {
  std::vector<Key> requests;
  {
    const std::scoped_lock lock(mutex_);
    requests.swap(requests_);
    std::erase_if(built_, [](const auto& kept) {
      return kept.second.allocation_id != AllocationIdOf(kept.first);
    });
  }
  while (!requests.empty()) {
    const auto of_other_ranks = std::ranges::stable_partition(
        requests, [first = requests[0].rank](const Key& key) {
          return key.rank == first;
        });
    COTERIE_RETURN_IF_ERROR(Build({requests.begin(), of_other_ranks.begin()}));
    requests.erase(requests.begin(), of_other_ranks.begin());
  }
  return absl::OkStatus();
}

// This rank may have kept a multimem whose range has since moved on another
// rank. So a multimem is reused only if all ranks report the same identity.
absl::Status MultimemRegistry::Build(const std::vector<Key>& keys) {
  const std::string sizes = absl::StrJoin(
      keys, ", ",
      [](std::string* out, const Key& key) { absl::StrAppend(out, key.size); });
  std::vector<std::string> identities;
  {
    const std::scoped_lock lock(mutex_);
    for (const Key& key : keys) {
      const auto kept = built_.find(key);
      identities.push_back(kept != built_.end() ? kept->second.identity : "");
    }
  }

  std::vector<std::string> gathered;
  COTERIE_RETURN_IF_ERROR(keys[0].rank->RunHostCall(
      kRegistryPhase, [&](BootstrapGroup& bootstrap) -> absl::Status {
        COTERIE_RETURN_IF_ERROR(bootstrap.Compare(
            kRegistryPhase,
            absl::StrCat("requests for [", sizes, "] bytes and the need ",
                         NameOf(need_))));
        COTERIE_ASSIGN_OR_RETURN(
            gathered,
            bootstrap.AllGather(kRegistryPhase, SerializeList(identities)));
        return absl::OkStatus();
      }));

  std::vector<bool> is_shared(keys.size(), true);
  for (const std::string& payload : gathered) {
    COTERIE_ASSIGN_OR_RETURN(const auto theirs,
                             ParseList(payload, keys.size()));
    for (size_t i = 0; i < keys.size(); ++i) {
      if (theirs[i] != identities[i]) is_shared[i] = false;
    }
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    const Key& key = keys[i];
    std::unique_lock lock(mutex_);
    if (is_shared[i] && built_.contains(key)) continue;
    built_.erase(key);
    lock.unlock();
    COTERIE_RETURN_IF_ERROR(BuildOne(key));
  }
  return absl::OkStatus();
}

absl::Status MultimemRegistry::BuildOne(const Key& key) {
  Entry entry = {.allocation_id = AllocationIdOf(key)};
  COTERIE_ASSIGN_OR_RETURN(entry.multimem,
                           CreateMultimem(*key.rank, {key.data, key.size},
                                          static_cast<int32_t>(need_)));
  COTERIE_RETURN_IF_ERROR(
      key.rank->RunHostCall(kRegistryPhase, [&](BootstrapGroup& bootstrap) {
        entry.identity = bootstrap.NameOfLatestStep();
        return absl::OkStatus();
      }));
  const std::scoped_lock lock(mutex_);
  built_[key] = std::move(entry);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const SymmetricMemory>> MultimemRegistry::Get(
    const Key& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = built_.find(key);
  if (found != built_.end() &&
      found->second.allocation_id == AllocationIdOf(key))
    return found->second.multimem;
  return absl::NotFoundError(
      absl::StrFormat("no multimem has been requested and built for exactly %d "
                      "bytes at %p on this communicator",
                      key.size, key.data));
}

void MultimemRegistry::EndMulticastCharges() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, entry] : built_) entry.multimem->EndMulticastCharge();
}

}  // namespace coterie
