// Implements RunOneSided. A waiting rank sleeps on the doorbell of its FIFOs.
#include "runtime/backends/cpu/shm/one_sided.h"

#include <cstddef>
#include <cstdint>

#include "runtime/backends/cpu/common/signals.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::shm {
namespace {

absl::Status AwaitSignal(const Endpoint& endpoint, const OneSided& call) {
  const uint64_t target = ConsumeRaises(call);
  // As with a short send, the cache misses of the data overlap the signal's.
  const size_t prefetched = call.size <= Cell::kCapacity ? call.size : 0;
  const auto has_come = [&] {
    for (size_t at = 0; at < prefetched; at += kCacheLine)
      __builtin_prefetch(call.to + at);
    return HasBeenRaised(call, target);
  };
  if (endpoint.Await(endpoint.segment.fifo_bell(endpoint.rank), has_come,
                     [&] { return uint64_t{1} << call.peer; }))
    return absl::OkStatus();
  COTERIE_RETURN_IF_ERROR(endpoint.CheckHealth());
  return LateSignalError(endpoint.rank, call.peer, call.signal,
                         endpoint.limits.timeout);
}

}  // namespace

absl::Status RunOneSided(const Endpoint& endpoint,
                         absl::Span<const OneSided> calls) {
  for (const OneSided& call : calls) {
    if (call.is_wait()) {
      COTERIE_RETURN_IF_ERROR(AwaitSignal(endpoint, call));
    } else if (PutAndSignal(call)) {
      endpoint.segment.fifo_bell(call.peer).Ring();
    }
  }
  return absl::OkStatus();
}

}  // namespace coterie::cpu::shm
