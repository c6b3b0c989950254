// The two ends of a put with a signal, between CPU ranks of one machine.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIGNALS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIGNALS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/collective/one_sided.h"

namespace coterie::cpu {

// Returns whether it has raised a signal. The caller must then wake the peer.
inline bool PutAndSignal(const OneSided& call) {
  Writer(call.size).Copy(call.to,
                         {const_cast<std::byte*>(call.from), call.size});
  if (call.signal == OneSided::kNoSignal) return false;
  // Pairs with the load in HasBeenRaised.
  std::atomic_ref(call.peer_counts->num_received)
      .store(++call.own_counts->num_sent, std::memory_order_release);
  return true;
}

// Consumes the raises that `wait` asks for, whether or not they have come.
// Returns the target for HasBeenRaised.
inline uint64_t ConsumeRaises(const OneSided& wait) {
  return wait.own_counts->num_consumed += wait.num_awaited;
}

// The counts may wrap.
inline bool HasBeenRaised(const OneSided& wait, uint64_t target) {
  const uint64_t num_received = std::atomic_ref(wait.own_counts->num_received)
                                    .load(std::memory_order_acquire);
  return static_cast<int64_t>(num_received - target) >= 0;
}

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIGNALS_H_
