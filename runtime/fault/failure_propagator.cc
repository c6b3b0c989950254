// The task that exchanges failures with other machines through the store.
#include "runtime/fault/failure_propagator.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/exit_gate.h"
#include "runtime/base/status_macros.h"
#include "runtime/fault/blame_analysis.h"
#include "runtime/fault/process_waits.h"

namespace coterie {
namespace {

constexpr Duration kPollPeriod = FailureAlarm::kPollPeriod;
// How long the coordinator waits for the members' reports.
constexpr Duration kReportTimeout = 4 * kPollPeriod;

// Both keys hold a FailureNotice. The second is written only by a coordinator.
constexpr char kFirstNoticeKey[] = "first";
constexpr char kFinalNoticeKey[] = "final";

}  // namespace

absl::StatusOr<std::shared_ptr<FailurePropagator>> FailurePropagator::Start(
    const BootstrapGroup& bootstrap, std::shared_ptr<Store> store,
    std::shared_ptr<const CliqueView> clique, Publisher publish) {
  std::shared_ptr<FailurePropagator> self(new FailurePropagator(
      bootstrap, std::move(store), std::move(clique), std::move(publish)));
  {
    const std::scoped_lock lock(self->mutex_);
    COTERIE_ASSIGN_OR_RETURN(
        self->task_,
        PeriodicTask::Start("coterie-failure", kPollPeriod, [self] {
          self->Step();
          return kPollPeriod;
        }));
  }
  self->wake_on_cancel_ = self->config_.token->Subscribe(
      [propagator = self.get()](const absl::Status&) {
        const std::scoped_lock lock(propagator->mutex_);
        propagator->is_cancelled_ = true;
        propagator->changed_.notify_all();
        propagator->task_->RunNow();
      });
  return self;
}

FailurePropagator::FailurePropagator(const BootstrapGroup& bootstrap,
                                     std::shared_ptr<Store> store,
                                     std::shared_ptr<const CliqueView> clique,
                                     Publisher publish)
    : config_(bootstrap.config()),
      prefix_(bootstrap.name()),
      clique_(std::move(clique)),
      publish_(std::move(publish)),
      alarm_(std::in_place, std::move(store), prefix_,
             [this] { task_->RunNow(); }),
      probe_(config_, *clique_->call_readers, KeyOf("stall/"),
             kPollPeriod / 2) {
  for (const Member& member : bootstrap.members())
    first_ranks_.push_back(member.ranks[0]);
}

void FailurePropagator::Attribute(const absl::Status& failure) {
  std::unique_lock lock(mutex_);
  if (has_ended_) {
    lock.unlock();
    return publish_(failure);
  }
  unexplained_.Update(Clone(failure));
  task_->RunNow();
}

void FailurePropagator::Stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
  task_->RunNow();
  changed_.wait(lock, [&] { return has_ended_; });
}

std::vector<int> FailurePropagator::gone_ranks() const {
  const std::scoped_lock lock(mutex_);
  return gone_ranks_;
}

// A running clique does not need the store, so the store's errors fail nothing.
// But other machines must hear of a failure, so the task tries that again in
// every period, until it has succeeded or is stopped.
void FailurePropagator::Step() {
  std::unique_lock lock(mutex_);
  const bool is_last_step = is_stopping_;
  const bool is_leaving = is_stopping_ && !is_cancelled_;
  const absl::Status failure =
      Clone(is_cancelled_ ? config_.token->status() : unexplained_);
  lock.unlock();
  if (const ExitGate gate; !is_leaving && ExitGate::is_open()) {
    if (failure.ok()) {
      LookForFailure();
    } else if (!ExchangeNotice(failure).ok() && !is_last_step) {
      lock.lock();
      return PublishUnexplained(lock);
    }
  }
  if (is_leaving || !failure.ok() || has_published_) End();
}

void FailurePropagator::LookForFailure() {
  if (alarm_->Poll()) may_have_notice_ = true;
  if (may_have_notice_ && ExchangeNotice(absl::OkStatus()).ok())
    may_have_notice_ = false;
  if (config_.token->IsCancelled()) return;
  if (const absl::Status found = probe_.Poll(); !found.ok()) Attribute(found);
}

void FailurePropagator::End() {
  alarm_.reset();
  task_->Stop();
  std::unique_lock lock(mutex_);
  PublishUnexplained(lock);
  has_ended_ = true;
  changed_.notify_all();
}

// The store has given no better cause. A machine that can only guess first lets
// the network bring the finding of a machine that is nearer to the fault.
void FailurePropagator::PublishUnexplained(std::unique_lock<std::mutex>& lock) {
  while (!unexplained_.ok()) {
    const absl::Status failure = std::exchange(unexplained_, absl::OkStatus());
    lock.unlock();
    const LocalBlame blame = AttributeWithoutStore(failure, *clique_);
    if (blame.is_guess) {
      lock.lock();
      changed_.wait_for(lock, kReportTimeout,
                        [&] { return is_cancelled_ || is_stopping_; });
      lock.unlock();
    }
    publish_(blame.cause);
    lock.lock();
  }
}

