// Implements NetWire. A frame has the Packet in the place of its signature.
#include "runtime/backends/cpu/net/net_wire.h"

#include <cstring>

#include "runtime/backends/cpu/common/writer.h"

namespace coterie::cpu::net {

static_assert(sizeof(Packet) == sizeof(Signature));

NetWire::NetWire(const Endpoint& endpoint)
    : layout_(endpoint.layout),
      machine_(layout_->MachineOf(endpoint.rank)),
      network_(endpoint.network),
      local_(endpoint.memory.segment(), layout_->LocalIndexOf(endpoint.rank)) {}

bool NetWire::TrySend(int peer, const Packet& packet,
                      const std::byte* payload) {
  if (IsLocal(peer))
    return local_.TrySend(layout_->LocalIndexOf(peer), packet, payload);
  Frame* const frame =
      network_->TryReserve(peer, Channel::kTagged, packet.size);
  if (frame == nullptr) return false;
  Copy(frame->payload(), {const_cast<std::byte*>(payload), packet.size});
  // The packet's padding must not carry this process's memory to the network.
  Packet clean;
  std::memset(&clean, 0, sizeof clean);
  clean.kind = packet.kind;
  clean.type = packet.type;
  clean.size = packet.size;
  clean.count = packet.count;
  clean.tag = packet.tag;
  clean.id = packet.id;
  Signature bytes;
  std::memcpy(&bytes, &clean, sizeof bytes);
  network_->Send(*frame, bytes);
  return true;
}

void NetWire::Receive(Handler handle) {
  local_.Receive(
      [&](int index, const Packet& packet, const std::byte* payload) {
        handle(layout_->RanksOf(machine_)[index], packet, payload);
      });
  network_->ReceiveTagged([&](const Message& message) {
    Packet packet;
    std::memcpy(&packet, &message.signature, sizeof packet);
    packet.size = message.payload.size;
    handle(message.peer, packet, message.payload.data);
  });
}

bool NetWire::HasNews() const {
  if (local_.HasNews() || network_->has_tagged_news()) return true;
  network_->Poll();
  return network_->has_tagged_news();
}

}  // namespace coterie::cpu::net
