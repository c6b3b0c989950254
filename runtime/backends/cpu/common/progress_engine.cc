// The waits, the deadlines and the progress thread of tagged transfers.
#include "runtime/backends/cpu/common/progress_engine.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu {
namespace {

constexpr Duration kCheckPeriod = std::chrono::milliseconds(10);
// The progress thread takes over once the rank has made no call for a quiet
// time. Until then it sleeps on a timer. On the doorbell, every packet would
// wake it. Each wake interrupts the rank, so the time doubles while the calls
// go on.
constexpr Duration kShortestQuietTime = std::chrono::microseconds(200);
constexpr Duration kLongestQuietTime = std::chrono::microseconds(6400);

std::string DescribeRequest(const Request& request) {
  const Transfer& transfer = request.transfer;
  return absl::StrCat(
      transfer.is_send ? "a send to " : "a receive from ",
      transfer.peer == kAnySource ? "any rank" : FormatRanks({transfer.peer}),
      " with tag ", request.tag, ", ", ToString(transfer.signature));
}

absl::Status GoneError(int rank, Presence presence) {
  if (presence == Presence::kDead) return DeathError({rank});
  return Blame(
      absl::UnavailableError(absl::StrCat(
          "rank ", rank,
          " has exited or destroyed the clique, but a transfer needs it")),
      {rank});
}

}  // namespace

class ProgressEngine::TransferEvent final : public SettableEvent,
                                            public Request {
 public:
  std::optional<absl::Status> Await(Duration limit) override {
    Drive(limit, {});
    return SettableEvent::Await(Duration::zero());
  }

  absl::Status Wait(const WaitOptions& options) override {
    const bool is_interrupted = !Drive(options.timeout, options.on_wait);
    if (is_ready()) return *SettableEvent::Await(Duration::zero());
    return is_interrupted ? WaitCallback::InterruptedError()
                          : NotReadyError(options.timeout);
  }

  absl::Status Then(Callback callback) override {
    if (const auto alive = engine.lock()) alive->StartDeadline(*this);
    return OnReady(std::move(callback));
  }

  absl::StatusOr<int> Source() const override {
    if (transfer.is_send) return Event::Source();
    if (is_ready() && transfer.peer != kAnySource) return transfer.peer;
    return absl::FailedPreconditionError(
        is_ready() ? "the receive has failed before any message matched it"
                   : "the receive has no source until its event is ready");
  }

  // The deadline runs while StartClock has been called more often than
  // StopClock. These methods and the fields below need the engine's lock.
  void StartClock() {
    if (num_clocks_++ == 0) deadline_ = Clock::now() + timeout - waited_;
  }
  void StopClock() {
    if (--num_clocks_ == 0) waited_ = timeout - (deadline_ - Clock::now());
  }
  // As in a collective, the time starts anew whenever data moves.
  bool IsOverdue(Clock::time_point now) {
    if (std::exchange(num_bytes_seen_, num_bytes_moved) != num_bytes_moved) {
      waited_ = Duration::zero();
      deadline_ = now + timeout;
    }
    return num_clocks_ > 0 && now >= deadline_;
  }

  // An event does not keep its clique's memory alive.
  std::weak_ptr<ProgressEngine> engine;
  Duration timeout{};
  int num_waiters = 0;

 private:
  bool Drive(Duration limit, const WaitCallback& on_wait) {
    if (is_ready()) return true;
    const auto alive = engine.lock();
    return alive == nullptr || alive->Wait(*this, limit, on_wait);
  }

  int num_clocks_ = 0;
  Duration waited_{};
  Clock::time_point deadline_;
  size_t num_bytes_seen_ = 0;
};

ProgressEngine::ProgressEngine(std::unique_ptr<Wire> wire, int rank,
                               Duration spin_time,
                               std::shared_ptr<FaultHandler> faults)
    : wire_(std::move(wire)),
      rank_(rank),
      spin_time_(spin_time),
      faults_(std::move(faults)),
      wake_on_cancel_(faults_->token()->Subscribe(
          [this](const absl::Status&) { wire_->bell().Ring(); })) {}

