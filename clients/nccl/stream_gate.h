// Keeps a failed call's output from the program until it aborts.
#ifndef COTERIE_CLIENTS_NCCL_STREAM_GATE_H_
#define COTERIE_CLIENTS_NCCL_STREAM_GATE_H_

#include <atomic>

#include "clients/nccl/waiting.h"
#include "coterie/coterie.h"

namespace coterie::drop_in {

// A failed call of NCCL never ends until its communicator is aborted, so NCCL's
// callers take a finished stream for a success. The gate is the plugin's
// failure callback, which holds the stream in the same way.
//
// The hold cannot last for ever, so when its time is up the gate ends the
// process. It does so even if the program has seen the error, since that may
// have been a watchdog thread, while the main thread waits for the output.
//
// Thread-safe.
class StreamGate {
 public:
  explicit StreamGate(Milliseconds timeout);

  // A Coterie_FailureCallback. Its `user_arg` is from CallbackTargets.
  static void OnFailure(Coterie_Failure_Args* args);

  // Makes the process's exit open every gate. Call it once a clique exists, so
  // that the gates open before the plugin's exit handlers wait for them.
  static void OpenAllAtExit();

  // Ends the hold, and any later one.
  void Open() { is_open_ = true; }

  // Whether a call has failed. A clique can also fail between calls.
  bool has_failed_work() const { return has_failed_work_; }

 private:
  void Hold(const Coterie_Failure_Args& failure);

  const Milliseconds longest_hold_;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> has_failed_work_ = false;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_STREAM_GATE_H_
