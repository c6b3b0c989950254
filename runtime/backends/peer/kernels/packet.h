#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_H_

#include <cstdint>

#include "runtime/backends/peer/kernels/layout.h"

namespace coterie::peer {

// Tags repeat with this period, and are never the zero of a fresh arena.
inline constexpr uint64_t kTagPeriod = uint64_t{1} << 31;

COTERIE_DEVICE uint32_t TagOf(uint64_t round) {
  return static_cast<uint32_t>(round | kTagPeriod);
}

template <typename Gpu>
COTERIE_DEVICE void SendPacket(Packet& to, Vector payload, uint32_t tag) {
  const uint64_t high_tag = uint64_t{tag} << 32;
  Gpu::StoreHalves(to.first, {high_tag | static_cast<uint32_t>(payload.low),
                              high_tag | payload.low >> 32});
  Gpu::StoreHalves(to.second, {high_tag | static_cast<uint32_t>(payload.high),
                               high_tag | payload.high >> 32});
}

// Whether all of the packet has arrived. If not, `payload` is garbage.
template <typename Gpu>
COTERIE_DEVICE bool TryReceivePacket(Packet& from, uint32_t tag,
                                     Vector& payload) {
  const Vector first = Gpu::LoadHalves(from.first);
  const Vector second = Gpu::LoadHalves(from.second);
  payload = {static_cast<uint32_t>(first.low) | first.high << 32,
             static_cast<uint32_t>(second.low) | second.high << 32};
  return first.low >> 32 == tag && first.high >> 32 == tag &&
         second.low >> 32 == tag && second.high >> 32 == tag;
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_PACKET_H_
