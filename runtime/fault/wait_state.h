// What each rank is waiting for, as the other ranks of its machine can see it.
#ifndef COTERIE_RUNTIME_FAULT_WAIT_STATE_H_
#define COTERIE_RUNTIME_FAULT_WAIT_STATE_H_

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"

namespace coterie {

// A device at the end of a chain of waits that leads through other cliques. If
// device A waits in one clique for B, and B waits in another clique for C,
// which is late, then C is a blocker of both A and B.
struct Blocker {
  auto operator<=>(const Blocker&) const = default;

  int64_t device;  // The global device id.
  // A hash of the name of the device's process, or 0 if that is unknown.
  uint32_t process;
  // How many times this entry has been passed from one clique to the next. The
  // count is limited, or else cliques that wait for each other would pass a
  // stale entry around for ever.
  uint16_t num_hops;
  // False if the device is only one of several that may be the late one.
  bool is_certain;
};

// A few ranks, in shared memory. A reader may see a mix of two lists.
class RankList {
 public:
  static constexpr size_t kCapacity = 8;

  // Keeps the first kCapacity of `ranks`.
  void Set(absl::Span<const int> ranks);
  // Returns them in ascending order.
  std::vector<int> Get() const;
  bool empty() const { return size_ == 0; }

 private:
  std::atomic<uint32_t> size_;
  std::atomic<int32_t> ranks_[kCapacity];
};

// What one rank is waiting for at this moment, in memory that the machine's
// other ranks can read. They follow these states to find the cause of a missed
// deadline. Zeroed memory is a valid WaitState. Thread-safe, and never waits.
// No setter allocates.
class WaitState {
 public:
  static constexpr size_t kMaxBlockers = 64;

  // A mask of the ranks that Coterie's own algorithms are waiting for.
  void set_awaited(uint64_t mask) { awaited_ = mask; }
  // The same for tagged transfers, in which other threads may wait meanwhile. A
  // GPU has none, and shows its waits for signals here.
  void set_awaited_in_transfers(uint64_t mask) { awaited_in_transfers_ = mask; }
  uint64_t awaited_in_transfers() const { return awaited_in_transfers_; }
  uint64_t awaited() const { return awaited_ | awaited_in_transfers_; }

  // The same four for cliques whose ranks need not fit in a mask. The lists are
  // ascending. Of the ranks from 64 on, only the first few are kept.
  void SetAwaitedRanks(absl::Span<const int> ranks);
  void SetRanksAwaitedInTransfers(absl::Span<const int> ranks);
  std::vector<int> RanksAwaitedInTransfers() const;
  std::vector<int> AwaitedRanks() const;

  // A few ranks on other machines that have stopped answering this rank over
  // the network.
  void set_unanswered(absl::Span<const int> ranks) { unanswered_.Set(ranks); }
  std::vector<int> unanswered() const { return unanswered_.Get(); }

  // Whether the rank's stream is waiting inside NCCL, which does not say which
  // rank it is waiting for.
  void set_is_in_nccl(bool value) { is_in_nccl_ = value; }
  bool is_in_nccl() const { return is_in_nccl_; }
  // The peers of the sends and receives that NCCL is running, up to
  // RankList::kCapacity. The list is empty while NCCL runs a collective.
  void set_partners(absl::Span<const int> ranks) { partners_.Set(ranks); }
  std::vector<int> partners() const { return partners_.Get(); }

  // Whether the rank is in a host call: a collective call that blocks the
  // calling thread and uses no stream, such as a split or a registration.
  void set_is_in_host_call(bool value) { is_in_host_call_ = value; }
  bool is_in_host_call() const { return is_in_host_call_; }

  bool is_waiting_in_this_clique() const {
    return awaited() != 0 || !awaited_above_mask_.empty() ||
           !awaited_in_transfers_above_mask_.empty() || is_in_nccl() ||
           is_in_host_call();
  }

  // The devices at which this device's waits in other cliques end. The value is
  // nullopt if the device has no such wait, and an empty list if its waits lead
  // only back to itself. Only one thread at a time may set it.
  void set_blockers(const std::optional<std::vector<Blocker>>& blockers);
  std::optional<std::vector<Blocker>> blockers() const;

 private:
  struct BlockerCell {
    std::atomic<int64_t> device;
    std::atomic<uint32_t> process;
    std::atomic<uint16_t> num_hops;
    std::atomic<bool> is_certain;
  };

  std::atomic<uint64_t> awaited_;
  std::atomic<uint64_t> awaited_in_transfers_;
  std::atomic<bool> is_in_nccl_;
  std::atomic<bool> is_in_host_call_;
  RankList awaited_above_mask_;
  RankList awaited_in_transfers_above_mask_;
  RankList partners_;
  RankList unanswered_;

  // A seqlock, which is odd while the three fields below are being written.
  std::atomic<uint32_t> version_;
  std::atomic<bool> has_blockers_;
  std::atomic<uint32_t> num_blockers_;
  BlockerCell blockers_[kMaxBlockers];
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_WAIT_STATE_H_
