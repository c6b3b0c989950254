// Part of coterie/kernel.h: puts and signals.
//
// All threads of a block make these calls together, and get the same result. On
// each rank, one block or one call of the C ABI at a time may raise a given
// signal on a given peer, and one may await it. If a call returns false, return
// from the kernel: the host learns the cause from Clique_CheckHealth.
#ifndef COTERIE_KERNEL_SIGNAL_H_
#define COTERIE_KERNEL_SIGNAL_H_

#include "coterie/kernel/platform.h"
#include "coterie/kernel_abi.h"

namespace coterie::kernel {
namespace internal {

// Returns `is_valid`, and tells the host if it is false.
COTERIE_KERNEL_INLINE bool Accept(const Coterie_KernelSignals& signals,
                                  bool is_valid) {
  if (!is_valid)
    StoreRelaxed(&signals.status->has_bad_put_or_signal, Uint64{1});
  return is_valid;
}

COTERIE_KERNEL_INLINE bool AcceptSignal(const Coterie_KernelSignals& signals,
                                        int peer, int signal) {
  return Accept(signals, peer >= 0 && peer < signals.num_ranks && signal >= 0 &&
                             signal < signals.num_signals);
}

// One thread's wait for `counts.num_received` to reach `target`.
COTERIE_KERNEL_INLINE bool AwaitCount(const Coterie_KernelSignals& signals,
                                      int peer, int signal,
                                      const Coterie_KernelSignalCounts& counts,
                                      Uint64 target) {
  constexpr int kSpinsPerLook = 128;
  // The status is in host memory, which is slow for a GPU to read.
  constexpr Uint64 kStatusPeriodNs = 1'000'000;
  Uint64 start = 0;
  Uint64 last_look = 0;
  while (true) {
    COTERIE_KERNEL_NO_UNROLL
    for (int spin = 0; spin < kSpinsPerLook; ++spin) {
      const Uint64 surplus = LoadAcquire(&counts.num_received) - target;
      if (static_cast<long long>(surplus) >= 0) return true;
    }
    const Uint64 now = Nanoseconds();
    if (start == 0 || now < last_look) start = last_look = now;
    Pause(now - start, &signals.status->must_not_spin);
    if (now - last_look < kStatusPeriodNs) continue;
    last_look = now;
    if (LoadRelaxed(&signals.status->must_stop) != 0) return false;
    if (now - start >= signals.timeout_ns) break;
  }
  StoreRelaxed(&signals.status->signal_timeout_ns, signals.timeout_ns);
  StoreRelease(
      &signals.status->late_signal,
      static_cast<Uint64>(signal + 1) << 32 | static_cast<Uint64>(peer));
  return false;
}

}  // namespace internal

// Copies `count` elements to `offset` bytes into the window of `peer`. The
// offset must suit T's alignment, and a T of 16 aligned bytes is the fastest.
// False, with nothing written, if the range is outside the window or the peer
// is on another machine. That failure is reported through `signals`. Follow the
// put with Signal. Counterpart: ncclGin::put.
template <typename T>
[[nodiscard]] COTERIE_KERNEL_INLINE bool Put(
    const Coterie_KernelSignals& signals, const Coterie_KernelWindow& window,
    int peer, Uint64 offset, const T* source, Uint64 count) {
  if (!internal::Accept(signals,
                        peer >= 0 && peer < window.num_ranks &&
                            window.peer_addresses[peer] != nullptr &&
                            offset % alignof(T) == 0 && offset <= window.size &&
                            count <= (window.size - offset) / sizeof(T)))
    return false;
  T* target = reinterpret_cast<T*>(
      static_cast<char*>(window.peer_addresses[peer]) + offset);
  // Other threads of the block may have written the source.
  internal::SyncBlock();
  for (Uint64 i = ThreadIndex(); i < count; i += NumThreads())
    target[i] = source[i];
  return true;
}

// Raises a signal on `peer` by one. What this block did before happens before
// what follows the wait that consumes the raise. False if there is no such
// signal or rank, or if this rank cannot address the memory of `peer`.
// Counterpart: ncclGin::signal.
[[nodiscard]] COTERIE_KERNEL_INLINE bool Signal(
    const Coterie_KernelSignals& signals, int peer, int signal) {
  if (!internal::AcceptSignal(signals, peer, signal) ||
      !internal::Accept(signals, signals.counts[peer] != nullptr))
    return false;
  internal::SyncBlock();
  if (ThreadIndex() == 0) {
    const int first = signal * signals.num_ranks;
    const Uint64 count = ++signals.counts[signals.rank][first + peer].num_sent;
    internal::StoreRelease(
        &signals.counts[peer][first + signals.rank].num_received, count);
  }
  return true;
}

// Waits for `num_raises` more raises of a signal by `peer`, and consumes them.
// False if the clique's deadline passed, the clique was poisoned, or there is
// no such signal or rank.
// Counterpart: ncclGin::waitSignal.
[[nodiscard]] COTERIE_KERNEL_INLINE bool WaitSignal(
    const Coterie_KernelSignals& signals, int peer, int signal,
    unsigned num_raises = 1) {
  if (!internal::AcceptSignal(signals, peer, signal)) return false;
  bool has_come = true;
  if (ThreadIndex() == 0) {
    Coterie_KernelSignalCounts& counts =
        signals.counts[signals.rank][signal * signals.num_ranks + peer];
    counts.num_consumed += num_raises;
    has_come = internal::AwaitCount(signals, peer, signal, counts,
                                    counts.num_consumed);
  }
  return internal::AllOfBlock(has_come);
}

}  // namespace coterie::kernel

#endif  // COTERIE_KERNEL_SIGNAL_H_
