// Acquires a run's cliques in order, splits them, and evicts failed cliques.
#include "runtime/clique/clique_cache.h"

#include <atomic>
#include <chrono>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/clique/monitor.h"
#include "runtime/clique/split.h"

namespace coterie {
namespace {

constexpr Duration kWaitSlice = std::chrono::milliseconds(10);
// How long a creation waits for a rank whose previous process has exited. A
// replacement process that is already waiting answers within this time.
constexpr Duration kWaitForReplacement = std::chrono::milliseconds(300);

// Puts larger cliques first, so that a parent comes before its children. It
// ignores the local ranks, which differ between processes.
struct AcquisitionOrder {
  bool operator()(const CliqueKey& a, const CliqueKey& b) const {
    if (a.num_ranks() != b.num_ranks()) return a.num_ranks() > b.num_ranks();
    return std::forward_as_tuple(a.devices(), a.communication_id(),
                                 a.incarnations()) <
           std::forward_as_tuple(b.devices(), b.communication_id(),
                                 b.incarnations());
  }
};

using Groups = std::vector<CliqueKey>;

bool HasOtherMembers(const CliqueKey& key) {
  return std::ssize(key.local_ranks()) < key.num_ranks();
}

// Whether `groups` partition the parent's devices. A split is collective on the
// parent, and only then is every rank of the parent sure to take part.
bool CoverExactly(const Groups& groups, const CliqueKey& parent) {
  int num_devices = 0;
  for (const CliqueKey& group : groups) {
    if (group.communication_id() != parent.communication_id()) return false;
    num_devices += group.num_ranks();
  }
  return groups.size() > 1 && num_devices == parent.num_ranks() &&
         CheckDisjointSubsets("", parent, groups).ok();
}

// Changes `plan` so that the creation fails quickly if `find_exited` reports a
// rank before all members have joined. The returned flag is set once they have
// joined.
std::shared_ptr<const std::atomic<bool>> FailFastOnExitedRanks(
    std::function<std::vector<int>()> find_exited, CliquePlan& plan) {
  const auto have_joined = std::make_shared<std::atomic<bool>>();
  if (!find_exited) return have_joined;
  plan.on_joined = [have_joined] { *have_joined = true; };
  plan.find_dead = [have_joined, find_exited = std::move(find_exited),
                    grace = Deadline(kWaitForReplacement)] {
    return *have_joined || !grace.HasPassed() ? std::vector<int>()
                                              : find_exited();
  };
  return have_joined;
}

}  // namespace

// The merged requests of a run's local devices.
struct CliqueCache::Run {
  absl::Status Add(const Participant& participant) {
    ordinals[participant.device] = participant.device_ordinal;
    waits_for_locks = waits_for_locks && participant.waits_for_locks;
    for (const CliqueRequest& request : participant.requests) {
      std::string& name = keys[request.key];
      if (request.groups == nullptr) continue;
      const std::string& given = request.groups->name;
      if (!name.empty() && name != given) {
        return absl::InvalidArgumentError(
            absl::StrCat("requests has the key {", request.key.ToString(),
                         "} with two different lists of groups"));
      }
      name = given;
      unsplit.try_emplace(given, request.groups.get());
    }
    return absl::OkStatus();
  }

