// Implements WaitState's lists, of which the blockers are under a seqlock.
#include "runtime/fault/wait_state.h"

#include <algorithm>
#include <iterator>
#include <thread>

#include "runtime/base/blame.h"

namespace coterie {
namespace {

void StoreRanks(absl::Span<const int> ascending, std::atomic<uint64_t>& mask,
                RankList& above_mask) {
  uint64_t bits = 0;
  for (; !ascending.empty() && ascending[0] < 64; ascending.remove_prefix(1))
    bits |= uint64_t{1} << ascending[0];
  mask = bits;
  above_mask.Set(ascending);
}

std::vector<int> LoadRanks(uint64_t mask, const RankList& above_mask) {
  std::vector<int> ranks = RanksInMask(mask);
  for (const int rank : above_mask.Get()) ranks.push_back(rank);
  return ranks;
}

}  // namespace

void RankList::Set(absl::Span<const int> ranks) {
  const size_t count = std::min(ranks.size(), kCapacity);
  for (size_t i = 0; i < count; ++i) ranks_[i] = ranks[i];
  size_ = count;
}

std::vector<int> RankList::Get() const {
  std::vector<int> ranks(ranks_, ranks_ + std::min<size_t>(size_, kCapacity));
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

void WaitState::SetAwaitedRanks(absl::Span<const int> ranks) {
  StoreRanks(ranks, awaited_, awaited_above_mask_);
}

void WaitState::SetRanksAwaitedInTransfers(absl::Span<const int> ranks) {
  StoreRanks(ranks, awaited_in_transfers_, awaited_in_transfers_above_mask_);
}

std::vector<int> WaitState::RanksAwaitedInTransfers() const {
  return LoadRanks(awaited_in_transfers_, awaited_in_transfers_above_mask_);
}

std::vector<int> WaitState::AwaitedRanks() const {
  std::vector<int> ranks;
  std::ranges::set_union(LoadRanks(awaited_, awaited_above_mask_),
                         RanksAwaitedInTransfers(), std::back_inserter(ranks));
  return ranks;
}

void WaitState::set_blockers(
    const std::optional<std::vector<Blocker>>& blockers) {
  if (!blockers.has_value() && !has_blockers_) return;
  ++version_;
  has_blockers_ = blockers.has_value();
  if (blockers.has_value()) {
    const size_t count = std::min(blockers->size(), kMaxBlockers);
    num_blockers_ = count;
    for (size_t i = 0; i < count; ++i) {
      const Blocker& blocker = (*blockers)[i];
      blockers_[i].device = blocker.device;
      blockers_[i].process = blocker.process;
      blockers_[i].num_hops = blocker.num_hops;
      blockers_[i].is_certain = blocker.is_certain;
    }
  }
  ++version_;
}

std::optional<std::vector<Blocker>> WaitState::blockers() const {
  // The retries are bounded, since the writer may have been stopped or killed
  // in the middle of a write.
  constexpr int kMaxAttempts = 100;
  for (int attempt = 0; attempt < kMaxAttempts && has_blockers_; ++attempt) {
    const uint32_t version = version_;
    std::vector<Blocker> list;
    for (const BlockerCell& cell :
         absl::MakeConstSpan(blockers_).subspan(0, num_blockers_))
      list.push_back(
          {cell.device, cell.process, cell.num_hops, cell.is_certain});
    if (version % 2 == 0 && version == version_) return list;
    std::this_thread::yield();
  }
  return std::nullopt;
}

}  // namespace coterie
