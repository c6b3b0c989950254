// The interface through which a CPU transport carries tagged transfers.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_WIRE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_WIRE_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "runtime/backends/cpu/common/doorbell.h"
#include "runtime/base/element_type.h"

namespace coterie::cpu {

// The header of what one rank's Matcher tells another's. It travels byte for
// byte, and `size` bytes of payload follow it.
struct Packet {
  // The limit for every kind but kData, which has Wire::PartSize.
  static constexpr size_t kMaxPayload = size_t{32} << 10;

  enum class Kind : uint8_t {
    // From a message's sender:
    kEager,  // A whole message.
    kOffer,  // A message without its data, which stays with the sender.
    kData,   // The next part of the oldest message that has been accepted.
    // From its receiver:
    kAccept,    // A receive has matched the offer `id`.
    kMismatch,  // The receive for that offer has this other type or count.
    kDecline,   // No receive will ever match that offer.
    kCredit,    // The sender may use `count` more bytes for eager messages.
  };

  Kind kind;
  ElementType type;
  uint32_t size;
  uint64_t count;
  int64_t tag;
  uint64_t id;
};

// One rank's connections to every rank, itself included. Packets between two
// ranks keep their order. A packet that has been sent arrives even if its
// sender then leaves, and within a machine even if it dies. No method waits.
// One thread at a time may call TrySend and Receive, and the other methods are
// thread-safe.
class Wire {
 public:
  using Handler = absl::FunctionRef<void(int peer, const Packet& packet,
                                         const std::byte* payload)>;

  virtual ~Wire() = default;

  // Copies a packet and its payload. Returns false if there is no room yet.
  virtual bool TrySend(int peer, const Packet& packet,
                       const std::byte* payload) = 0;

  // Passes each packet that has arrived to `handle`. The payload is valid only
  // during that call.
  virtual void Receive(Handler handle) = 0;

  // Whether a packet has arrived, or there is new room for a TrySend that has
  // failed since the last Receive.
  virtual bool HasNews() const = 0;
  // Rings when HasNews becomes true.
  virtual Doorbell& bell() const = 0;
  // A thread must call this before each sleep on the bell.
  virtual void PrepareToSleep() {}

  // A long message moves in parts of this size, so that the receiver copies one
  // part while the sender copies the next.
  virtual size_t PartSize(int /*peer*/) const { return size_t{16} << 10; }
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_WIRE_H_
