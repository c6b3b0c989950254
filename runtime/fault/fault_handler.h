// Attributes a clique's failure, and carries it to every rank.
#ifndef COTERIE_RUNTIME_FAULT_FAULT_HANDLER_H_
#define COTERIE_RUNTIME_FAULT_FAULT_HANDLER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/subscription.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/fault/failure_propagator.h"
#include "runtime/fault/node_state.h"
#include "runtime/fault/rank_state.h"

namespace coterie {

// Whether a failure already names the ranks that caused it.
enum class Attribution : uint8_t {
  // The failure may be only a symptom, such as a missed deadline.
  kNeeded,
  // The failure's blame is final, even if it names no rank of this clique. Only
  // a dead rank on this machine overrides it.
  kFinal,
};

// Takes a clique's failures from whoever detects them, and carries the first to
// every rank. Each member of a clique has one handler, which it shares with its
// backend. A member is one caller that creates the clique, usually a process,
// and holds one or more ranks. A failure flows one way:
//
// 1. A backend, a monitor or the user calls Fail.
// 2. The handler attributes the failure to the ranks that caused it.
// 3. The handler publishes the result in NodeState, for the other members on
//    this machine.
// 4. The handler cancels its token, which ends all of this member's waits.
// 5. The handler tells its listeners, which may fail other cliques.
//
// The other members on this machine enter at step 4, when Check finds the
// published failure. FailurePropagator carries the failure through the store to
// other machines, whose members enter at step 3. Nothing else cancels the
// token. Thread-safe, but a callback of the token must not call its own
// clique's handler.
//
// A clique keeps only its first failure. But if that is merely the loss of a
// rank, tagged transfers between the other ranks go on. The next failure then
// ends those transfers: it goes into a second slot of NodeState, which only
// CheckTransfers reads, and changes neither the token nor the clique's error.
class FaultHandler : public std::enable_shared_from_this<FaultHandler> {
 public:
  using Listener = std::function<void(const absl::Status& cause)>;

  // `devices` gives the global device id of each rank.
  explicit FaultHandler(std::vector<int64_t> devices)
      : devices_(std::move(devices)) {}

  // Creates the NodeState, and starts to watch the other members. Every member
  // must call it. Before Start, a failure only cancels this member's token.
  // `store` is the client's own, as FailureAlarm needs it.
  absl::Status Start(BootstrapGroup& bootstrap, std::shared_ptr<Store> store);
  // Tells the other members that this one has left, and stops watching them.
  // The owner must call it, even if Start has failed.
  void Stop();

  // Fails the clique, unless it has failed already. Fail never waits for
  // another rank. If the clique spans machines, attribution may go on in the
  // background for a few seconds, and the token is cancelled only after it.
  void Fail(const absl::Status& failure,
            Attribution attribution = Attribution::kNeeded);
  // Calls Fail, waits for the attribution, calls FinishFailing, and returns the
  // clique's failure.
  absl::Status FailAndWait(const absl::Status& failure);
  // Returns once the token's callbacks and the listeners have all run, even if
  // another thread cancelled the token. The token must be cancelled already.
  void FinishFailing();

  // Gives the clique's failure to `listener`, now if there is one already. No
  // lock of the handler is held, so a listener may call any handler's Fail. It
  // may run more than once, on several threads at a time, and just after the
  // subscription has ended. The subscription keeps the handler alive.
  Subscription Listen(std::shared_ptr<const Listener> listener);

  // Returns OK, or the clique's failure. While there is no failure, it costs
  // two loads. Check and the methods below, except token() and devices(), may
  // be called only after Start has succeeded.
  absl::Status Check() {
    return node_state_->has_failure() || token_->IsCancelled()
               ? AdoptFailure()
               : absl::OkStatus();
  }

  // Check and Fail for tagged transfers. They differ only after the loss of a
  // rank (UNAVAILABLE), when they use the second slot.
  absl::Status CheckTransfers();
  void FailTransfers(const absl::Status& missed_deadline);

  // Fails the clique if a rank has died, or has left while it is still needed.
  // The liveness monitor calls it periodically once there is bad news, as does
  // a transport that has called NodeState::NoteRemoteLoss.
  void LookForLostRanks();
  // A process may end right after its last call, so LookForLostRanks gives the
  // other ranks until its next call to finish theirs. This lengthens that time.
  void set_grace_after_death(Duration grace) { grace_after_death_ = grace; }

  // An event may keep the token after the clique has gone.
  std::shared_ptr<const CancellationToken> token() const { return token_; }
  const std::vector<int64_t>& devices() const { return devices_; }
  NodeState& node_state() const { return *node_state_; }
  const std::shared_ptr<const CliqueView>& view() const { return view_; }

  // Returns the ranks that have died, have left the clique, or did not answer
  // through the store or the network.
  std::set<int> FindGone() const;
  // Returns a function that lists the ranks whose processes have ended. On
  // other machines, those are the ranks that had not answered through the store
  // when WatchProcesses was called. The function may outlive the clique.
  std::function<std::vector<int>()> WatchProcesses() const;

 private:
  absl::Status StartMonitors(const BootstrapGroup& bootstrap,
                             std::shared_ptr<Store> store);
  void FailUnlessFailed(const absl::Status& failure, Attribution attribution);
  // Publishes `cause` for CheckTransfers, if the clique has only lost a rank.
  void PublishAfterLoss(const absl::Status& cause);
  // Cancels the token if another member has published a failure, and returns
  // the token's cause.
  [[gnu::cold]] absl::Status AdoptFailure();
  // Does steps 3 to 5 above. The token's callbacks run under `mutex_`.
  void Publish(const absl::Status& cause);
  // Returns the ranks that FailurePropagator has found dead or silent.
  std::vector<int> FindSilent() const;

  const std::vector<int64_t> devices_;
  const std::shared_ptr<CancellationToken> token_ =
      std::make_shared<CancellationToken>();

  // Fail may run during Start and Stop, so it reads these fields under the
  // lock. `node_state_` and `view_` never change once they are set.
  std::mutex mutex_;
  NodeState* node_state_ = nullptr;  // Owned by `view_`.
  std::shared_ptr<const CliqueView> view_;
  std::shared_ptr<FailurePropagator> propagator_;  // Null on one machine.
  bool is_started_ = false;
  std::list<std::shared_ptr<const Listener>>
      listeners_;  // Guarded by `mutex_`.

  Subscription wait_tracking_;
  Subscription liveness_watch_;
  std::atomic<Duration> grace_after_death_ = Duration::zero();
  // When LookForLostRanks first saw a death, or zero.
  std::atomic<Clock::time_point> time_of_death_ = Clock::time_point();
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FAULT_HANDLER_H_
