// Creates a clique, reports its health, and ends its work at exit.
#include "runtime/clique/clique.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/cpu_quota.h"
#include "runtime/base/exit_hook.h"
#include "runtime/base/status_macros.h"
#include "runtime/clique/join.h"
#include "runtime/clique/monitor.h"
#include "runtime/fault/process_waits.h"

namespace coterie {
namespace {

absl::Status BlameLocalRanks(const CliqueKey& key, absl::StatusCode code,
                             absl::string_view action) {
  return Blame(
      {code, absl::StrCat(FormatRanks(key.local_ranks()), " ", action)},
      key.local_ranks());
}

}  // namespace

absl::StatusOr<std::shared_ptr<Clique>> Clique::Create(
    std::shared_ptr<CliqueEnvironment> environment, CliquePlan plan) {
  std::unique_ptr<Clique> clique(new Clique(std::move(environment), plan));
  COTERIE_RETURN_IF_ERROR(
      BlameDevices(clique->Connect(std::move(plan)), clique->key_.devices()));
  const CliqueEnvironment& shared = *clique->environment_;
  shared.logger.Log(LogLevel::kInfo, "created ", clique->DebugString());
  return std::shared_ptr(shared.monitor)->Adopt(std::move(clique));
}

Clique::Clique(std::shared_ptr<CliqueEnvironment> environment,
               const CliquePlan& plan)
    : environment_(std::move(environment)),
      key_(plan.key),
      parent_id_(plan.parent_id),
      timeout_(plan.timeout.value_or(environment_->options.timeout)),
      faults_(std::make_shared<FaultHandler>(key_.devices())),
      fail_with_client_(
          environment_->token.Subscribe([this](const absl::Status&) {
            faults_->Fail(BlameLocalRanks(key_, absl::StatusCode::kCancelled,
                                          "cancelled the client"),
                          Attribution::kFinal);
          })),
      fail_when_stale_(environment_->task_states.Watch(key_, *faults_)) {}

absl::Status Clique::Connect(CliquePlan plan) {
  Subscription fail_with_creator;
  if (plan.creation_token != nullptr) {
    fail_with_creator =
        plan.creation_token->Subscribe([this](const absl::Status& cause) {
          // Drop the ranks at fault, which are numbered as in the parent.
          faults_->Fail({cause.code(), cause.message()}, Attribution::kFinal);
        });
  }
  const std::shared_ptr<const CancellationToken> token = faults_->token();
  COTERIE_RETURN_IF_ERROR(token->status());
  const Options& options = environment_->options;
  const std::shared_ptr<Store> store = environment_->StoreFor(key());
  const BootstrapConfig config = {
      store, key_.num_ranks(),          key_.local_ranks(),  timeout_,
      token, std::move(plan.find_dead), options.machine_name};
  CreationWait wait(key_.devices(), key_.local_ranks());
  auto bootstrap = JoinBootstrapGroup(*environment_, key_, config,
                                      plan.bootstrap_name, plan.run_number);
  COTERIE_RETURN_IF_ERROR(wait.End(bootstrap.status()));
  bootstrap_ = *std::move(bootstrap);
  if (plan.on_joined) plan.on_joined();
  id_ = bootstrap_->name().substr(bootstrap_->name().rfind('/') + 1);
  COTERIE_RETURN_IF_ERROR(faults_->Start(*bootstrap_, store));
  SpinPolicy::NoteRanksOnMachine(
      static_cast<int>(faults_->node_state().ranks().size()));

  CliqueSetup setup = {*bootstrap_,
                       std::move(plan.device_ordinals),
                       options,
                       environment_->logger,
                       faults_,
                       thunk_names_,
                       std::move(plan.split_handles),
                       environment_->waiting->on_wait};
  COTERIE_ASSIGN_OR_RETURN(auto communicators,
                           environment_->backend->Connect(setup));
  bootstrap_->StopPollingForDeaths();
  for (size_t i = 0; i < communicators.size(); ++i) {
    ranks_.emplace_back(std::move(communicators[i]), *faults_, activity_,
                        *bootstrap_, key_.local_ranks()[i],
                        setup.device_ordinals[i]);
  }
  paths_ = std::move(setup.paths);
  has_peer_access_ = setup.has_peer_access;
  topology_ = setup.topology;
  platform_id_ = std::move(setup.platform_id);
  // This subscribes last, so that the token wakes the waits first. FailAndWait
  // does not return before the files are written, because its caller may exit
  // at once.
  if (!options.flight_record_directory.empty()) {
    write_records_on_cancel_ = token->Subscribe(
        [this](const absl::Status& cause) { WriteFlightRecords(cause); });
  }
  end_work_at_exit_ = RunAtExit([this] { EndWorkForExit(); });
  return absl::OkStatus();
}

// Fails the clique if the process exits while a launch is still running.
// Otherwise the other ranks would wait for this rank to finish the call, and
// NCCL's exit handlers would wait for its kernel.
void Clique::EndWorkForExit() {
  // Pick up a failure that another member in this process has just published.
  // NCCL cannot finish that member's abort until this member aborts too.
  faults_->Check().IgnoreError();
  const auto await_launches = [&](Duration timeout) {
    const Deadline deadline(timeout);
    for (const Backoff backoff; !deadline.HasPassed(); backoff.Pause()) {
      if (std::ranges::all_of(ranks_, [](const LocalRank& rank) {
            return rank.communicator().reclaimer().HaveLaunchesEnded();
          }))
        return true;
    }
    return false;
  };
  if (!await_launches(std::chrono::milliseconds(100))) {
    is_cut_short_by_exit_.test_and_set();
    Fail(absl::StatusCode::kUnavailable, "exited in the middle of a call");
    await_launches(std::chrono::seconds(1));
  }
  for (const LocalRank& rank : ranks_) rank.communicator().LeaveAtExit();
}

FlightRecord Clique::RecordOf(const std::set<int>& ranks,
                              const absl::Status& failure) const {
  const NodeState& node_state = faults_->node_state();
  FlightRecord record = {id_, key_.num_ranks(), key_.communication_id(),
                         failure};
  for (const int rank : node_state.ranks()) {
    if (!ranks.contains(rank)) continue;
    record.ranks.push_back({rank, key_.devices()[rank],
                            NameOf(node_state.presence(rank)),
                            FindAwaitedDevices(*faults_->view(), rank),
                            node_state.recorder(rank)});
  }
  return record;
}

// Writes the records of the local ranks, and of the ranks at fault on this
// machine, which may be unable to write their own.
void Clique::WriteFlightRecords(const absl::Status& cause) const {
  std::set<int> ranks(key_.local_ranks().begin(), key_.local_ranks().end());
  for (const int rank : RanksAtFault(cause)) ranks.insert(rank);
  const absl::Status written =
      RecordOf(ranks, cause)
          .WriteFiles(environment_->options.flight_record_directory);
  if (!written.ok())
    environment_->logger.Log(LogLevel::kError,
                             "no flight record: ", written.message());
}

std::string Clique::DebugString() const {
  std::string text =
      absl::StrCat("clique {id=", id_, "; ", key_.ToString(),
                   "; backend=", NameOf(environment_->options.backend),
                   has_peer_access_ ? "; peer access" : "; no peer access");
  for (const Capability& path : paths_)
    absl::StrAppend(&text, "; ", path.is_available ? "" : "no ", path.name,
                    ": ", path.detail);
  return absl::StrCat(text, lock_.is_held() ? "; lock=held" : "; lock=free",
                      faults_->Check().ok() ? "}" : "; poisoned}");
}

std::string Clique::FlightRecordJson() {
  const std::vector<int>& ranks = faults_->node_state().ranks();
  return RecordOf({ranks.begin(), ranks.end()}, CheckHealth()).ToJson();
}

absl::StatusOr<LocalRank*> Clique::FindRank(int rank) {
  const auto found =
      std::ranges::lower_bound(ranks_, rank, {}, &LocalRank::rank);
  if (found != ranks_.end() && found->rank() == rank) return &*found;
  return absl::InvalidArgumentError(
      absl::StrCat("rank is ", rank, ", but this clique holds only ",
                   FormatRanks(key_.local_ranks())));
}

absl::Status Clique::RunHostCall(
    const char* function,
    absl::FunctionRef<absl::Status(BootstrapGroup&)> call) {
  std::vector<Subscription> admissions;
  for (LocalRank& rank : ranks_) {
    COTERIE_ASSIGN_OR_RETURN(admissions.emplace_back(),
                             rank.EnterHostCall(function));
  }
  absl::Status status = call(*bootstrap_);
  return bootstrap_->fatal_error().ok()
             ? status
             : faults_->FailAndWait(bootstrap_->fatal_error());
}

CliquePlan Clique::PlanChild(CliqueKey key, std::string bootstrap_name) {
  std::map<int64_t, int> ordinals;
  for (const LocalRank& rank : ranks_)
    ordinals[key_.devices()[rank.rank()]] = rank.device_ordinal();
  CliquePlan plan = {.key = std::move(key),
                     .parent_id = id_,
                     .timeout = timeout(),
                     .bootstrap_name = std::move(bootstrap_name)};
  for (const int rank : plan.key.local_ranks())
    plan.device_ordinals.push_back(ordinals[plan.key.devices()[rank]]);
  plan.find_dead = [this, child = plan.key] {
    std::set<int64_t> devices;
    for (const int rank : faults_->node_state().Find(Presence::kDead))
      devices.insert(key_.devices()[rank]);
    return devices.empty() ? std::vector<int>() : child.RanksOf(devices);
  };
  return plan;
}

absl::Status Clique::TranslateFailure(const CliqueKey& child,
                                      const absl::Status& failure) const {
  std::set<int64_t> devices;
  for (const int rank : RanksAtFault(failure))
    devices.insert(child.devices()[rank]);
  const std::vector<int> at_fault = key_.RanksOf(devices);
  return Blame(
      {failure.code(),
       absl::StrCat("the new clique {", child.ToString(), "} did not form",
                    at_fault.empty()
                        ? ""
                        : absl::StrCat(" because of ", FormatRanks(at_fault)),
                    ". In its own ranks: ", failure.message())},
      at_fault);
}

absl::Status Clique::CheckHealth() {
  for (const LocalRank& rank : ranks_) rank.communicator().Poll();
  absl::Status health = faults_->Check();
  if (!health.ok() && !has_logged_failure_.test_and_set()) {
    const bool was_requested =
        absl::IsCancelled(health) || absl::IsAborted(health);
    environment_->logger.Log(was_requested ? LogLevel::kInfo : LogLevel::kError,
                             "clique {", key_.ToString(),
                             "} is poisoned: ", health.message());
  }
  return health;
}

void Clique::ReleaseFailedWork() {
  for (const LocalRank& rank : ranks_) {
    rank.communicator().ReleaseFailedWork(
        id_, [&](bool is_repeat, const std::string& origin_id) {
          // An exiting program reads no more output, and the callback could
          // change its exit status.
          if (!environment_->on_failure || is_cut_short_by_exit_.test()) return;
          environment_->on_failure({faults_->token()->status(), id_, origin_id,
                                    rank.rank(), key_.devices()[rank.rank()],
                                    is_repeat});
        });
  }
}

absl::Status Clique::ReportHealth() {
  absl::Status health = CheckHealth();
  if (health.ok()) return health;
  for (const LocalRank& rank : ranks_) rank.communicator().HoldLaterFailures();
  return health;
}

void Clique::Fail(absl::StatusCode code, absl::string_view action) {
  Fail(BlameLocalRanks(key_, code, action));
}

// Polls first, so that the events of work that has already succeeded do not
// report this failure.
void Clique::Fail(const absl::Status& cause) {
  for (const LocalRank& rank : ranks_) rank.communicator().Poll();
  faults_->Fail(cause, Attribution::kFinal);
}

Clique::AbortResult Clique::Abort() {
  Fail(absl::StatusCode::kAborted, "aborted the clique");
  const Deadline deadline(std::chrono::milliseconds(50));
  for (const Backoff backoff; !IsIdle() && !deadline.HasPassed();)
    backoff.Pause();
  AbortResult result = {IsIdle()};
  if (result.is_idle && std::ssize(ranks_) == key_.num_ranks()) return result;
  for (LocalRank& rank : ranks_)
    result.num_bytes_held_back += rank.windows().total_size();
  return result;
}

void Clique::Sweep() {
  bootstrap_->config().store->KeepAlive();
  for (const LocalRank& rank : ranks_) rank.communicator().reclaimer().Sweep();
}

void Clique::ReviewActivity() {
  activity_.Review([&] {
    Activity::Level busiest = Activity::Level::kIdle;
    for (const LocalRank& rank : ranks_)
      busiest = std::min(busiest, rank.FindActivityLevel());
    return busiest;
  });
}

bool Clique::IsIdle() {
  return std::ranges::all_of(ranks_, [](const LocalRank& rank) {
    TaggedTransfers* const transfers = rank.communicator().tagged_transfers();
    return (transfers == nullptr || transfers->Poll()) &&
           rank.communicator().reclaimer().IsIdle();
  });
}

void Clique::AbandonReceives() {
  for (const LocalRank& rank : ranks_) {
    if (TaggedTransfers* transfers = rank.communicator().tagged_transfers())
      transfers->Abandon();
  }
}

}  // namespace coterie
