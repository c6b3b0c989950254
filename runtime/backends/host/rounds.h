#ifndef COTERIE_RUNTIME_BACKENDS_HOST_ROUNDS_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_ROUNDS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/status.h"
#include "runtime/backends/host/segment.h"

namespace coterie::host {

// Copies nothing in place, or for an empty range, whose pointers may be null.
inline void Copy(std::byte* to, const std::byte* from, size_t size) {
  if (size != 0 && to != from) std::memcpy(to, from, size);
}

// The one protocol under every collective. In each round a rank fills its slot,
// calls Exchange, and then reads the others' slots until its next Exchange.
//
// Two slots suffice. A rank refills a slot two rounds later, by when it has
// seen every rank enter the round between, and so leave this one.
class Rounds {
 public:
  static constexpr size_t kCapacity = RoundSlot::kCapacity;

  // All ranks give the same `num_past_rounds`, so a test can start anywhere.
  explicit Rounds(const Endpoint& endpoint, uint64_t num_past_rounds = 0)
      : endpoint_(endpoint), round_(num_past_rounds) {}

  int rank() const { return endpoint_.rank; }
  int num_ranks() const { return endpoint_.segment.num_ranks(); }

  // Calls `visit(peer)` for the other ranks, starting from a different one on
  // each rank so that they do not all read the same memory at once.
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

  // Where to put `size` bytes for the coming round.
  std::byte* outgoing(size_t size) const {
    return SlotOf(rank(), round_ + 1).payload(size);
  }

  // Publishes this rank's slot, and waits until every rank has done so for the
  // same signature.
  absl::Status Exchange();

  // The `size` bytes that `peer` published in the latest round.
  const std::byte* incoming(int peer, size_t size) const {
    return SlotOf(peer, round_).payload(size);
  }

 private:
  RoundSlot& SlotOf(int rank, uint64_t round) const {
    return endpoint_.segment.outbox(rank).slots[round % 2];
  }
  bool HasArrived(int peer) const {
    return SlotOf(peer, round_).stamp.load(std::memory_order_acquire) == round_;
  }

  absl::Status Absence(int first_absent) const;
  absl::Status Mismatch() const;

  const Endpoint& endpoint_;
  Signature signature_{};
  uint64_t num_collectives_ = 0;
  uint64_t round_;
};

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_ROUNDS_H_
