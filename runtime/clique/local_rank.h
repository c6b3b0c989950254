// The front end of one rank, through which all its calls pass. It is what a
// Coterie_Communicator handle points to.
#ifndef COTERIE_RUNTIME_CLIQUE_LOCAL_RANK_H_
#define COTERIE_RUNTIME_CLIQUE_LOCAL_RANK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/backend/communicator.h"
#include "runtime/base/status_macros.h"
#include "runtime/base/unshared_vector.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/clique/activity.h"
#include "runtime/collective/batch_builder.h"
#include "runtime/collective/window_table.h"
#include "runtime/fault/fault_handler.h"

namespace coterie {

// Validates a rank's calls, collects them into batches, and passes each batch
// to the backend's Communicator. It refuses calls once the clique has failed.
// The clique owns it.
//
// It admits one thread at a time, and gives a second thread an error. A method
// that takes an `event` sets it on success, unless it is null.
//
// Each call writes to it, so it is aligned to share no cache line with another
// rank's objects.
class alignas(kUnsharedAlignment) LocalRank {
 public:
  LocalRank(std::shared_ptr<Communicator> communicator, FaultHandler& faults,
            Activity& activity, const BootstrapGroup& clique_bootstrap,
            int rank, int device_ordinal);

  int rank() const { return rank_; }
  int num_ranks() const { return num_ranks_; }
  int device_ordinal() const { return device_ordinal_; }
  Communicator& communicator() const { return *communicator_; }

  WindowTable& windows() { return windows_; }

  // Says that the user's own kernels may run on this rank from now on.
  void NoteDeviceCommunicator() { has_device_communicator_ = true; }
  // Returns how closely this rank needs watching, if it gets no further call.
  // Thread-safe.
  Activity::Level FindActivityLevel() const;

  // Collective. Runs a host call: a call that runs on the CPU and uses no
  // stream. `call` gets a bootstrap group in which each rank is a separate
  // member. `function` names the call in the flight record. If a rank is
  // missing or makes another call, the clique fails.
  absl::Status RunHostCall(
      const char* function,
      absl::FunctionRef<absl::Status(BootstrapGroup&)> call);

  // Begins a host call, and records it in the flight recorder. The rank refuses
  // other calls until the result is destroyed.
  absl::StatusOr<Subscription> EnterHostCall(const char* function);

  // Launches one of the calls in calls.h, or adds it to the open group.
  template <typename Call>
  absl::Status Submit(const Call& call, const LaunchTarget& target,
                      std::shared_ptr<Event>* event) {
    COTERIE_RETURN_IF_ERROR(Enter());
    const absl::Cleanup leave = [&] { Leave(); };
    if (!open_groups_.empty())
      return Record([&] { return builder_.Add(call); }, target, event);
    const absl::Cleanup reset = [&] { builder_.Clear(); };
    COTERIE_RETURN_IF_ERROR(communicator_->CheckTarget(target));
    COTERIE_RETURN_IF_ERROR(builder_.Add(call));
    return Launch(&target, event);
  }

  // Launches the calls that `add` adds, as one group. If a CUDA graph captures
  // the launch, the graph keeps `resources` alive.
  absl::Status SubmitThunk(const ThunkLabel& thunk, const Resources& resources,
                           absl::FunctionRef<absl::Status(BatchBuilder&)> add,
                           const LaunchTarget& target,
                           std::shared_ptr<Event>* event);

  // Validates and starts a tagged send or receive. Unlike the other calls, it
  // is thread-safe, and is no part of an open group.
  absl::Status StartTagged(bool is_send, Buffer buffer, Elements elements,
                           int peer, int64_t tag,
                           std::shared_ptr<Event>& event) const;

  // Collective. Returns whether any rank passed true. This is a host call, but
  // on one machine it uses shared memory and not the store.
  absl::StatusOr<bool> Vote(const char* function, bool yes);

  // Like ncclGroupStart and ncclGroupEnd, for this rank only. Groups nest, and
  // the outermost EndGroup launches. `discard` drops the innermost group's
  // calls.
  absl::Status BeginGroup();
  absl::Status EndGroup(bool discard, std::shared_ptr<Event>* event);

 private:
  using Action = absl::FunctionRef<absl::Status()>;

  // The state to restore if the group is discarded.
  struct Group {
    BatchBuilder::Mark mark;
    std::optional<LaunchTarget> target;
  };

  absl::Status Enter() {
    return is_busy_.test_and_set(std::memory_order_acquire) ? BusyError()
                                                            : absl::OkStatus();
  }
  void Leave() { is_busy_.clear(std::memory_order_release); }
  [[gnu::cold]] absl::Status BusyError() const;
  absl::Status Exclusively(Action action);
  absl::Status Record(Action add, const LaunchTarget& target,
                      std::shared_ptr<Event>* event);
  // Launches the builder's calls. `is_group` runs the checks that span a
  // group's calls. A thunk skips them, because its program has passed such
  // checks already.
  absl::Status Flush(std::shared_ptr<Event>* event, bool is_group);
  // `target` is null for a group with no calls.
  absl::Status Launch(const LaunchTarget* target,
                      std::shared_ptr<Event>* event);

  const std::shared_ptr<Communicator> communicator_;
  FaultHandler& faults_;
  Activity& activity_;
  const BootstrapGroup& clique_bootstrap_;
  const SharedTimeout timeout_;
  const int rank_;
  const int num_ranks_;
  const int device_ordinal_;

  const FlightRecorder recorder_;
  WindowTable windows_;

  std::atomic_flag is_busy_;
  std::atomic<bool> has_device_communicator_ = false;
  std::unique_ptr<BootstrapGroup> bootstrap_;  // Made by the first host call.
  BatchBuilder builder_;
  std::optional<LaunchTarget> target_;  // Where the builder's calls will run.
  // Keeps the target alive if the caller destroys its handle inside a group.
  std::shared_ptr<Stream> held_stream_;
  UnsharedVector<Group> open_groups_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_LOCAL_RANK_H_