absl::Status ProgressEngine::Start(const Transfer& transfer, int64_t tag,
                                   Duration timeout,
                                   std::shared_ptr<Event>& event) {
  COTERIE_RETURN_IF_ERROR(faults_->CheckTransfers());
  const auto request = std::make_shared<TransferEvent>();
  request->transfer = transfer;
  request->tag = tag;
  request->engine = weak_from_this();
  request->timeout = timeout;
  event = request;
  const Presence presence = transfer.peer == kAnySource
                                ? Presence::kAlive
                                : faults_->node_state().presence(transfer.peer);
  if (presence != Presence::kAlive && transfer.is_send) {
    request->Set(
        BlameDevices(GoneError(transfer.peer, presence), faults_->devices()));
    return absl::OkStatus();
  }

  Lock lock(mutex_);
  if (!has_thread_) {
    COTERIE_RETURN_IF_ERROR(StartThread(
        "coterie-tagged",
        [self = shared_from_this()] { self->RunProgressThread(); }));
    has_thread_ = true;
  }
  ++num_calls_;
  if (presence != Presence::kAlive) next_check_ = {};
  matcher_.Add(request);
  Step(std::move(lock));
  return absl::OkStatus();
}

bool ProgressEngine::Poll() {
  if (has_work_) Step(Lock(mutex_));
  const Lock lock(mutex_);
  return matcher_.pending().empty();
}

void ProgressEngine::Abandon() {
  Lock lock(mutex_);
  matcher_.StopReceiving(absl::CancelledError(
      "the clique was destroyed before the receive had ended"));
  for (const auto& send : matcher_.pending())
    static_cast<TransferEvent&>(*send).StartClock();
  Step(std::move(lock));
}

void ProgressEngine::Close() {
  const Lock lock(mutex_);
  if (!has_thread_) return;
  is_closed_ = true;
  has_work_ = false;
  thread_needed_.notify_one();
  wire_->bell().Ring();
}

void ProgressEngine::StartDeadline(TransferEvent& event) {
  const Lock lock(mutex_);
  event.StartClock();
}

bool ProgressEngine::Wait(TransferEvent& event, Duration timeout,
                          const WaitCallback& on_wait) {
  Lock lock(mutex_);
  if (timeout == Duration::zero()) {
    Step(std::move(lock));
    return true;
  }
  ++num_calls_;
  ++num_waiters_;
  ++event.num_waiters;
  event.StartClock();
  lock.unlock();

  bool is_interrupted = false;
  const auto should_wake = [&] {
    return event.is_ready() || is_interrupted || HasNews();
  };
  const auto before_sleep = [&] {
    Lock step_lock(mutex_);
    ShowWaits();
    Step(std::move(step_lock));
    is_interrupted = !event.is_ready() && on_wait.Interrupts();
    if (is_interrupted) wire_->bell().Ring();
  };
  for (const Deadline deadline(timeout);
       !event.is_ready() && !is_interrupted;) {
    wire_->bell().Await(should_wake,
                        {spin_time_, deadline.RemainingUpTo(timeout)},
                        before_sleep);
    if (!event.is_ready()) Step(Lock(mutex_));
    if (!event.is_ready() && deadline.HasPassed()) break;
  }

  lock.lock();
  event.StopClock();
  --event.num_waiters;
  if (shows_waits_) ShowWaits();
  if (--num_waiters_ == 0 && has_work_) thread_needed_.notify_one();
  return !is_interrupted;
}

void ProgressEngine::RunProgressThread() {
  Lock lock(mutex_);
  Duration quiet_time = kShortestQuietTime;
  for (uint64_t num_seen = 0; !is_closed_;) {
    if (num_seen != num_calls_) {
      num_seen = num_calls_;
      lock.unlock();
      std::this_thread::sleep_for(quiet_time);
      quiet_time = std::min(2 * quiet_time, kLongestQuietTime);
      lock.lock();
      continue;
    }
    quiet_time = kShortestQuietTime;
    if (has_work_ && num_waiters_ == 0) {
      Step(std::move(lock));
      wire_->bell().Await(
          [&] { return !has_work_ || num_seen != num_calls_ || HasNews(); },
          {.timeout = kForever}, [&] { Step(Lock(mutex_)); });
      lock = Lock(mutex_);
    } else if (thread_needed_.wait_for(lock, kIdleThreadLifetime) ==
                   std::cv_status::timeout &&
               num_seen == num_calls_ && !has_work_) {
      break;
    }
  }
  has_thread_ = false;
}