  int64_t id;
  const std::set<int64_t>& local_devices;
  std::map<int64_t, int> ordinals;
  bool waits_for_locks = true;
  // Maps each key to the name of its Grouping, or to "" if it has none.
  std::map<CliqueKey, std::string, AcquisitionOrder> keys;
  // The groupings, by name, that have not been split from a parent yet.
  std::map<std::string, const Grouping*> unsplit;
  // This run has been added to Entry::num_runs of the first this many keys.
  size_t num_keys_counted = 0;
  // Set if a bad argument or a busy clique stopped the run. A refused run fails
  // no clique and is not counted, so the caller may try it again.
  bool is_refused = false;
};

CliqueCache::CliqueCache(std::shared_ptr<CliqueEnvironment> environment)
    : environment_(std::move(environment)),
      evict_in_background_(
          environment_->monitor->WhileAnyHasFailed([this] { EvictFailed(); })) {
}

RunRendezvous::Outcome CliqueCache::Acquire(const Participant& participant) {
  COTERIE_RETURN_IF_ERROR(environment_->token.status());
  RunRendezvous::Outcome outcome = rendezvous_.Arrive(
      participant, *environment_,
      [&](const RunRendezvous::Participants& all) { return AcquireAll(all); },
      [&](const RunRendezvous::Participants& arrived,
          const absl::Status& failure) {
        Run run = {participant.run_id, participant.local_devices};
        for (const auto& [device, each] : arrived) run.Add(*each).IgnoreError();
        Abandon(run, failure);
      });
  if (outcome.ok()) return outcome;
  return NameDevicesAtFault(outcome.status());
}

absl::Status CliqueCache::AwaitLocalDevices(const Participant& participant) {
  return rendezvous_
      .Arrive(
          participant, *environment_,
          [](const RunRendezvous::Participants&) {
            return std::shared_ptr<LockedCliques>();
          },
          [](const RunRendezvous::Participants&, const absl::Status&) {})
      .status();
}

RunRendezvous::Outcome CliqueCache::AcquireAll(
    const RunRendezvous::Participants& participants) {
  const Participant& first = *participants.begin()->second;
  Run run = {first.run_id, first.local_devices};
  for (const auto& [device, participant] : participants)
    COTERIE_RETURN_IF_ERROR(run.Add(*participant));

  RunRendezvous::Outcome locked = AcquireInOrder(run);
  if (run.is_refused) {
    UndoRunCounts(run);
  } else if (!locked.ok()) {
    Abandon(run, locked.status());
  }
  return locked;
}

RunRendezvous::Outcome CliqueCache::AcquireInOrder(Run& run) {
  for (const auto& [key, name] : run.keys)
    COTERIE_RETURN_IF_ERROR(
        BlameDevices(environment_->task_states.CheckFresh(key), key.devices()));
  auto locked = std::make_shared<LockedCliques>();
  for (const auto& [key, unused] : run.keys) {
    COTERIE_ASSIGN_OR_RETURN(const std::shared_ptr<Clique> clique,
                             FindOrCreate(key, run));
    COTERIE_RETURN_IF_ERROR(Lock(*clique, run));
    locked->Add(clique);
    // Split as soon as the parent is locked. Splitting when a child's turn
    // comes would not work, because that turn comes at a different point in
    // each process.
    for (auto groups = run.unsplit.begin(); groups != run.unsplit.end();) {
      const auto& [name, grouping] = *groups;
      if (!clique->splits().contains(name)) {
        if (!CoverExactly(grouping->keys, key)) {
          ++groups;
          continue;
        }
        COTERIE_RETURN_IF_ERROR(
            BlameDevices(SplitInto(*clique, *grouping, run), key.devices()));
      }
      groups = run.unsplit.erase(groups);
    }
  }
  return locked;
}

absl::StatusOr<std::shared_ptr<Clique>> CliqueCache::FindOrCreate(
    const CliqueKey& key, Run& run) {
  CliquePlan plan = {key};
  for (const int rank : key.local_ranks())
    plan.device_ordinals.push_back(run.ordinals.at(key.devices()[rank]));

  std::unique_lock lock(mutex_);
  const auto is_being_created = [&] {
    const auto found = entries_.find(key);
    return found != entries_.end() && found->second.is_being_created;
  };
  if (is_being_created() && !run.waits_for_locks) {
    run.is_refused = true;
    return absl::UnavailableError(absl::StrCat(
        "another run is creating the clique {", key.ToString(), "}"));
  }
  // This wait ends: the other run's creation has a deadline, and stops if the
  // client is cancelled.
  created_.wait(lock, [&] { return !is_being_created(); });
  Entry& entry = entries_[key];
  if (entry.clique != nullptr && entry.ServesNextRun()) {
    const std::shared_ptr<Clique>& cached = entry.clique;
    for (size_t i = 0; i < key.local_ranks().size(); ++i) {
      const int known =
          (*cached->FindRank(key.local_ranks()[i]))->device_ordinal();
      if (known == plan.device_ordinals[i]) continue;
      run.is_refused = true;
      return absl::InvalidArgumentError(absl::StrCat(
          "device_ordinal is ", plan.device_ordinals[i], " for device ",
          key.devices()[key.local_ranks()[i]], ", but was ", known, " before"));
    }
    ++entry.num_runs;
    ++run.num_keys_counted;
    return cached;
  }
  plan.run_number = ++entry.num_runs;
  ++run.num_keys_counted;
  entry.is_being_created = true;
  std::shared_ptr<Clique> poisoned = entry.TakeFailed();
  const auto have_joined = FailFastOnExitedRanks(entry.find_exited, plan);
  lock.unlock();
  poisoned.reset();

  absl::StatusOr<std::shared_ptr<Clique>> created;
  const absl::Cleanup publish = [&] {
    lock.lock();
    entry.is_being_created = false;
    if (*have_joined || absl::IsFailedPrecondition(created.status()))
      entry.find_exited = nullptr;
    if (created.ok()) {
      entry.clique = *created;
      entry.clique->faults().node_state().AdmitRun(entry.num_runs,
                                                   /*has_failed=*/false);
    } else if (absl::IsFailedPrecondition(created.status())) {
      // Every member has been told of the disagreement, so all of them restart
      // their counts.
      entry.num_runs = 0;
    }
    // Only a key that other members share needs its count of runs.
    if (!created.ok() && !HasOtherMembers(key)) entries_.erase(key);
    created_.notify_all();
  };
  created = Clique::Create(environment_, std::move(plan));
  // Return a copy, because `publish` still reads `created`.
  return absl::StatusOr(created);
}

// Takes a refused run out of the counts. ServesNextRun admitted the run to each
// clique that it reached, even to the clique that then refused it. If that
// admission stayed, the clique would still serve the run after a failure.
void CliqueCache::UndoRunCounts(const Run& run) {
  const std::scoped_lock lock(mutex_);
  size_t position = 0;
  for (const auto& [key, unused] : run.keys) {
    const bool is_counted = position++ < run.num_keys_counted;
    const auto found = entries_.find(key);
    if (found == entries_.end()) continue;
    Entry& entry = found->second;
    if (is_counted && entry.num_runs > 0) --entry.num_runs;
    if (entry.clique != nullptr)
      entry.clique->faults().node_state().WithdrawRunsAfter(entry.num_runs);
  }
}

// Fails the run's cliques that have other members, and counts the run for their
// keys. Other processes may already have begun the run on those cliques. The
// run must fail there too, and must not pair with this process's next run.
void CliqueCache::Abandon(const Run& run, const absl::Status& failure) {
  std::vector<std::shared_ptr<Clique>> shared;
  {
    const std::scoped_lock lock(mutex_);
    size_t position = 0;
    for (const auto& [key, unused] : run.keys) {
      const bool is_counted = position++ < run.num_keys_counted;
      if (!HasOtherMembers(key)) continue;
      Entry& entry = entries_[key];
      if (entry.clique != nullptr && (is_counted || entry.ServesNextRun()))
        shared.push_back(entry.clique);
      if (!is_counted) ++entry.num_runs;
    }
  }
  const std::string message =
      absl::StrCat("run ", run.id, " did not get its cliques on device ",
                   *run.local_devices.begin(), ": ", failure.message());
  const absl::Status cause =
      DevicesAtFault(failure).empty()
          ? WithDevicesAtFault(
                failure, {run.local_devices.begin(), run.local_devices.end()})
          : failure;
  for (const std::shared_ptr<Clique>& clique : shared)
    clique->faults().Fail(PassOnBlame(cause, message, clique->key().devices()),
                          Attribution::kFinal);
}

absl::Status CliqueCache::Lock(Clique& clique, Run& run) const {
  const Duration timeout = environment_->options.timeout;
  const Deadline deadline(run.waits_for_locks ? timeout : Duration::zero());
  while (const auto holder = clique.lock().TryAcquire(
             run.id, deadline.RemainingUpTo(kWaitSlice))) {
    COTERIE_RETURN_IF_ERROR(clique.faults().Check());
    if (!deadline.HasPassed()) continue;
    run.is_refused = true;
    const std::string problem =
        absl::StrCat("run ", *holder, " holds the lock of the clique {",
                     clique.key().ToString(), "}");
    if (!run.waits_for_locks) return absl::UnavailableError(problem);
    return absl::DeadlineExceededError(
        absl::StrCat(problem, "; run ", run.id, " waited ", ToString(timeout)));
  }
  return absl::OkStatus();
}

// A parent is split into a grouping only once. If a child is evicted later, its
// own members create it again without the parent.
absl::Status CliqueCache::SplitInto(Clique& parent, const Grouping& grouping,
                                    const Run& run) {
  const Groups& groups = grouping.keys;
  std::vector<std::shared_ptr<Clique>> kept;
  {
    const std::scoped_lock lock(mutex_);
    for (const CliqueKey& group : groups)
      kept.push_back(FindHealthy(group.ForOwnerOf(run.local_devices)));
  }
  COTERIE_ASSIGN_OR_RETURN(const auto children, Split(parent, groups, kept));
  parent.splits().insert(grouping.name);
  // Declared before the lock, so that the cliques are destroyed outside it.
  std::vector<std::shared_ptr<Clique>> replaced;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Clique>& child : children) {
    if (child == nullptr) continue;
    Entry& entry = entries_[child->key()];
    if (entry.clique == child) continue;
    replaced.push_back(std::exchange(entry.clique, child));
    // All the child's members are in this run, so all restart their counts.
    entry.num_runs = 0;
    entry.find_exited = nullptr;
  }
  return absl::OkStatus();
}

std::shared_ptr<Clique> CliqueCache::FindHealthy(const CliqueKey& key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  const std::shared_ptr<Clique>& clique = found->second.clique;
  return clique != nullptr && clique->faults().Check().ok() ? clique : nullptr;
}

void CliqueCache::EvictFailed() {
  // Declared before the lock, so that the cliques are destroyed outside it.
  std::vector<std::shared_ptr<Clique>> evicted;
  const std::scoped_lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto position = next++;
    auto& [key, entry] = *position;
    if (entry.is_being_created ||
        (entry.clique != nullptr && entry.clique->faults().Check().ok()))
      continue;
    const bool is_stale = !environment_->task_states.CheckFresh(key).ok();
    if (entry.clique != nullptr) {
      if (entry.ServesNextRun() && !is_stale) continue;
      evicted.push_back(entry.TakeFailed());
    }
    // A key that is shared with other members keeps its entry, for the run
    // count, unless it is stale and so can never be used again.
    if (is_stale || !HasOtherMembers(key)) entries_.erase(position);
  }
}

}  // namespace coterie
