#include "runtime/bootstrap/bulletin_board.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<BulletinBoard>> BulletinBoard::Create(
    Meeting& meeting) {
  const int num_ranks = meeting.num_ranks();
  COTERIE_ASSIGN_OR_RETURN(
      SharedMapping memory,
      meeting.ShareNewMemory("sharing the clique's state",
                             sizeof(Notice) + num_ranks * sizeof(Progress)));
  return std::shared_ptr<BulletinBoard>(
      new BulletinBoard(std::move(memory), num_ranks));
}

BulletinBoard::BulletinBoard(SharedMapping memory, int num_ranks)
    : memory_(std::move(memory)),
      num_ranks_(num_ranks),
      notice_(reinterpret_cast<Notice*>(memory_.get())),
      progress_(reinterpret_cast<Progress*>(notice_ + 1)) {}

void BulletinBoard::PostFailure(const absl::Status& failure) {
  State expected = kBlank;
  if (!notice_->state.compare_exchange_strong(expected, kBeingWritten)) return;

  const std::vector<int> ranks = RanksAtFault(failure);
  notice_->code = static_cast<int32_t>(failure.code());
  notice_->num_ranks_at_fault =
      std::min(ranks.size(), std::size(notice_->ranks_at_fault));
  std::copy_n(ranks.begin(), notice_->num_ranks_at_fault,
              notice_->ranks_at_fault);
  failure.message().copy(notice_->message, sizeof notice_->message);
  // Pairs with the load in has_failure.
  notice_->state.store(kPosted, std::memory_order_release);
}

absl::Status BulletinBoard::failure() const {
  const size_t num_ranks = std::min<size_t>(notice_->num_ranks_at_fault,
                                            std::size(notice_->ranks_at_fault));
  return RebuildError(
      notice_->code,
      {notice_->message, strnlen(notice_->message, sizeof notice_->message)},
      {notice_->ranks_at_fault, notice_->ranks_at_fault + num_ranks});
}

std::vector<int> BulletinBoard::Laggards() const {
  std::vector<int> laggards;
  uint64_t fewest = UINT64_MAX;
  for (int rank = 0; rank < num_ranks_; ++rank) {
    const uint64_t launched =
        progress_[rank].num_collectives.load(std::memory_order_relaxed);
    if (launched < fewest) laggards.clear();
    fewest = std::min(fewest, launched);
    if (launched == fewest) laggards.push_back(rank);
  }
  if (std::ssize(laggards) == num_ranks_) laggards.clear();
  return laggards;
}

}  // namespace coterie
