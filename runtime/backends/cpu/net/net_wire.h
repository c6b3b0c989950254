// Carries the packets of tagged transfers in a clique that spans machines.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_WIRE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_WIRE_H_

#include <memory>

#include "runtime/backends/cpu/common/wire.h"
#include "runtime/backends/cpu/net/messenger.h"
#include "runtime/backends/cpu/shm/shm_wire.h"

namespace coterie::cpu::net {

// Uses shared memory within the machine, and the Network beyond it. The base
// class states the rules for its callers.
class NetWire final : public Wire {
 public:
  explicit NetWire(const Endpoint& endpoint);

  bool TrySend(int peer, const Packet& packet,
               const std::byte* payload) override;
  void Receive(Handler handle) override;
  bool HasNews() const override;
  Doorbell& bell() const override { return local_.bell(); }
  void PrepareToSleep() override { network_->HandOver(); }
  size_t PartSize(int peer) const override {
    return IsLocal(peer) ? local_.PartSize(peer) : network_->piece_size();
  }

 private:
  bool IsLocal(int peer) const { return layout_->MachineOf(peer) == machine_; }

  const std::shared_ptr<const RankLayout> layout_;
  const int machine_;
  const std::shared_ptr<Network> network_;
  shm::ShmWire local_;  // It numbers the ranks within the machine.
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_WIRE_H_
