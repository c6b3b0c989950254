// Attributes a clique's first failure, and publishes it.
#include "runtime/fault/fault_handler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"
#include "runtime/fault/blame_analysis.h"
#include "runtime/fault/liveness_monitor.h"
#include "runtime/fault/process_waits.h"

namespace coterie {
namespace {

// Whether the real cause of `failure` may lie elsewhere. A rank that misses a
// deadline knows which rank it waited for, but that rank may only have been
// waiting too.
bool MayBeSymptom(const absl::Status& failure) {
  return absl::IsDeadlineExceeded(failure) || RanksAtFault(failure).empty();
}

// NodeState still lists collective waits that ended when a rank was lost. Drop
// them, so that blame follows only tagged transfers.
void ForgetWaitsEndedByLoss(const CliqueView& clique, RankState& state) {
  const NodeState& node_state = *clique.node_state;
  if (!state.awaited.empty())
    state.awaited = node_state.waits(state.rank).RanksAwaitedInTransfers();
  if (!state.blockers.has_value() || state.blockers->empty()) return;
  std::erase_if(*state.blockers, [&](const Blocker& blocker) {
    const std::optional<int> rank = clique.RankOf(blocker);
    return rank.has_value() && node_state.presence(*rank) != Presence::kAlive;
  });
  if (state.blockers->empty()) state.blockers.reset();
}

absl::Status AttributeOnOneMachine(const absl::Status& failure,
                                   const CliqueView& clique,
                                   bool is_after_loss = false) {
  SettleProcessWaits();
  std::vector<int> stopped = clique.find_stopped();
  std::vector<RankState> states =
      ReadStates(clique, clique.node_state->ranks(), stopped);
  if (is_after_loss) {
    for (RankState& state : states) ForgetWaitsEndedByLoss(clique, state);
  }
  return BlameStopped(AttributeFailure(failure, clique, std::move(states)),
                      std::move(stopped));
}

}  // namespace

absl::Status FaultHandler::Start(BootstrapGroup& bootstrap,
                                 std::shared_ptr<Store> store) {
  COTERIE_ASSIGN_OR_RETURN(auto node_state, NodeState::Create(bootstrap));
  {
    const std::scoped_lock lock(mutex_);
    node_state_ = node_state.get();
    view_ = std::make_shared<CliqueView>(bootstrap, std::move(node_state),
                                         devices_);
  }
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("starting to watch the ranks",
                      StartMonitors(bootstrap, std::move(store))));
  // No monitor sees a death on another machine until the backend has connected.
  if (node_state_->holds_whole_clique()) bootstrap.StopPollingForDeaths();
  return absl::OkStatus();
}

absl::Status FaultHandler::StartMonitors(const BootstrapGroup& bootstrap,
                                         std::shared_ptr<Store> store) {
  wait_tracking_ = TrackWaits(view_, *token_);
  std::shared_ptr<FailurePropagator> propagator;
  if (!node_state_->holds_whole_clique()) {
    COTERIE_ASSIGN_OR_RETURN(
        propagator, FailurePropagator::Start(
                        bootstrap, std::move(store), view_,
                        [this](const absl::Status& cause) { Publish(cause); }));
  }
  {
    const std::scoped_lock lock(mutex_);
    propagator_ = std::move(propagator);
    is_started_ = true;
    // A failure before this point has only cancelled the token.
    if (token_->IsCancelled()) node_state_->PublishFailure(token_->status());
  }
  if (!node_state_->has_other_members()) return absl::OkStatus();
  COTERIE_ASSIGN_OR_RETURN(
      liveness_watch_,
      WatchLiveness(view_->node_state,
                    [self = shared_from_this()] { self->LookForLostRanks(); }));
  return absl::OkStatus();
}

void FaultHandler::Stop() {
  // The propagator may still publish a failure, so it stops first.
  if (propagator_ != nullptr) propagator_->Stop();
  liveness_watch_.Reset();
  wait_tracking_.Reset();
  // The propagator holds the client's store, which must not outlive the clique.
  // `stopped` is declared first, so that it is destroyed outside the lock.
  std::shared_ptr<FailurePropagator> stopped;
  const std::scoped_lock lock(mutex_);
  stopped.swap(propagator_);
  is_started_ = false;
}

void FaultHandler::Fail(const absl::Status& failure, Attribution attribution) {
  FailUnlessFailed(failure, attribution);
  if (attribution == Attribution::kFinal) PublishAfterLoss(failure);
}

void FaultHandler::FailUnlessFailed(const absl::Status& failure,
                                    Attribution attribution) {
  if (token_->IsCancelled()) {
    // Another thread may still be running the token's callbacks. Callers with a
    // final cause rely on those, for example to have set NCCL's abort flag. The
    // others are polls, which must not wait.
    if (attribution == Attribution::kFinal) token_->AwaitCallbacks();
    return;
  }
  std::unique_lock lock(mutex_);
  const bool is_started = is_started_;
  const std::shared_ptr<FailurePropagator> propagator = propagator_;
  lock.unlock();
  if (!is_started || node_state_->has_failure()) return Publish(failure);

  // A dead rank explains any failure, so it takes the blame. A live rank may
  // even have given up because it saw the same death in another clique.
  if (std::vector<int> dead = node_state_->Find(Presence::kDead); !dead.empty())
    return Publish(DeathError(std::move(dead)));
  if (attribution == Attribution::kFinal || !MayBeSymptom(failure))
    return Publish(failure);
  if (propagator != nullptr) return propagator->Attribute(failure);
  Publish(AttributeOnOneMachine(failure, *view_));
}

