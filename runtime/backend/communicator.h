// One rank's end of a clique, as a backend implements it.
#ifndef COTERIE_RUNTIME_BACKEND_COMMUNICATOR_H_
#define COTERIE_RUNTIME_BACKEND_COMMUNICATOR_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backend/event.h"
#include "runtime/backend/memory_registrar.h"
#include "runtime/backend/reclaimer.h"
#include "runtime/backend/stream.h"
#include "runtime/backend/tagged_transfers.h"
#include "runtime/collective/batch.h"
#include "runtime/tuning/route.h"

namespace coterie {

// What a backend can reuse of a parent clique's communicator, such as the
// result of ncclCommSplit. Only the backend that made it looks inside.
class SplitHandle {
 public:
  virtual ~SplitHandle() = default;
};

// Launches one rank's calls, like an ncclComm_t. Callers have validated the
// arguments already. A communicator passes its failures to the clique's
// FaultHandler, and ends its waits when the clique's token is cancelled.
class Communicator {
 public:
  // Runs the client's failure callback. The arguments are the fields of the
  // same names in Coterie_Failure_Args.
  using Notifier =
      absl::FunctionRef<void(bool is_repeat, const std::string& origin_id)>;

  virtual ~Communicator() = default;

  // The communicator owns these objects. The last is null if the backend has no
  // tagged transfers.
  virtual MemoryRegistrar& memory() = 0;
  virtual Reclaimer& reclaimer() = 0;
  virtual TaggedTransfers* tagged_transfers() { return nullptr; }

  // Returns OK, or the reason that Launch would refuse `target`.
  virtual absl::Status CheckTarget(const LaunchTarget& target) const = 0;

  // Enqueues `batch` on `target`, ordered after this communicator's earlier
  // launches. Sets `*event` unless `event` is null. Only one thread at a time
  // may call it.
  //
  // Launch calls `on_accepted` before it can wait for another rank. An error
  // before that call means that the launch was refused and has changed nothing.
  virtual absl::Status Launch(const Batch& batch, const LaunchTarget& target,
                              std::shared_ptr<Event>* event,
                              absl::FunctionRef<void()> on_accepted) = 0;

  // Returns the algorithm that Launch would choose for such a call, and why. It
  // involves no other rank. It must not run during a registration of memory.
  virtual Route ExplainRoute(const CallDescription& call) const = 0;

  // Prepares a split, like ncclCommSplit. The ranks that pass the same `color`
  // are about to form a clique, ranked by `order`. A rank with a negative color
  // joins no clique. Every rank must call it, each on its own thread, and at
  // the same point among its launches. Returns null if there is nothing to
  // reuse.
  virtual absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int /*color*/,
                                                             int /*order*/) {
    return nullptr;
  }
  // False if Split does nothing, so that the caller need start no thread.
  virtual bool needs_split() const { return false; }

  // Tells ranks on other machines that this process exits, so that they do not
  // take it for dead. It waits for them for a few seconds at most. Thread-safe,
  // and may be repeated.
  virtual void LeaveAtExit() {}

  // The remaining methods are thread-safe, and never wait for the device or for
  // another rank.

  // Checks asynchronous work, like ncclCommGetAsyncError, and passes any
  // failure to FaultHandler::Fail.
  virtual void Poll() = 0;

  // On a GPU, failed work blocks its stream, so that nothing reads its output
  // before the client knows. This calls `notify` and then unblocks the stream,
  // once for all the work launched so far. Only the client's Monitor calls it,
  // after the clique has failed.
  virtual void ReleaseFailedWork(const std::string& /*clique_id*/,
                                 Notifier /*notify*/) {}
  // Called once the client has been given the clique's failure. If the client
  // replays a graph after this, the replay blocks its stream again.
  virtual void HoldLaterFailures() {}

  // Returns the ncclComm_t, or null if there is none.
  virtual void* platform_handle() const { return nullptr; }
  // Returns the name of the latest launch's algorithm, as a static string.
  virtual const char* last_algorithm() const = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_COMMUNICATOR_H_
