// Implements the leader's and the followers' sides of a StoreAllGather.
#include "runtime/bootstrap/store_all_gather.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

// These three words are frozen, although the code has other names for them.
// The rendezvous uses them between members of different releases, so no release
// may change them. See protocol.h.
constexpr char kContributionKey[] = "answer";
constexpr char kResultKey[] = "verdict";
constexpr absl::string_view kAbandoned = "abandoned";

// In a larger group, the members that give up elect one to find who is missing.
constexpr int kMostMembersThatAllSearch = 64;

bool IsRepeat(const Contribution& previous, const Contribution& next) {
  return previous.status.ok() && next.status.ok() &&
         previous.payload == next.payload && previous.phase == next.phase;
}

}  // namespace

StoreAllGather::StoreAllGather(const BootstrapConfig& config,
                               std::string prefix, std::string phase,
                               std::vector<int> leader_ranks)
    : config_(config),
      prefix_(std::move(prefix)),
      phase_(std::move(phase)),
      result_key_(ResultKey(prefix_)),
      deadline_(config.timeout.get()),
      store_(config.store->WithDeadline(deadline_, *config.token)),
      leader_ranks_(std::move(leader_ranks)) {}

std::string StoreAllGather::ResultKey(const std::string& prefix) {
  return absl::StrCat(prefix, "/", kResultKey);
}

void StoreAllGather::SetDeadline(const Deadline& deadline) {
  deadline_ = deadline;
  store_ = config_.store->WithDeadline(deadline_, *config_.token);
}

Contributions StoreAllGather::Run(const Contribution& contribution,
                                  Repeats repeats) {
  if (config_.leads()) return Lead(contribution, repeats);
  Contributions result = Follow(contribution);
  // A member that still searches the contributions may now miss this one. But
  // it cannot write another result, so it returns the same result too.
  if (has_result_)
    store_->Forget(KeyOf(kContributionKey, contribution.ranks.front()));
  return result;
}

Contributions StoreAllGather::Follow(const Contribution& own) {
  COTERIE_RETURN_IF_ERROR(
      store_->Put(KeyOf(kContributionKey, own.ranks.front()),
                  SerializeContributions(std::vector{own})));
  StorePoller poller(config_.EstimateNumMembers());
  poller.SkipFirstPoll();
  const Store::Lookup result = Await(poller, result_key_);
  if (!result.ok()) return Publish(result.status());
  if (result->has_value()) return ReadResult(**result);
  return GiveUp();
}

Contributions StoreAllGather::Lead(const Contribution& own, Repeats repeats) {
  std::vector<Contribution> contributions = {own};
  std::vector<bool> is_present(config_.num_ranks);
  StorePoller poller(/*num_waiters=*/1);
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
    if (first == config_.num_ranks) break;

    const Store::Lookup value = Await(poller, KeyOf(kContributionKey, first));
    if (!value.ok()) return Publish(value.status());
    if (!value->has_value()) return GiveUp();
    Contributions next = ParseContributions(**value, config_.num_ranks);
    if (!next.ok()) {
      return Publish(
          Blame(Annotate(next.status(), FormatRanks({first})), {first}));
    }
    contributions.push_back(std::move(next->front()));
  }
  if (repeats == Repeats::kOmit) {
    contributions.erase(std::ranges::unique(contributions, IsRepeat).begin(),
                        contributions.end());
  }
  return Publish(std::move(contributions));
}

Contributions StoreAllGather::Publish(const Contributions& result) {
  const auto stored =
      store_->PutFirst(result_key_, SerializeContributions(result));
  if (stored.ok()) return ReadResult(*stored);
  return result.ok() ? stored.status() : result;
}

Contributions StoreAllGather::Abandon() {
  COTERIE_ASSIGN_OR_RETURN(const std::string stored,
                           store_->PutFirst(result_key_, kAbandoned));
  return ReadResult(stored);
}

Contributions StoreAllGather::ReadResult(const std::string& value) {
  has_result_ = true;
  if (value != kAbandoned) return ParseContributions(value, config_.num_ranks);
  was_abandoned_ = true;
  return absl::AbortedError("the ranks have moved on to another attempt");
}

Store::Lookup StoreAllGather::Await(StorePoller& poller,
                                    const std::string& key) {
  while (true) {
    Store::Lookup found = poller.Poll(*store_, key, deadline_);
    if (!found.ok() || found->has_value()) return found;
    COTERIE_RETURN_IF_ERROR(config_.token->status());
    if (next_death_check_.HasPassed()) {
      COTERIE_RETURN_IF_ERROR(config_.CheckForDeaths());
      next_death_check_ = Deadline(kDeathCheckPeriod);
    }
    if (deadline_.HasPassed()) return std::nullopt;
    // A store in memory can be asked at every turn.
    const bool is_check_due = next_check_.HasPassed();
    if (key != result_key_ &&
        (is_check_due || store_->waiting() == Store::Waiting::kInMemory)) {
      COTERIE_ASSIGN_OR_RETURN(const auto result, store_->TryGet(result_key_));
      if (result.has_value()) return std::nullopt;
    }
    if (!is_check_due) continue;
    next_check_ = Deadline(config_.check_period());
    COTERIE_RETURN_IF_ERROR(WhileWaiting());
  }
}

bool StoreAllGather::HasContributed(int rank) const {
  return store_->TryGet(KeyOf(kContributionKey, rank))
      .value_or(std::nullopt)
      .has_value();
}

Contributions StoreAllGather::GiveUp() {
  if (const auto result = store_->TryGet(result_key_);
      result.ok() && result->has_value())
    return ReadResult(**result);
  return config_.EstimateNumMembers() > kMostMembersThatAllSearch
             ? GiveUpInTurn()
             : BlameAbsent();
}

// BlameAbsent reads a key of each member. If a thousand members did that at one
// deadline, the store would be busy for a minute.
Contributions StoreAllGather::GiveUpInTurn() {
  const std::string key = prefix_ + "/searcher";
  const std::string own = RandomToken();
  COTERIE_ASSIGN_OR_RETURN(const std::string searcher,
                           store_->PutFirst(key, own));
  // The others search too if the searcher seems to have died.
  const Deadline wait_deadline(searcher == own ? Duration::zero()
                                               : 30 * config_.wait_slice());
  for (StorePoller poller(config_.EstimateNumMembers());
       !wait_deadline.HasPassed();) {
    COTERIE_RETURN_IF_ERROR(config_.token->status());
    COTERIE_ASSIGN_OR_RETURN(const auto result,
                             poller.Poll(*store_, result_key_, wait_deadline));
    if (result.has_value()) return ReadResult(*result);
  }
  Contributions result = BlameAbsent();
  store_->Forget(key);
  return result;
}

Contributions StoreAllGather::BlameAbsent() {
  std::vector<bool> is_present(config_.num_ranks);
  const auto mark_present = [&](const std::vector<int>& ranks) {
    for (const int rank : ranks) is_present[rank] = true;
  };
  mark_present(config_.local_ranks);
  mark_present(leader_ranks_);

  std::vector<int> absent;
  for (int rank = 0; rank < config_.num_ranks; ++rank) {
    if (is_present[rank]) continue;
    const Store::Lookup value = store_->TryGet(KeyOf(kContributionKey, rank));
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
