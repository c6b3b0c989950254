// Puts, signals and waits for signals, which are called one-sided because the
// other rank makes no matching call.
#ifndef COTERIE_RUNTIME_COLLECTIVE_ONE_SIDED_H_
#define COTERIE_RUNTIME_COLLECTIVE_ONE_SIDED_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "coterie/kernel_abi.h"
#include "runtime/base/element_type.h"
#include "runtime/collective/symmetric_memory.h"

namespace coterie {

// What a Coterie_Signals holds. `counts` is the symmetric memory behind a
// Coterie_KernelSignals, which is also its kernel argument.
struct Signals {
  static constexpr int kMaxCount = 1024;

  static size_t BytesFor(size_t count, size_t num_ranks) {
    return count * num_ranks * sizeof(Coterie_KernelSignalCounts);
  }

  // What `rank` counts of `signal` with `peer`.
  Coterie_KernelSignalCounts* CountsOn(int rank, int signal, int peer) const {
    return reinterpret_cast<Coterie_KernelSignalCounts*>(
               counts->PutTarget(rank)) +
           signal * counts->peers.size() + peer;
  }

  std::shared_ptr<const SymmetricMemory> counts;
  int count;
};

// A one-sided call, after validation.
struct OneSided {
  enum class Kind : uint8_t { kPut, kSignal, kWait };
  static constexpr int kNoSignal = -1;

  bool is_wait() const { return kind == Kind::kWait; }

  Kind kind;
  ElementType type;  // Of a put.
  int32_t peer;
  int32_t signal = kNoSignal;
  uint32_t num_awaited;  // The raises that a wait consumes.
  // A put copies `size` bytes from `from` to `to`, which is `offset` bytes into
  // the peer's memory. A wait that fails poisons `size` bytes at `to`.
  const std::byte* from;
  std::byte* to;
  size_t size;
  uint64_t offset;
  // The signal's counts on this rank and on the peer, or null without a signal.
  Coterie_KernelSignalCounts* own_counts;
  Coterie_KernelSignalCounts* peer_counts;
  // The owners of the addresses above, or null. They stay alive until the
  // launch has ended.
  const SymmetricMemory* window;
  const SymmetricMemory* signals;
};

// The name in flight records and profiles.
constexpr const char* NameOf(OneSided::Kind kind) {
  constexpr const char* kNames[] = {"put", "signal", "wait_signal"};
  return kNames[static_cast<int>(kind)];
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_ONE_SIDED_H_
