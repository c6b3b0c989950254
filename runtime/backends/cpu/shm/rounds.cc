// Waits for the other ranks in a round or runs ahead of them, and reports a
// timeout or a mismatch.
#include "runtime/backends/cpu/shm/rounds.h"

#include <vector>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::shm {

absl::Status Rounds::AwaitAll(size_t size) {
  int peer = 0;
  bool all_agree = true;
  const auto all_have_arrived = [&] {
    for (; peer < num_ranks(); ++peer) {
      if (peer == rank()) continue;
      const Cell& cell = CellOf(peer, round_);
      cell.PrefetchPayload(size);
      if (!HasEntered(peer, round_)) return false;
      all_agree = all_agree && cell.signature == signature_;
    }
    return true;
  };
  Doorbell& bell = endpoint_.segment.round_bell();
  const auto find_absent = [&] { return FindAbsent(peer, round_); };
  if (!endpoint_.Await(bell, all_have_arrived, find_absent)) [[unlikely]] {
    return Absence(peer, round_);
  }
  entered_by_all_ = round_;
  // The next round is likely to have a payload of the same size.
  CellOf(rank(), round_ + 1).PrefetchForWriting(size);
  // A sleeping rank can go on only when every rank has arrived, so it is enough
  // to ring after seeing them all. Ringing earlier would be slower: it would
  // put the doorbell's fence between the store in Publish and the loads above.
  bell.Ring();
  return all_agree ? absl::OkStatus() : Mismatch();
}

absl::Status Rounds::SendEagerly(ByteSpan payload, int receiver) {
  // The coming round reuses the memory of the round `depth` before it, which a
  // rank has finished reading once it has entered a later round. One cell stays
  // free, so that the other kinds of round never have to wait for room.
  const uint64_t depth = payload.size <= Cell::kCapacity
                             ? RoundBuffers::kNumCells - 1
                             : RoundBuffers::kNumEagerSlots;
  // Waiting for half of the ring to drain saves looking at the other ranks'
  // cells in every round.
  if (round_ + 1 - entered_by_all_ >= depth)
    COTERIE_RETURN_IF_ERROR(AwaitEntry(round_ + 1 - depth / 2));

  Copy(EagerPayloadOf(rank(), round_ + 1, payload.size), payload);
  PublishCell();
  if (!may_run_ahead_) return AwaitAll();
  CellOf(rank(), round_ + 1).PrefetchForWriting(payload.size);
  BuffersOf(rank()).last_run_ahead.store(round_, std::memory_order_relaxed);
  endpoint_.segment.round_bell().Ring();
  // Ranks that disagree may all take themselves for senders. The fence in Ring
  // pairs with the same fence on those ranks: the last of them sees that its
  // receiver has run ahead too, and stays to compare. While the receiver only
  // receives, this load hits the cache.
  const bool has_receiver_left = BuffersOf(receiver).last_run_ahead.load(
                                     std::memory_order_relaxed) >= round_;
  return has_receiver_left ? AwaitAll() : absl::OkStatus();
}

absl::Status Rounds::AwaitEntry(uint64_t round) {
  int peer = 0;
  const auto all_have_entered = [&] {
    while (peer < num_ranks() && (peer == rank() || HasEntered(peer, round)))
      ++peer;
    return peer == num_ranks();
  };
  const auto find_absent = [&] { return FindAbsent(peer, round); };
  if (!endpoint_.Await(endpoint_.segment.round_bell(), all_have_entered,
                       find_absent)) [[unlikely]] {
    return Absence(peer, round);
  }
  entered_by_all_ = round;
  return absl::OkStatus();
}

uint64_t Rounds::FindAbsent(int first_absent, uint64_t round) const {
  uint64_t absent = uint64_t{1} << first_absent;
  for (int peer = first_absent + 1; peer < num_ranks(); ++peer) {
    if (!HasEntered(peer, round)) absent |= uint64_t{1} << peer;
  }
  return absent;
}

absl::Status Rounds::Absence(int first_absent, uint64_t round) const {
  COTERIE_RETURN_IF_ERROR(endpoint_.limits.token->status());
  // A rank that has entered an earlier round need not have arrived in this
  // call, so a wait for room lists no arrivals.
  const bool awaits_room = round < round_;
  return AbsenceError(rank(), DescribeCollective(num_collectives_, signature_),
                      endpoint_.limits.timeout,
                      RanksInMask(FindAbsent(first_absent, round)),
                      awaits_room ? 0 : num_ranks());
}

absl::Status Rounds::Mismatch() const {
  std::vector<Signature> calls(num_ranks());
  for (int peer = 0; peer < num_ranks(); ++peer)
    calls[peer] = CellOf(peer, round_).signature;
  return MismatchError(num_collectives_, calls);
}

}  // namespace coterie::cpu::shm
