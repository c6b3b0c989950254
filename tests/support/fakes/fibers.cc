// The fortified _longjmp refuses to jump to another stack.
#undef _FORTIFY_SOURCE

#include "tests/support/fakes/fibers.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <span>
#include <thread>
#include <utility>

namespace coterie::fake {
namespace {

using Clock = std::chrono::steady_clock;

// A fiber starts through setcontext. Later switches use _longjmp, since
// swapcontext would make a system call each time, to set the signal mask.
struct Fiber {
  std::array<std::byte, 64 << 10> stack;
  bool has_started = false;
  std::jmp_buf next_turn;
  std::jmp_buf scheduler;
  const std::function<void(size_t)>* body;
  size_t index;
  // The fiber's next turn comes after this time, once the condition holds.
  Clock::time_point wake_time;
  const std::function<bool()>* condition = nullptr;
};

constexpr Clock::time_point kEnded = Clock::time_point::max();

thread_local Fiber* running_fiber = nullptr;

void FiberMain() {
  Fiber& fiber = *running_fiber;
  (*fiber.body)(fiber.index);
  fiber.wake_time = kEnded;
  _longjmp(fiber.scheduler, 1);
}

// Returns at the end of the fiber's turn.
void GiveTurn(Fiber& fiber) {
  if (_setjmp(fiber.scheduler) != 0) return;
  if (std::exchange(fiber.has_started, true)) _longjmp(fiber.next_turn, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  start.uc_link = nullptr;
  makecontext(&start, FiberMain, 0);
  setcontext(&start);
}

// Returns at the fiber's next turn.
void EndTurn(Fiber& fiber) {
  void* const own_value = local_value;
  if (_setjmp(fiber.next_turn) == 0) _longjmp(fiber.scheduler, 1);
  local_value = own_value;
}

bool IsBlocked(const Fiber& fiber) {
  return fiber.condition != nullptr && !(*fiber.condition)();
}

}  // namespace

void RunFibers(size_t count, const std::function<void(size_t)>& body) {
  // On the thread's own stack they cost no allocation, and no leak test sees
  // them.
  std::array<Fiber, kMaxFibers> fibers;
  std::array<Fiber*, kMaxFibers> order;
  for (size_t index = 0; index < count; ++index) {
    Fiber& fiber = *(order.at(index) = &fibers.at(index));
    fiber.body = &body;
    fiber.index = index;
  }

  thread_local std::minstd_rand random(std::random_device{}());
  const std::span turns(order.data(), count);
  while (true) {
    std::ranges::shuffle(turns, random);
    // A fiber that rests during this round has a later wake time.
    const Clock::time_point start = Clock::now();
    for (bool has_run = true; std::exchange(has_run, false);) {
      for (Fiber* fiber : turns) {
        if (fiber->wake_time >= start || IsBlocked(*fiber)) continue;
        running_fiber = fiber;
        GiveTurn(*fiber);
        running_fiber = nullptr;
        has_run = true;
      }
    }

    Clock::time_point next = kEnded;
    for (const Fiber* fiber : turns) {
      if (!IsBlocked(*fiber)) next = std::min(next, fiber->wake_time);
    }
    if (next == kEnded) break;
    Rest(next - Clock::now());
  }
  if (std::ranges::any_of(turns, &Fiber::condition)) {
    std::fputs("a kernel's thread waits at a barrier for one that has ended\n",
               stderr);
    std::abort();
  }
}

void Rest(std::chrono::nanoseconds duration) {
  if (Fiber* fiber = running_fiber) {
    fiber->wake_time = Clock::now() + duration;
    EndTurn(*fiber);
  } else if (duration.count() > 0) {
    std::this_thread::sleep_for(duration);
  } else {
    std::this_thread::yield();
  }
}

void AwaitOtherFibers(const std::function<bool()>& is_ready) {
  Fiber* fiber = running_fiber;
  if (fiber == nullptr || is_ready()) return;
  fiber->condition = &is_ready;
  EndTurn(*fiber);
  fiber->condition = nullptr;
}

}  // namespace coterie::fake
