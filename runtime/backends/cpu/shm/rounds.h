// Rounds: the protocol under every collective of the host backend.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_ROUNDS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_ROUNDS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "runtime/backends/cpu/shm/segment.h"

namespace coterie::cpu::shm {

// One rank's end of the protocol. In each round a rank publishes the next cell
// of its ring, with its signature and a payload. It reads the other ranks'
// payloads only once every rank has published the same signature, and only
// until its next round. Every rank must run the same rounds. One thread at a
// time may use it.
//
// In an ordinary round every rank waits for all the others, and a long payload
// goes in a slot. Two slots for each rank suffice. A rank refills a slot two
// ordinary rounds later. By then it has seen every rank enter the round in
// between, so every rank has finished reading the slot.
//
// A clique of two ranks instead swaps slots in each ordinary round: a rank
// fills the slot that it has just read, whose lines are already in its cache.
// That halves the traffic between the cores. So an algorithm must read each
// incoming byte before it writes the outgoing byte at the same offset.
//
// In an eager round, a rank that only sends runs ahead: it leaves without
// waiting. At least one rank always stays to compare the signatures, and
// publishes no further round if they differ. So no rank can accept data of that
// round or of any later round, and a sender need not compare afterwards.
class Rounds {
 public:
  static constexpr size_t kCapacity = sizeof(RoundBuffers::Slot);
  static constexpr size_t kEagerCapacity = sizeof(RoundBuffers::EagerSlot);

  Rounds(const Endpoint& endpoint, bool may_run_ahead)
      : endpoint_(endpoint), may_run_ahead_(may_run_ahead) {}

  int rank() const { return endpoint_.rank; }
  int num_ranks() const { return endpoint_.segment.num_ranks(); }

  absl::Status CheckHealth() const { return endpoint_.CheckHealth(); }

  // Calls `visit(peer)` for each other rank. Each rank starts with a different
  // peer, so that the ranks do not all read the same memory at once.
  template <typename Visitor>
  void ForEachPeer(Visitor visit) const {
    for (int peer = rank() + 1; peer < num_ranks(); ++peer) visit(peer);
    for (int peer = 0; peer < rank(); ++peer) visit(peer);
  }

  // Every round until the next Begin carries this signature.
  void Begin(const Signature& signature) {
    signature_ = signature;
    ++num_collectives_;
  }

  // Where to put `size` bytes for the coming ordinary round.
  std::byte* outgoing(size_t size) const {
    return size <= Cell::kCapacity ? CellOf(rank(), round_ + 1).payload(size)
                                   : SlotOf(rank(), parity_ ^ 1);
  }

  // Runs an ordinary round: publishes this rank's payload, and waits until
  // every rank has done so for the same signature.
  absl::Status Exchange() {
    Publish();
    return AwaitAll();
  }
  // The two halves of Exchange, for a rank that has work of its own to do
  // between them. `size` is the size of the ranks' payloads, which AwaitAll
  // prefetches if they are short.
  void Publish() {
    parity_ ^= 1;
    PublishCell();
  }
  absl::Status AwaitAll(size_t size = 0);

  // The `size` bytes that `peer` published in the latest round, which was
  // ordinary. They must only be read.
  std::byte* incoming(int peer, size_t size) const {
    return size <= Cell::kCapacity ? CellOf(peer, round_).payload(size)
                                   : SlotOf(peer, parity_);
  }

  // Runs an eager round on a rank that only sends. If it may run ahead, it
  // waits only when it is a whole ring ahead of some rank. `receiver` is any
  // rank that calls ReceiveEagerly in this round if its signature is the same.
  absl::Status SendEagerly(ByteSpan payload, int receiver);
  // Runs an eager round on a rank that receives payloads of `size` bytes. It
  // waits as Exchange does.
  absl::Status ReceiveEagerly(size_t size) {
    PublishCell();
    return AwaitAll(size);
  }
  // Like `incoming`, after ReceiveEagerly.
  std::byte* eager_incoming(int peer, size_t size) const {
    return EagerPayloadOf(peer, round_, size);
  }

 private:
  RoundBuffers& BuffersOf(int rank) const {
    return endpoint_.segment.round_buffers(rank);
  }
  Cell& CellOf(int rank, uint64_t round) const {
    return BuffersOf(rank).cells[round % RoundBuffers::kNumCells];
  }
  std::byte* SlotOf(int rank, int parity) const {
    return num_ranks() == 2 ? BuffersOf(rank ^ parity).slots[0]
                            : BuffersOf(rank).slots[parity];
  }
  std::byte* EagerPayloadOf(int rank, uint64_t round, size_t size) const {
    if (size <= Cell::kCapacity) return CellOf(rank, round).payload(size);
    return BuffersOf(rank).eager_slots[round % RoundBuffers::kNumEagerSlots];
  }

  // Enters the next round.
  void PublishCell() {
    Cell& own = CellOf(rank(), ++round_);
    own.signature = signature_;
    own.stamp.store(round_, std::memory_order_release);
  }
  bool HasEntered(int peer, uint64_t round) const {
    return CellOf(peer, round).stamp.load(std::memory_order_acquire) >= round;
  }
  // Waits until every rank has entered `round`, and compares nothing.
  absl::Status AwaitEntry(uint64_t round);

  // Returns a mask of `first_absent` and the higher ranks that have not entered
  // `round`.
  uint64_t FindAbsent(int first_absent, uint64_t round) const;
  absl::Status Absence(int first_absent, uint64_t round) const;
  absl::Status Mismatch() const;

  const Endpoint& endpoint_;
  const bool may_run_ahead_;
  Signature signature_{};
  uint64_t num_collectives_ = 0;
  uint64_t round_ = 0;
  // The latest round that this rank has seen every rank enter.
  uint64_t entered_by_all_ = 0;
  int parity_ = 0;  // Of the number of ordinary rounds so far.
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_ROUNDS_H_
