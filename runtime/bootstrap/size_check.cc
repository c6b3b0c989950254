// Implements the leader's and the followers' sides of a SizeCheck.
#include "runtime/bootstrap/size_check.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

absl::Status SizeMismatchError(int leaders_size, int rank, int size) {
  return Blame(
      absl::FailedPreconditionError(absl::StrCat(
          "ranks disagree about the size of the clique, and wait for each "
          "other: rank 0 has ",
          leaders_size, " ranks; rank ", rank, " has ", size, " ranks")),
      {rank});
}

}  // namespace

SizeCheck::SizeCheck(const BootstrapConfig& config, std::string family)
    : config_(config), family_("sizes/" + std::move(family)) {}

absl::Status SizeCheck::Poll(HasArrived has_arrived) {
  if (store_ == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(
        const auto opened,
        config_.store->WithDeadline(deadline_, *config_.token)
            ->OpenNamespace(family_, std::nullopt));
    store_ = opened->WithDeadline(deadline_, *config_.token);
    COTERIE_ASSIGN_OR_RETURN(number_, store_->FindFirstUnused([&](int64_t n) {
      return KeyOf(n, "announcement");
    }));
    // The latest announcement may be from a leader that is still waiting.
    if (!config_.leads()) number_ = std::max<int64_t>(number_ - 1, 0);
  }
  return config_.leads() ? PollAsLeader(has_arrived)
                         : PollAsFollower(has_arrived);
}

absl::Status SizeCheck::PollAsLeader(HasArrived has_arrived) {
  if (!has_announced_) {
    messages::SizeAnnouncement announcement;
    announcement.set_num_ranks(config_.num_ranks);
    announcement.set_nonce(RandomToken());
    const std::string own = announcement.SerializeAsString();
    COTERIE_ASSIGN_OR_RETURN(
        const std::string stored,
        store_->PutFirst(KeyOf(number_, "announcement"), own));
    has_announced_ = stored == own;
    if (!has_announced_) ++number_;
    return absl::OkStatus();
  }
  COTERIE_ASSIGN_OR_RETURN(const auto value,
                           store_->TryGet(KeyOf(number_, "objection")));
  // The clique may still form, so a damaged objection counts as none.
  const auto objection =
      ParseMessage<messages::SizeObjection>(value.value_or(""));
  if (!objection.ok()) return absl::OkStatus();
  const int rank = objection->rank();
  // If another call has brought that rank to this clique, nobody is deadlocked.
  if (rank < 0 || rank >= config_.num_ranks || has_arrived(rank) ||
      std::ranges::binary_search(config_.local_ranks, rank))
    return absl::OkStatus();
  COTERIE_RETURN_IF_ERROR(store_->Put(KeyOf(number_, "confirmation"), "yes"));
  return SizeMismatchError(config_.num_ranks, rank, objection->num_ranks());
}

absl::Status SizeCheck::PollAsFollower(HasArrived has_arrived) {
  const int rank = config_.local_ranks.front();
  if (disputed_size_.has_value()) {
    COTERIE_ASSIGN_OR_RETURN(
        const auto confirmation,
        store_->TryGet(KeyOf(number_ - 1, "confirmation")));
    if (confirmation.has_value())
      return SizeMismatchError(*disputed_size_, rank, config_.num_ranks);
  }
  COTERIE_ASSIGN_OR_RETURN(const auto value,
                           store_->TryGet(KeyOf(number_, "announcement")));
  if (!value.has_value()) return absl::OkStatus();
  const int64_t number = number_++;
  disputed_size_.reset();
  const auto announcement = ParseMessage<messages::SizeAnnouncement>(*value);
  if (!announcement.ok()) return absl::OkStatus();
  const int size = announcement->num_ranks();
  if (size == config_.num_ranks || size <= rank || has_arrived(0))
    return absl::OkStatus();
  // An announcement that is already confirmed belongs to an earlier call.
  COTERIE_ASSIGN_OR_RETURN(const auto outcome,
                           store_->TryGet(KeyOf(number, "confirmation")));
  if (outcome.has_value()) return absl::OkStatus();
  disputed_size_ = size;
  messages::SizeObjection objection;
  objection.set_rank(rank);
  objection.set_num_ranks(config_.num_ranks);
  return store_->Put(KeyOf(number, "objection"), objection.SerializeAsString());
}

std::string SizeCheck::KeyOf(int64_t announcement, const char* kind) const {
  return absl::StrCat("coterie/", family_, "/", announcement, "/", kind);
}

}  // namespace coterie
