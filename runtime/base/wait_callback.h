// The callback through which a client can interrupt its own threads' waits.
#ifndef COTERIE_RUNTIME_BASE_WAIT_CALLBACK_H_
#define COTERIE_RUNTIME_BASE_WAIT_CALLBACK_H_

#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/base/deadline.h"

namespace coterie {

// Coterie_Client_Create_Args::on_wait. It may be empty. Thread-safe.
struct WaitCallback {
  static constexpr Duration kPeriod = std::chrono::milliseconds(50);

  // Returns whether the client wants this thread's wait to end. A wait asks at
  // least once in each period, and holds no lock meanwhile. The client is
  // called at most once in each period, and never on the plugin's own threads.
  bool Interrupts() const;

  // Calls `wait` with parts of `timeout`, until it returns true or the time is
  // used up. Returns false if the client interrupts it first.
  bool WaitInParts(Duration timeout,
                   absl::FunctionRef<bool(Duration)> wait) const;

  // How many times Interrupts has returned true on this thread.
  static uint64_t num_interrupts();

  static absl::Status InterruptedError() {
    return absl::CancelledError("the wait was interrupted; its work goes on");
  }

  bool (*function)(void* user_arg) = nullptr;
  void* user_arg = nullptr;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_WAIT_CALLBACK_H_