void ProgressEngine::Step(Lock lock) {
  absl::Status missed_deadline;
  if (const absl::Status failure = faults_->CheckTransfers(); !failure.ok()) {
    matcher_.EndAll(failure);
    has_more_ = false;
  } else {
    has_more_ = matcher_.Advance();
    if (matcher_.has_work() && Clock::now() >= next_check_) {
      next_check_ = Clock::now() + kCheckPeriod;
      EndTransfersWithGoneRanks();
      missed_deadline = FindMissedDeadline();
    }
  }
  has_work_ = !is_closed_ && matcher_.has_work();
  if (has_work_ && num_waiters_ == 0) thread_needed_.notify_one();
  const Request::List ended = matcher_.TakeEnded();
  lock.unlock();

  for (const auto& request : ended) {
    const absl::Status& outcome = request->outcome;
    static_cast<TransferEvent&>(*request).Set(
        outcome.ok() ? outcome : BlameDevices(outcome, faults_->devices()));
  }
  // A thread may be asleep in a wait for one of those events. Ring's fence
  // pairs with the one in Doorbell::Await.
  if (has_more_ || !ended.empty()) wire_->bell().Ring();
  if (missed_deadline.ok()) return;
  faults_->FailTransfers(missed_deadline);
  Step(Lock(mutex_));
}

void ProgressEngine::EndTransfersWithGoneRanks() {
  const NodeState& node_state = faults_->node_state();
  std::vector<int> gone;
  std::ranges::set_union(node_state.Find(Presence::kDead),
                         node_state.Find(Presence::kLeft),
                         std::back_inserter(gone));
  if (gone.empty()) return;
  // Those ranks may have sent more since the last Advance, but now never will.
  has_more_ = matcher_.Advance();
  for (const int rank : gone)
    matcher_.EndWithPeer(rank, GoneError(rank, node_state.presence(rank)));
  if (gone.size() + 1 < faults_->devices().size()) return;
  matcher_.EndReceivesFromAnySource(Blame(
      absl::UnavailableError(absl::StrCat(
          "a receive from any rank has no sender left: ", FormatRanks(gone),
          gone.size() == 1 ? " has" : " have",
          " died, exited or destroyed the clique")),
      gone));
}

absl::Status ProgressEngine::FindMissedDeadline() {
  const Clock::time_point now = Clock::now();
  for (const auto& request : matcher_.pending()) {
    auto& event = static_cast<TransferEvent&>(*request);
    if (!event.IsOverdue(now)) continue;
    const std::vector<int> absent = FindAwaitedRanks(event);
    absl::Status absence =
        AbsenceError(rank_, DescribeRequest(event), event.timeout, absent);
    if (!absent.empty()) return absence;
    // Only this rank itself could have matched the transfer.
    return Blame({absence.code(), absence.message()}, {rank_});
  }
  return absl::OkStatus();
}

std::vector<int> ProgressEngine::FindAwaitedRanks(
    const Request& request) const {
  const NodeState& node_state = faults_->node_state();
  std::vector<int> ranks = request.transfer.peer == kAnySource
                               ? node_state.ranks()
                               : std::vector{request.transfer.peer};
  std::erase_if(ranks, [&](int rank) {
    return rank == rank_ || node_state.presence(rank) != Presence::kAlive;
  });
  return ranks;
}

// Publishes the awaited ranks in WaitState, for blame analysis. Transfers that
// no thread awaits are left out.
void ProgressEngine::ShowWaits() {
  uint64_t awaited = 0;
  for (const auto& request : matcher_.pending()) {
    if (static_cast<TransferEvent&>(*request).num_waiters == 0) continue;
    for (const int rank : FindAwaitedRanks(*request))
      awaited |= uint64_t{1} << rank;
  }
  shows_waits_ = awaited != 0;
  faults_->node_state().waits(rank_).set_awaited_in_transfers(awaited);
}

}  // namespace coterie::cpu
