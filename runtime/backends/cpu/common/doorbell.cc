// Decides whether to spin, and sleeps and wakes on a futex.
#include "runtime/backends/cpu/common/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "absl/time/time.h"

namespace coterie::cpu {
namespace {

// While a core stays shared, one wait in this many pays for a whole spin.
constexpr int kWaitsBetweenSpins = 128;
thread_local int num_spins_to_skip = 0;

}  // namespace

void Doorbell::NoteSharedCore() { num_spins_to_skip = kWaitsBetweenSpins; }

bool Doorbell::ShouldSpin() {
  if (num_spins_to_skip == 0) return true;
  --num_spins_to_skip;
  return false;
}

// std::atomic::wait will not do: it has no timeout and stays within a process.

void Doorbell::Sleep(uint32_t state, Duration timeout) {
  const timespec time = absl::ToTimespec(absl::FromChrono(timeout));
  syscall(SYS_futex, &state_, FUTEX_WAIT, state, &time, nullptr, 0);
}

void Doorbell::WakeAll() {
  // Adding one clears kHasSleepers, and carries into the count of rings. If
  // several threads ring at once, the thread whose exchange succeeds wakes the
  // sleepers.
  uint32_t state = state_.load();
  if ((state & kHasSleepers) != 0 &&
      state_.compare_exchange_strong(state, state + 1)) {
    syscall(SYS_futex, &state_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace coterie::cpu
