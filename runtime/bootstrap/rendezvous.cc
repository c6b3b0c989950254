// Finds a group's members in a store that may hold the values of dead jobs.
//
// Each use of a name is a numbered attempt. An attempt is closed once it has a
// result, and only then does the next one open. In an attempt, each member
// first writes a claim on its lowest rank. A follower waits for the leader's
// claim, and then the all-gather runs as usual.
//
// The open attempt that a call finds may hold claims from callers that have
// died. To tell dead claims from live ones, a member abandons the attempt. Live
// members then claim their ranks again in the next attempt, and dead members
// cannot.
//
// A member deletes its own claim once the attempt is closed. The result is
// never deleted, since later calls count the results to find the open attempt.
#include "runtime/bootstrap/rendezvous.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/process_stamp.h"
#include "runtime/bootstrap/store_all_gather.h"

namespace coterie {
namespace {

struct RankClaim {
  std::vector<int> ranks;
  // Of the claimant. A missing or damaged claim counts as a dead one.
  Liveness liveness = Liveness::kEnded;
  bool is_of_this_version = false;
};

// What a call carries from one attempt to the next.
struct RendezvousCall {
  const BootstrapConfig& config;
  const std::string& name;
  const WaitCheck& check;
  Deadline deadline{config.timeout.get()};
  // Whether the current attempt opened during this call. If so, no claim in it
  // can be left over from an earlier job.
  bool is_attempt_new = false;
  // Whether the last attempt held another claim on this rank, from a caller
  // that may be alive.
  bool suspects_duplicate = false;
};

std::string AttemptPrefix(const std::string& name, int64_t number) {
  return absl::StrCat("coterie/", name, "/", number);
}

absl::Status TwoClaimsError(int rank, absl::string_view detail) {
  return Blame(
      absl::InvalidArgumentError(absl::StrCat(
          "two live calls claim rank ", rank, detail,
          ". Give each rank to one call, and give jobs that share a store "
          "different values of the option job_id")),
      {rank});
}

// One member's part in one attempt.
class Attempt final : public StoreAllGather {
 public:
  Attempt(RendezvousCall& call, int64_t number)
      : StoreAllGather(call.config, AttemptPrefix(call.name, number),
                       "clique creation"),
        call_(call),
        rank_(call.config.local_ranks.front()),
        period_(call.config.check_period()) {
    SetDeadline(call.deadline);
  }

  // Returns nothing if the call must go on to the next attempt.
  std::optional<Contributions> Join(const Contribution& own) {
    std::optional<Contributions> gathered = ClaimAndGather(own);
    if (has_claim_ && has_result()) store_->Forget(ClaimKey(rank_));
    return gathered;
  }

 private:
  std::optional<Contributions> ClaimAndGather(const Contribution& own) {
    const absl::StatusOr<bool> is_claimed = Claim();
    if (is_claimed.ok() && !*is_claimed) {
      Contributions result = Abandon();
      // Any result closes the attempt, even an error. If there is no result,
      // the store itself has failed.
      if (!has_result()) return result;
      return std::nullopt;
    }
    Contributions gathered =
        is_claimed.ok() ? Gather(own) : Leave(is_claimed.status());
    if (was_abandoned() && !config_.token->IsCancelled()) return std::nullopt;
    if (was_abandoned()) return config_.token->status();
    return gathered;
  }

  // No release may change these keys. See protocol.h.
  std::string ClaimKey(int rank) const {
    return KeyOf(rank == 0 ? "opened" : "waiting", rank);
  }

  std::string SerializeClaim() const {
    messages::RankClaim claim;
    claim.set_machine_name(config_.machine_name);
    claim.set_process_stamp(ProcessStamp::OfThisProcess().ToString());
    claim.set_nonce(RandomToken());
    return SerializeContributions(std::vector{
        Contribution{config_.local_ranks, {}, claim.SerializeAsString()}});
  }

  RankClaim ParseClaim(const std::string& value) const {
    const Contributions parsed = ParseContributions(value, config_.num_ranks);
    if (!parsed.ok()) return {};
    const Contribution& sender = parsed->front();
    // Another protocol version's claim has no payload. A member with another
    // machine name counts as remote, so its process cannot be checked either.
    const auto claim = ParseMessage<messages::RankClaim>(sender.payload);
    const bool is_visible =
        claim.ok() && claim->machine_name() == config_.machine_name;
    return {sender.ranks,
            is_visible ? ProcessStamp::Parse(claim->process_stamp()).liveness()
                       : Liveness::kUnknown,
            sender.status.ok()};
  }

  RankClaim ReadClaim(int rank) const {
    const Store::Lookup value = store_->TryGet(ClaimKey(rank));
    return value.ok() && value->has_value() ? ParseClaim(**value) : RankClaim{};
  }

