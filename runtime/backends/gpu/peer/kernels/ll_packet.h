// The wire format of the low-latency (LL) protocol, as in NCCL. Every 32 bits
// of payload travel with a 32-bit flag in one atomic 64-bit word. The flag
// changes in each round, so the reader polls the data itself until it sees the
// round's flag. It needs no fence, and no payload can be mistaken for a flag.
//
// A line is two such words, which is one 16-byte Vector with 8 bytes of
// payload. A packet is two lines, and so carries one whole Vector of payload.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_PACKET_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_PACKET_H_

#include <cstdint>

#include "runtime/backends/gpu/peer/kernels/layout.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

// Flags repeat after this many rounds. A flag is never zero, because zero is
// what a fresh arena holds.
inline constexpr uint64_t kFlagPeriod = uint64_t{1} << 31;

COTERIE_DEVICE uint32_t FlagOf(uint64_t round) {
  return static_cast<uint32_t>(round | kFlagPeriod);
}

template <typename Gpu>
COTERIE_DEVICE void StoreLine(Vector& to, uint64_t payload, uint32_t flag) {
  const uint64_t high_flag = uint64_t{flag} << 32;
  Gpu::StoreHalves(to, {high_flag | static_cast<uint32_t>(payload),
                        high_flag | payload >> 32});
}

// Returns zero if the whole line has arrived. If not, its payload is garbage.
COTERIE_DEVICE uint32_t WrongFlagBits(Vector line, uint32_t flag) {
  return (static_cast<uint32_t>(line.low >> 32) ^ flag) |
         (static_cast<uint32_t>(line.high >> 32) ^ flag);
}

COTERIE_DEVICE uint64_t PayloadOf(Vector line) {
  return static_cast<uint32_t>(line.low) | line.high << 32;
}

// Returns whether the whole line has arrived. If not, `payload` is garbage.
COTERIE_DEVICE bool UnpackLine(Vector line, uint32_t flag, uint64_t& payload) {
  payload = PayloadOf(line);
  return WrongFlagBits(line, flag) == 0;
}

// Stores the two lines that carry the Vector at byte `at` of a slot's payload.
template <typename Gpu>
COTERIE_DEVICE void StorePacket(LLSlot& to, uint32_t at, Vector payload,
                                uint32_t flag) {
  StoreLine<Gpu>(to.halves[0][at / kVectorSize], payload.low, flag);
  StoreLine<Gpu>(to.halves[1][at / kVectorSize], payload.high, flag);
}

// The two lines that carry one Vector. Load several packets before unpacking
// any, so that the loads overlap.
struct LLPacket {
  COTERIE_DEVICE bool Unpack(uint32_t flag, Vector& payload) const {
    const bool has_low = UnpackLine(low, flag, payload.low);
    const bool has_high = UnpackLine(high, flag, payload.high);
    return has_low && has_high;
  }

  Vector low;
  Vector high;
};

template <typename Gpu>
COTERIE_DEVICE LLPacket LoadPacket(LLSlot& from, uint32_t at) {
  return {Gpu::LoadHalves(from.halves[0][at / kVectorSize]),
          Gpu::LoadHalves(from.halves[1][at / kVectorSize])};
}

// Removes all flags from `size` bytes of slots. The fence keeps whatever the
// block signals afterwards behind the clearing. All its threads call this.
template <typename Gpu>
COTERIE_DEVICE void ClearLines(LLSlot* slots, uint32_t size) {
  auto* lines = reinterpret_cast<Vector*>(slots);
  cuda::ForEachVector(cuda::WholeBlock<Gpu>(), 0, size, [&](uint32_t at) {
    Gpu::StoreHalves(lines[at / kVectorSize], {});
  });
  Gpu::Fence();
  Gpu::Sync();
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LL_PACKET_H_
