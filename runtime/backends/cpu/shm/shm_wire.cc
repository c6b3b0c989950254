// Writes and reads the records of PacketRings.
#include "runtime/backends/cpu/shm/shm_wire.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/base/ranges.h"

namespace coterie::cpu::shm {
namespace {

size_t RecordSize(const Packet& packet) {
  return RoundUp(sizeof packet + packet.size, kCacheLine);
}

}  // namespace

bool ShmWire::HasRoom(int peer, uint64_t end) {
  std::atomic<uint64_t>& num_read = num_read_by_[peer];
  const auto fits = [&] { return end - num_read <= PacketRing::kCapacity; };
  if (fits()) return true;
  PacketRing& ring = segment_.ring(rank_, peer);
  num_read = ring.num_read.load();
  if (fits()) return true;
  // Pairs with the store and the load in Receive: either the receiver sees the
  // flag and rings, or this thread sees the room that the receiver has made.
  ring.is_full = true;
  num_read = ring.num_read.load();
  return fits();
}

bool ShmWire::TrySend(int peer, const Packet& packet,
                      const std::byte* payload) {
  PacketRing& ring = segment_.ring(rank_, peer);
  Mailbox& mailbox = segment_.mailbox(peer);
  const uint64_t start = ring.num_written.load(std::memory_order_relaxed);
  const uint64_t end = start + RecordSize(packet);
  if (!HasRoom(peer, end)) {
    full_peers_ |= uint64_t{1} << peer;
    return false;
  }
  if (start == 0) mailbox.senders |= uint64_t{1} << rank_;
  std::byte* record = ring.bytes + start % PacketRing::kCapacity;
  std::memcpy(record, &packet, sizeof packet);
  if (packet.size != 0)
    std::memcpy(record + sizeof packet, payload, packet.size);
  ring.is_full.store(false, std::memory_order_relaxed);
  ring.num_written.store(end, std::memory_order_release);
  mailbox.bell.Ring();
  return true;
}

void ShmWire::Receive(Handler handle) {
  full_peers_.store(0, std::memory_order_relaxed);
  for (uint64_t senders = segment_.mailbox(rank_).senders; senders != 0;
       senders &= senders - 1) {
    const int peer = std::countr_zero(senders);
    PacketRing& ring = segment_.ring(peer, rank_);
    const uint64_t end = ring.num_written.load(std::memory_order_acquire);
    for (uint64_t at = ring.num_read.load(std::memory_order_relaxed);
         at < end;) {
      const std::byte* record = ring.bytes + at % PacketRing::kCapacity;
      Packet packet;
      std::memcpy(&packet, record, sizeof packet);
      // The size comes from another process, and must not lead out of the ring.
      packet.size = std::min<size_t>(packet.size, Packet::kMaxPayload);
      handle(peer, packet, record + sizeof packet);
      at += RecordSize(packet);
      ring.num_read = at;
      if (ring.is_full) segment_.mailbox(peer).bell.Ring();
    }
  }
}

bool ShmWire::HasNews() const {
  for (uint64_t senders = segment_.mailbox(rank_).senders; senders != 0;
       senders &= senders - 1) {
    const PacketRing& ring = segment_.ring(std::countr_zero(senders), rank_);
    if (ring.num_written != ring.num_read) return true;
  }
  for (uint64_t full = full_peers_; full != 0; full &= full - 1) {
    const int peer = std::countr_zero(full);
    if (segment_.ring(rank_, peer).num_read != num_read_by_[peer]) return true;
  }
  return false;
}

}  // namespace coterie::cpu::shm
