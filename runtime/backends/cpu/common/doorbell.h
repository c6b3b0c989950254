// How a CPU rank waits for another rank, and how it is woken.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_DOORBELL_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_DOORBELL_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>

#include "runtime/base/cancellation_token.h"
#include "runtime/base/cpu_quota.h"
#include "runtime/base/deadline.h"
#include "runtime/base/wait_callback.h"

namespace coterie::cpu {

// How long a wait spins, and when it gives up.
struct WaitLimits {
  // How long to keep the core before offering it to other threads.
  Duration spin_time;
  Duration timeout;
  std::shared_ptr<const CancellationToken> token;  // May be null.
};

// Lets threads of any process wait for a condition in shared memory. A waiter
// spins, then yields, and then sleeps until another thread calls Ring. Where
// SpinPolicy forbids spinning, it sleeps after about a microsecond. Zeroed
// memory is a valid Doorbell. Thread-safe.
class alignas(128) Doorbell {
 public:
  // Waits until `is_ready()`. Returns false if the timeout passes or the token
  // is cancelled first.
  template <typename Condition>
  bool Await(Condition is_ready, const WaitLimits& limits) {
    return Await(is_ready, limits, [] {});
  }

  // Like the Await above, but calls `before_sleep` before each sleep.
  template <typename Condition, typename Hook>
  bool Await(Condition is_ready, const WaitLimits& limits, Hook before_sleep) {
    if (Spin(is_ready)) return true;
    const Deadline deadline(limits.timeout);
    if (SpinPolicy::may_spin() && SpinThenYield(is_ready, limits.spin_time))
      return true;
    while (true) {
      const uint32_t state = state_.fetch_or(kHasSleepers) | kHasSleepers;
      // Pairs with the fence in Ring: either the ringer sees kHasSleepers, or
      // this thread sees what the ringer had stored.
      std::atomic_thread_fence(std::memory_order_seq_cst);
      if (is_ready()) return true;
      if (limits.token != nullptr && limits.token->IsCancelled()) return false;
      if (deadline.HasPassed()) return false;
      before_sleep();
      Sleep(state, deadline.RemainingUpTo(kLongestSleep));
    }
  }

  // Call this after making a waiter's condition true. It makes a system call
  // only if a waiter is asleep.
  void Ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((state_.load(std::memory_order_relaxed) & kHasSleepers) != 0) WakeAll();
  }

 private:
  // This many spins outlast a small collective's wait, which therefore never
  // reads the clock.
  static constexpr int kNumSpins = 32;
  // A waiter yields for longer than a sleeping rank takes to wake. Otherwise
  // each of two ranks would fall asleep while the other woke, in every round.
  static constexpr Duration kYieldTime = std::chrono::microseconds(300);
  // A sleeper checks its condition at least this often, because a rank may be
  // stopped after it makes the condition true and before it calls Ring. It is
  // also how often the client may interrupt a wait.
  static constexpr Duration kLongestSleep = WaitCallback::kPeriod;
  // The lowest bit of `state_`. The other bits count rings, so that a ring just
  // before Sleep changes the futex's value, and is not lost.
  static constexpr uint32_t kHasSleepers = 1;

  template <typename Condition>
  static bool Spin(Condition& is_ready) {
    for (int spin = 0; spin < kNumSpins; ++spin) {
      if (is_ready()) return true;
      Relax();
    }
    return false;
  }

  template <typename Condition>
  static bool SpinThenYield(Condition& is_ready, Duration spin_time) {
    const bool spins = ShouldSpin();
    for (const Deadline stop_spinning(spin_time);
         spins && !stop_spinning.HasPassed();) {
      if (Spin(is_ready)) return true;
    }
    // Yield next, because the awaited rank may need this very core.
    const Deadline stop_yielding(kYieldTime);
    for (int num_yields = 1; !stop_yielding.HasPassed(); ++num_yields) {
      std::this_thread::yield();
      if (!is_ready()) continue;
      if (spins && num_yields <= 2) NoteSharedCore();
      return true;
    }
    return false;
  }

  static void Relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  // Linux often wakes two ranks on one core, where spinning only delays the
  // rank that is awaited. It shows as a wait that outlasts the whole spin, and
  // then ends as soon as the thread yields. The thread's next waits skip the
  // spin.
  static void NoteSharedCore();
  static bool ShouldSpin();

  void Sleep(uint32_t state, Duration timeout);
  void WakeAll();

  std::atomic<uint32_t> state_ = 0;
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_DOORBELL_H_