absl::Status FaultHandler::FailAndWait(const absl::Status& failure) {
  Fail(failure);
  for (const Backoff backoff; !token_->IsCancelled();) backoff.Pause();
  // One of the token's callbacks writes the flight records. Wait for it,
  // because the caller may exit as soon as it has the error.
  FinishFailing();
  return token_->status();
}

// Each caller runs the listeners itself. Waiting for another thread to run them
// would need a lock, and two cliques that fail each other would then deadlock.
void FaultHandler::FinishFailing() {
  // Publish holds the lock while the token's callbacks run.
  std::unique_lock lock(mutex_);
  const auto listeners = listeners_;
  lock.unlock();
  for (const auto& listener : listeners) (*listener)(token_->status());
}

Subscription FaultHandler::Listen(std::shared_ptr<const Listener> listener) {
  std::unique_lock lock(mutex_);
  if (token_->IsCancelled()) {
    lock.unlock();
    (*listener)(token_->status());
    return {};
  }
  const auto position =
      listeners_.insert(listeners_.end(), std::move(listener));
  return Subscription([self = shared_from_this(), position] {
    // Declared before the lock, since a listener may own other handlers.
    std::shared_ptr<const Listener> ended;
    const std::scoped_lock erase_lock(self->mutex_);
    ended.swap(*position);
    self->listeners_.erase(position);
  });
}

void FaultHandler::Publish(const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  if (token_->IsCancelled()) return;
  const absl::Status own = BlameDevices(cause, devices_);
  // NodeState keeps only the first failure. If it has one already, this member
  // adopts that failure, so that the machine's processes report the same cause.
  const bool is_second = is_started_ && !node_state_->PublishFailure(own) &&
                         node_state_->has_failure();
  token_->Cancel(is_second ? BlameDevices(node_state_->failure(), devices_)
                           : own);
  lock.unlock();
  FinishFailing();
}

absl::Status FaultHandler::AdoptFailure() {
  if (node_state_->has_failure()) Publish(node_state_->failure());
  return token_->status();
}

absl::Status FaultHandler::CheckTransfers() {
  if (absl::Status first = Check(); !absl::IsUnavailable(first)) return first;
  return node_state_->has_failure(NodeState::kFailureAfterLoss)
             ? node_state_->failure(NodeState::kFailureAfterLoss)
             : absl::OkStatus();
}

void FaultHandler::FailTransfers(const absl::Status& missed_deadline) {
  if (!absl::IsUnavailable(FailAndWait(missed_deadline))) return;
  // Ranks report their waits to other machines only for the first failure.
  PublishAfterLoss(node_state_->holds_whole_clique()
                       ? AttributeOnOneMachine(missed_deadline, *view_,
                                               /*is_after_loss=*/true)
                       : missed_deadline);
}

void FaultHandler::PublishAfterLoss(const absl::Status& cause) {
  if (absl::IsUnavailable(cause) || !absl::IsUnavailable(token_->status()))
    return;
  const std::scoped_lock lock(mutex_);
  if (!is_started_) return;
  node_state_->PublishFailure(BlameDevices(cause, devices_),
                              NodeState::kFailureAfterLoss);
}

void FaultHandler::LookForLostRanks() {
  if (token_->IsCancelled() || !Check().ok()) return;
  if (std::vector<int> dead = node_state_->Find(Presence::kDead);
      !dead.empty()) {
    const Clock::time_point now = Clock::now();
    if (Clock::time_point first;
        !time_of_death_.compare_exchange_strong(first, now) &&
        now - first >= grace_after_death_.load())
      Fail(DeathError(std::move(dead)));
  } else if (const absl::Status left = node_state_->CheckNoNeededRankHasLeft();
             !left.ok()) {
    Fail(left);
  }
}

std::vector<int> FaultHandler::FindSilent() const {
  return propagator_ != nullptr ? propagator_->gone_ranks()
                                : std::vector<int>();
}

std::set<int> FaultHandler::FindGone() const {
  std::set<int> gone;
  for (const std::vector<int>& ranks :
       {node_state_->Find(Presence::kDead), node_state_->Find(Presence::kLeft),
        node_state_->Find(Presence::kSilent), FindSilent()}) {
    gone.insert(ranks.begin(), ranks.end());
  }
  return gone;
}

std::function<std::vector<int>()> FaultHandler::WatchProcesses() const {
  return [find_here = node_state_->WatchProcesses(), elsewhere = FindSilent()] {
    std::vector<int> ended;
    std::ranges::set_union(find_here(), elsewhere, std::back_inserter(ended));
    return ended;
  };
}

}  // namespace coterie
