// Carries the packets of tagged transfers through shared memory.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_WIRE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_WIRE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "runtime/backends/cpu/common/wire.h"
#include "runtime/backends/cpu/shm/segment.h"

namespace coterie::cpu::shm {

// One rank's ends of its PacketRings. The base class states the rules for its
// callers.
class ShmWire final : public Wire {
 public:
  ShmWire(Segment segment, int rank)
      : segment_(std::move(segment)), rank_(rank) {}

  bool TrySend(int peer, const Packet& packet,
               const std::byte* payload) override;
  void Receive(Handler handle) override;
  bool HasNews() const override;
  Doorbell& bell() const override { return segment_.mailbox(rank_).bell; }

 private:
  bool HasRoom(int peer, uint64_t end);

  const Segment segment_;
  const int rank_;
  // For each peer, the latest PacketRing::num_read that this rank has seen.
  std::array<std::atomic<uint64_t>, kMaxRanks> num_read_by_ = {};
  // A mask of the peers for which TrySend has failed since the last Receive.
  std::atomic<uint64_t> full_peers_ = 0;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_WIRE_H_