absl::Status FailurePropagator::ExchangeNotice(
    const absl::Status& own_failure) {
  const int own = config_.local_ranks[0];
  COTERIE_ASSIGN_OR_RETURN(std::optional<std::string> first,
                           config_.store->TryGet(KeyOf(kFirstNoticeKey)));
  if (own_failure.ok() && !first.has_value()) return absl::OkStatus();
  bool is_own_notice = false;
  if (!first.has_value()) {
    FailureNotice offered = {own_failure,
                             clique_->node_state->Find(Presence::kDead)};
    offered.latest_run = clique_->node_state->FindLatestRun();
    // A failure that has cancelled the token is attributed already.
    if (!config_.token->IsCancelled()) offered.coordinator = own;
    const std::string serialized = SerializeNotice(offered);
    COTERIE_ASSIGN_OR_RETURN(
        first, config_.store->PutFirst(KeyOf(kFirstNoticeKey), serialized));
    is_own_notice = first == serialized;
  }
  if (!own_failure.ok()) {
    COTERIE_RETURN_IF_ERROR(is_own_notice ? alarm_->Raise()
                                          : alarm_->RaiseUnlessRaised());
  }
  COTERIE_ASSIGN_OR_RETURN(FailureNotice notice,
                           ParseNotice(*first, config_.num_ranks));
  clique_->node_state->NoteRemoteRun(notice.latest_run);
  if (notice.coordinator == own) {
    // Prefer the local status, because only it says which rank was waiting.
    COTERIE_ASSIGN_OR_RETURN(
        notice, Coordinate(own_failure.ok() ? notice.cause : own_failure));
  } else if (notice.coordinator.has_value()) {
    COTERIE_ASSIGN_OR_RETURN(notice, ReportAndAwaitCause(notice));
  }
  {
    const std::scoped_lock lock(mutex_);
    gone_ranks_ = notice.gone_ranks;
  }
  publish_(notice.cause);
  has_published_ = true;
  return absl::OkStatus();
}

absl::StatusOr<FailureNotice> FailurePropagator::Coordinate(
    const absl::Status& failure) {
  std::vector<RankState> states(config_.num_ranks);
  for (int rank = 0; rank < config_.num_ranks; ++rank)
    states[rank] = {rank, Presence::kSilent};
  const Deadline deadline(kReportTimeout);
  absl::Status known_cause;
  for (const int first : first_ranks_) {
    COTERIE_ASSIGN_OR_RETURN(const auto value,
                             first == config_.local_ranks[0]
                                 ? Store::Lookup(SerializeOwnReport())
                                 : Await(ReportKey(first), deadline));
    if (!value.has_value()) continue;
    const auto report = ParseReport(*value, config_.num_ranks);
    known_cause.Update(report.ok() ? report->cause : report.status());
    if (!report.ok()) continue;
    for (const RankState& state : report->states) states[state.rank] = state;
  }
  std::vector<std::optional<PostedCalls>> posted;
  posted.reserve(states.size());
  for (const RankState& state : states) posted.push_back(state.posted);
  // `failure` may be only a symptom of ranks that have made different calls.
  if (known_cause.ok()) known_cause = FindDisagreement(posted);
  // If Stop has cut the wait short, a member without a report may be healthy.
  FailureNotice notice = {failure};
  if (const std::scoped_lock lock(mutex_); !is_stopping_) {
    notice.cause = known_cause.ok()
                       ? AttributeFailure(failure, *clique_, states)
                       : known_cause;
    for (const RankState& state : states) {
      if (state.presence == Presence::kSilent)
        notice.gone_ranks.push_back(state.rank);
    }
  }
  COTERIE_ASSIGN_OR_RETURN(
      const std::string stored,
      config_.store->PutFirst(KeyOf(kFinalNoticeKey), SerializeNotice(notice)));
  return ParseNotice(stored, config_.num_ranks);
}

absl::StatusOr<FailureNotice> FailurePropagator::ReportAndAwaitCause(
    const FailureNotice& first) {
  const std::string key = ReportKey(config_.local_ranks[0]);
  COTERIE_RETURN_IF_ERROR(config_.store->Put(key, SerializeOwnReport()));
  COTERIE_ASSIGN_OR_RETURN(
      const auto value,
      Await(KeyOf(kFinalNoticeKey), Deadline(2 * kReportTimeout)));
  if (!value.has_value()) return first;
  config_.store->Forget(key);
  return ParseNotice(*value, config_.num_ranks);
}

std::string FailurePropagator::SerializeOwnReport() const {
  SettleProcessWaits();
  // Read the states before the cause. A stream that runs on after a failure
  // posts meaningless calls, and in this order a report with such calls always
  // has the cause too.
  FailureReport report = {.states = ReadStates(*clique_, config_.local_ranks)};
  report.cause = config_.token->status();
  return SerializeReport(report);
}

Store::Lookup FailurePropagator::Await(const std::string& key,
                                       const Deadline& deadline) const {
  while (true) {
    if (const std::scoped_lock lock(mutex_);
        is_stopping_ || !ExitGate::is_open())
      return std::nullopt;
    Store::Lookup found =
        config_.store->Get(key, deadline.RemainingUpTo(config_.wait_slice()));
    if (!found.ok() || found->has_value() || deadline.HasPassed()) return found;
  }
}

std::string FailurePropagator::KeyOf(absl::string_view name) const {
  return absl::StrCat(prefix_, "/failure/", name);
}

std::string FailurePropagator::ReportKey(int first_rank) const {
  return KeyOf(absl::StrCat("report/", first_rank));
}

}  // namespace coterie
