// Holds a failed call's stream until the program aborts its communicator.
#include "clients/nccl/stream_gate.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "clients/nccl/callback_targets.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/log.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {
namespace {

// The plugin lets the stream go on after a minute, whatever the callback does.
constexpr std::chrono::seconds kLongestHold(50);

std::atomic<bool> is_exiting = false;

}  // namespace

StreamGate::StreamGate(Milliseconds timeout)
    : longest_hold_(std::min<Milliseconds>(timeout, kLongestHold)) {}

void StreamGate::OnFailure(Coterie_Failure_Args* args) {
  if (const auto gate = CallbackTargets<StreamGate>::Find(args->user_arg))
    gate->Hold(*args);
}

void StreamGate::OpenAllAtExit() {
  [[maybe_unused]] static const int registered =
      std::atexit([] { is_exiting = true; });
}

void StreamGate::Hold(const Coterie_Failure_Args& failure) {
  has_failed_work_ = true;
  if (is_open_) return;
  ReportErrors(
      [&]() -> ncclResult_t { throw client::ReadError(failure.error); });
  const auto end = std::chrono::steady_clock::now() + longest_hold_;
  while (std::chrono::steady_clock::now() < end) {
    if (is_open_ || is_exiting) return;
    std::this_thread::sleep_for(Milliseconds(2));
  }
  Log(COTERIE_LOG_ERROR,
      "ending the process, because a call has failed and the program has not "
      "aborted its communicator within " +
          std::to_string(longest_hold_.count()) + " ms");
  std::_Exit(EXIT_FAILURE);
}

}  // namespace coterie::drop_in
