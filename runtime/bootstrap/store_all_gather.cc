// Implements the leader's and the followers' sides of a StoreAllGather.
#include "runtime/bootstrap/store_all_gather.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

// The rendezvous uses these three too, so no release may change them. See
// protocol.h.
constexpr char kContributionKey[] = "answer";
constexpr char kResultKey[] = "verdict";
constexpr absl::string_view kAbandoned = "abandoned";

}  // namespace

StoreAllGather::StoreAllGather(const BootstrapConfig& config,
                               std::string prefix, std::string phase,
                               std::vector<int> leader_ranks)
    : config_(config),
      prefix_(std::move(prefix)),
      phase_(std::move(phase)),
      result_key_(ResultKey(prefix_)),
      deadline_(config.timeout.get()),
      wait_slice_(config.wait_slice()),
      leader_ranks_(std::move(leader_ranks)) {}

std::string StoreAllGather::ResultKey(const std::string& prefix) {
  return absl::StrCat(prefix, "/", kResultKey);
}

Contributions StoreAllGather::Run(const Contribution& contribution) {
  if (config_.leads()) return Lead(contribution);

  COTERIE_RETURN_IF_ERROR(
      config_.store->Put(KeyOf(kContributionKey, contribution.ranks.front()),
                         SerializeContributions(std::vector{contribution})));
  const Store::Lookup result = Await(result_key_);
  if (!result.ok()) return Publish(result.status());
  if (result->has_value()) return ReadResult(**result);
  return GiveUp();
}

Contributions StoreAllGather::Lead(const Contribution& own) {
  std::vector<Contribution> contributions = {own};
  std::vector<bool> is_present(config_.num_ranks);
  for (int first = 0;;) {
    for (const int rank : contributions.back().ranks) {
      if (is_present[rank]) {
        return Publish(
            Blame(absl::InvalidArgumentError(absl::StrCat(
                      "rank ", rank, " is in the local_ranks of two calls")),
                  {rank}));
      }
      is_present[rank] = true;
    }
    // A member writes under its lowest rank, which is the first one not seen.
    while (first < config_.num_ranks && is_present[first]) ++first;
    if (first == config_.num_ranks) return Publish(contributions);

    const Store::Lookup value =
        Await(KeyOf(kContributionKey, first), &result_key_);
    if (!value.ok()) return Publish(value.status());
    if (!value->has_value()) return GiveUp();
    Contributions next = ParseContributions(**value, config_.num_ranks);
    if (!next.ok()) {
      return Publish(
          Blame(Annotate(next.status(), FormatRanks({first})), {first}));
    }
    contributions.push_back(std::move(next->front()));
  }
}

Contributions StoreAllGather::Publish(const Contributions& result) {
  const auto stored =
      config_.store->PutFirst(result_key_, SerializeContributions(result));
  if (stored.ok()) return ReadResult(*stored);
  return result.ok() ? stored.status() : result;
}

Contributions StoreAllGather::Abandon() {
  COTERIE_ASSIGN_OR_RETURN(const std::string stored,
                           config_.store->PutFirst(result_key_, kAbandoned));
  return ReadResult(stored);
}

Contributions StoreAllGather::ReadResult(const std::string& value) {
  if (value != kAbandoned) return ParseContributions(value, config_.num_ranks);
  was_abandoned_ = true;
  return absl::AbortedError("the ranks have moved on to another attempt");
}

void StoreAllGather::Forget(
    const std::vector<Contribution>& contributions) const {
  for (const Contribution& contribution : contributions)
    config_.store->Forget(KeyOf(kContributionKey, contribution.ranks.front()));
  config_.store->Forget(result_key_);
}

Store::Lookup StoreAllGather::Await(const std::string& key,
                                    const std::string* or_else) {
  while (true) {
    Store::Lookup found =
        config_.store->Get(key, deadline_.RemainingUpTo(wait_slice_));
    if (!found.ok() || found->has_value()) return found;
    COTERIE_RETURN_IF_ERROR(config_.token->status());
    COTERIE_RETURN_IF_ERROR(config_.CheckForDeaths());
    if (deadline_.HasPassed()) return std::nullopt;
    COTERIE_ASSIGN_OR_RETURN(const bool is_over, WhileWaiting());
    if (is_over) return std::nullopt;
    if (or_else != nullptr) {
      COTERIE_ASSIGN_OR_RETURN(const auto other,
                               config_.store->TryGet(*or_else));
      if (other.has_value()) return std::nullopt;
    }
  }
}

bool StoreAllGather::HasContributed(int rank) const {
  return config_.store->TryGet(KeyOf(kContributionKey, rank))
      .value_or(std::nullopt)
      .has_value();
}

Contributions StoreAllGather::GiveUp() {
  std::vector<bool> is_present(config_.num_ranks);
  const auto mark_present = [&](const std::vector<int>& ranks) {
    for (const int rank : ranks) is_present[rank] = true;
  };
  mark_present(config_.local_ranks);
  mark_present(leader_ranks_);

  std::vector<int> absent;
  for (int rank = 0; rank < config_.num_ranks; ++rank) {
    if (is_present[rank]) continue;
    const Store::Lookup value =
        config_.store->TryGet(KeyOf(kContributionKey, rank));
    if (value.ok() && value->has_value()) {
      const Contributions contributions =
          ParseContributions(**value, config_.num_ranks);
      if (contributions.ok()) mark_present(contributions->front().ranks);
    }
    if (!is_present[rank]) absent.push_back(rank);
  }
  return Publish(ErrorForAbsent(std::move(absent)));
}

absl::Status StoreAllGather::ErrorForAbsent(std::vector<int> absent) const {
  // If every follower has contributed, the leader is the missing member.
  if (absent.empty() && !config_.leads()) absent = leader_ranks_;
  return AbsenceError(config_.local_ranks.front(), phase_, deadline_.timeout(),
                      std::move(absent), config_.num_ranks);
}

std::string StoreAllGather::KeyOf(const char* kind, int rank) const {
  return absl::StrCat(prefix_, "/", kind, "/", rank);
}

}  // namespace coterie