  // Claims this member's lowest rank. Returns false if the rank already has a
  // claim that may be left over from an earlier job.
  absl::StatusOr<bool> Claim() {
    COTERIE_RETURN_IF_ERROR(config_.token->status());
    // If another caller may hold this rank, give it time to claim again.
    // Otherwise the clique could form without anyone noticing the duplicate.
    const Deadline wait(std::exchange(call_.suspects_duplicate, false)
                            ? 3 * period_
                            : Duration::zero());
    COTERIE_ASSIGN_OR_RETURN(auto other, store_->TryGet(ClaimKey(rank_)));
    StorePoller poller(config_.EstimateNumMembers());
    while (!other.has_value() && !wait.HasPassed()) {
      COTERIE_RETURN_IF_ERROR(config_.token->status());
      COTERIE_ASSIGN_OR_RETURN(other,
                               poller.Poll(*store_, ClaimKey(rank_), wait));
    }
    if (!other.has_value()) {
      const std::string own = SerializeClaim();
      COTERIE_ASSIGN_OR_RETURN(other, store_->PutFirst(ClaimKey(rank_), own));
      // A damaged claim reads as empty. The rendezvous can succeed without it.
      has_claim_ = other == own || other->empty();
      if (has_claim_) return true;
    }
    const RankClaim claim = ParseClaim(*other);
    call_.suspects_duplicate =
        claim.is_of_this_version && claim.liveness != Liveness::kEnded;
    if (call_.suspects_duplicate && call_.is_attempt_new)
      return TwoClaimsError(rank_, "");
    return false;
  }

  // After an attempt was abandoned, the others need time to claim their ranks
  // again, so the call's deadline may be extended a little.
  Deadline ChooseDeadline() const {
    const Duration left = call_.deadline.time() - Clock::now();
    if (!call_.is_attempt_new) return Deadline(left);
    const Duration grace = 5 * period_;
    return Deadline(std::clamp(grace, left, left + 3 * grace));
  }

  Contributions Gather(const Contribution& own) {
    SetDeadline(ChooseDeadline());
    if (const absl::Status status = AwaitRankRelease(); !status.ok())
      return Leave(status);
    if (config_.leads()) return Run(own, Repeats::kKeep);
    StorePoller poller(config_.EstimateNumMembers());
    const Store::Lookup leader = Await(poller, ClaimKey(0));
    if (!leader.ok()) return Leave(leader.status());
    if (!leader->has_value()) return GiveUp();
    return Run(own, Repeats::kKeep);
  }

  // Another process may still hold this rank in a clique of the same name.
  // Waits briefly, since it may be about to destroy that clique or to exit.
  absl::Status AwaitRankRelease() {
    const Deadline wait(
        std::min<Duration>(config_.timeout.get(), std::chrono::seconds(2)));
    while (const std::optional<pid_t> holder = store_->FindRankHolder()) {
      COTERIE_RETURN_IF_ERROR(config_.token->status());
      if (wait.HasPassed()) {
        return TwoClaimsError(
            rank_, absl::StrCat(": process ", *holder,
                                " holds that rank of a clique with this key"));
      }
      COTERIE_ASSIGN_OR_RETURN(const auto result,
                               store_->Get(result_key_, config_.wait_slice()));
      // Leave will return the stored result in place of this error.
      if (result.has_value()) return TwoClaimsError(rank_, "");
    }
    return absl::OkStatus();
  }

  // Closes the attempt, so that this member's claim does not outlive its call.
  Contributions Leave(const absl::Status& failure) {
    // Leave the attempt open, so that every member meets the unreadable value
    // and reports it.
    if (absl::IsDataLoss(failure)) return failure;
    // A cancelled member may call again, so it lets the others keep waiting, in
    // the next attempt.
    if (!config_.token->IsCancelled()) return Publish(failure);
    Abandon().IgnoreError();
    return failure;
  }

  absl::Status WhileWaiting() override {
    if (!call_.check) return absl::OkStatus();
    return call_.check(
        [&](int rank) { return ReadClaim(rank).liveness != Liveness::kEnded; });
  }

  // Blames the ranks that have no live claim. If the leader is present, also
  // blames the ranks that have not contributed.
  Contributions BlameAbsent() override {
    std::vector<bool> is_present(config_.num_ranks);
    for (const int rank : config_.local_ranks) is_present[rank] = true;
    std::vector<int> absent;
    for (int rank = 0; rank < config_.num_ranks; ++rank) {
      if (is_present[rank]) continue;
      RankClaim claim = ReadClaim(rank);
      // Followers contribute only after they see the leader's claim, so a live
      // leader's attempt has no contribution from an earlier job.
      const bool has_live_leader = is_present[0];
      if (claim.liveness == Liveness::kEnded ||
          (has_live_leader && !HasContributed(rank))) {
        absent.push_back(rank);
        continue;
      }
      // The claim may be a dead job's. Only a new attempt can tell.
      if (claim.liveness == Liveness::kUnknown && !has_live_leader &&
          !call_.is_attempt_new)
        return Abandon();
      for (const int each : claim.ranks) is_present[each] = true;
      if (rank == 0) leader_ranks_ = std::move(claim.ranks);
    }
    return Publish(ErrorForAbsent(std::move(absent)));
  }

  RendezvousCall& call_;
  const int rank_;
  // How long a waiting member may take to see that the attempt is closed.
  const Duration period_;
  bool has_claim_ = false;
};

}  // namespace

Contributions Rendezvous(const BootstrapConfig& config, const std::string& name,
                         const Contribution& own, const WaitCheck& check) {
  RendezvousCall call = {config, name, check};
  const auto store = config.store->WithDeadline(call.deadline, *config.token);
  COTERIE_ASSIGN_OR_RETURN(
      int64_t number, store->FindFirstUnused([&](int64_t each) {
        return StoreAllGather::ResultKey(AttemptPrefix(name, each));
      }));
  for (;; ++number, call.is_attempt_new = true) {
    if (auto gathered = Attempt(call, number).Join(own))
      return *std::move(gathered);
  }
}

}  // namespace coterie
