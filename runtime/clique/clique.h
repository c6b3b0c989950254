// A clique, as one of its members holds it. XLA's counterpart is GpuClique.
//
// Terms that this folder uses:
// - A clique is a set of devices that run collectives together. Each device is
//   one rank.
// - A member is one participant in a clique's creation, usually a process. The
//   ranks that it owns are its local ranks.
// - A host call is a collective call that runs on the CPU and uses no stream,
//   such as a split or a memory registration.
// - A run is one execution of a program by all its devices, like XLA's RunId.
// - A clique that has failed stays failed. The C API calls it poisoned.
#ifndef COTERIE_RUNTIME_CLIQUE_CLIQUE_H_
#define COTERIE_RUNTIME_CLIQUE_CLIQUE_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/clique/activity.h"
#include "runtime/clique/clique_key.h"
#include "runtime/clique/device_communicator_cache.h"
#include "runtime/clique/environment.h"
#include "runtime/clique/local_rank.h"
#include "runtime/clique/run_lock.h"
#include "runtime/fault/fault_handler.h"
#include "runtime/fault/flight_recorder/flight_record.h"

namespace coterie {

// One member's arguments for creating a clique.
struct CliquePlan {
  CliqueKey key;
  std::vector<int> device_ordinals;  // One for each local rank.
  // How many of this member's runs have needed the key, or 0 if no run is
  // creating the clique. See CliqueCache.
  int64_t run_number = 0;
  // Optional. Called when all members have joined, before the backend connects.
  std::function<void()> on_joined;

  // The other fields are for a clique that is split or regrouped from a parent.
  // The cache also sets `find_dead`.
  std::string parent_id;
  std::optional<Duration> timeout;  // Replaces the client's option.
  std::string bootstrap_name;  // Replaces the name that the key would give.
  std::function<std::vector<int>()> find_dead;  // As in BootstrapConfig.
  std::vector<std::shared_ptr<SplitHandle>> split_handles;
  // Optional. Cancels the creation, but not the clique once it has formed.
  std::shared_ptr<const CancellationToken> creation_token;
};

// Owns a member's local ranks, its bootstrap group and its fault handler.
// Thread-safe.
class Clique {
 public:
  // The outputs of Coterie_Clique_Abort_Args, which explains them.
  struct AbortResult {
    bool is_idle;
    size_t num_bytes_held_back;
  };

  // The state that Regroup keeps between its attempts. `mutex` guards it.
  struct Regrouping {
    std::mutex mutex;
    int num_rounds = 0;
    std::set<int> dropped_ranks;
    // If the last creation failed, these are its size and its error. Regroup
    // returns the error if the next round finds the same survivors.
    size_t num_ranks_tried = 0;
    absl::Status failure;
  };

  // Collective. The environment's Monitor owns the clique, and destroys it when
  // the last copy of the result is gone and the clique's work has ended.
  static absl::StatusOr<std::shared_ptr<Clique>> Create(
      std::shared_ptr<CliqueEnvironment> environment, CliquePlan plan);

  const std::shared_ptr<CliqueEnvironment>& environment() const {
    return environment_;
  }
  const CliqueKey& key() const { return key_; }
  // A random id. All members have the same id, and no other clique has it.
  const std::string& id() const { return id_; }
  const std::string& parent_id() const { return parent_id_; }
  const std::string& platform_id() const { return platform_id_; }
  const std::vector<Capability>& paths() const { return paths_; }
  bool has_peer_access() const { return has_peer_access_; }
  const Topology& topology() const { return *topology_; }
  const BootstrapGroup& bootstrap() const { return *bootstrap_; }
  FaultHandler& faults() const { return *faults_; }
  ThunkNames& thunk_names() { return *thunk_names_; }
  Activity& activity() { return activity_; }
  RunLock& lock() { return lock_; }
  // The names of the Groupings that runs have split this clique into. All
  // members have the same set, because a split is collective. Only the holder
  // of lock() may use it.
  std::set<std::string>& splits() { return splits_; }
  Regrouping& regrouping() { return regrouping_; }
  DeviceCommunicatorCache& device_communicators() {
    return device_communicators_;
  }

  // The timeout of the local ranks' calls, and of cliques that are made from
  // this one. Clique_SetTimeout in coterie.h says when a change takes effect.
  Duration timeout() const { return timeout_.get(); }
  void SetTimeout(Duration timeout) { timeout_.Set(timeout); }

  std::string DebugString() const;
  // Returns the flight record of all the clique's ranks on this machine.
  std::string FlightRecordJson();

  // Returns InvalidArgument if `rank` is not local.
  absl::StatusOr<LocalRank*> FindRank(int rank);

  // Collective. Runs a host call that each member makes once for all its local
  // ranks. `function` names it in the flight record. If a member is missing or
  // makes another call, the clique fails.
  absl::Status RunHostCall(
      const char* function,
      absl::FunctionRef<absl::Status(BootstrapGroup&)> call);

  // Returns a plan for a clique with `key`, whose devices are a subset of this
  // clique's. This clique must outlive the plan.
  CliquePlan PlanChild(CliqueKey key, std::string bootstrap_name);
  // Rewrites the error of a child that did not form, so that its ranks at fault
  // are numbered as in this clique.
  absl::Status TranslateFailure(const CliqueKey& child,
                                const absl::Status& failure) const;

  // Polls the local ranks' asynchronous work, and returns OK or the clique's
  // failure. Like Fail and IsIdle, it never waits for a device or another rank.
  absl::Status CheckHealth();
  // Fails the clique, and blames this member's ranks. `action` completes the
  // message "rank 1 ...", as in "cancelled the clique".
  void Fail(absl::StatusCode code, absl::string_view action);
  // Fails the clique with a `cause` that already says which ranks are at fault.
  void Fail(const absl::Status& cause);
  // Whether the clique can be destroyed without cutting any work short.
  bool IsIdle();
  // Called by the Monitor when the last handle is gone. Ends the tagged
  // receives, which could otherwise keep the clique alive for ever.
  void AbandonReceives();

  // On a GPU, a failed kernel holds its stream: it keeps running, so that no
  // later work can read its output. This runs the client's failure callback and
  // then lets the stream go on. Only the Monitor calls it, after a failure.
  void ReleaseFailedWork();
  // CheckHealth for a caller that passes the result to the client. Once the
  // client has seen the failure, a graph that it replays holds its stream and
  // runs the failure callback again.
  absl::Status ReportHealth();

  // Fails the clique, and waits up to 50 ms for this member's work to end.
  AbortResult Abort();

  // Frees the resources of work that has ended, and keeps the clique's values
  // in the store from expiring. It may wait for the device.
  void Sweep();
  // Updates the level of activity(). Only the Monitor calls it.
  void ReviewActivity();

 private:
  Clique(std::shared_ptr<CliqueEnvironment> environment,
         const CliquePlan& plan);

  absl::Status Connect(CliquePlan plan);
  void EndWorkForExit();
  FlightRecord RecordOf(const std::set<int>& ranks,
                        const absl::Status& failure) const;
  void WriteFlightRecords(const absl::Status& cause) const;

  Activity activity_;
  const std::shared_ptr<CliqueEnvironment> environment_;
  const CliqueKey key_;
  const std::string parent_id_;
  SharedTimeout timeout_;
  const std::shared_ptr<FaultHandler> faults_;
  // A failure gives the Monitor work, even in an idle clique.
  const Subscription wake_on_cancel_ = faults_->token()->Subscribe(
      [this](const absl::Status&) { activity_.NoteUse(); });
  const Subscription fail_with_client_;
  const Subscription fail_when_stale_;
  const std::shared_ptr<ThunkNames> thunk_names_ =
      std::make_shared<ThunkNames>();
  std::string id_;
  std::unique_ptr<BootstrapGroup> bootstrap_;
  // Declared before the ranks, so that the other members learn that this member
  // has left only after its communicators are destroyed.
  const Subscription stop_faults_{[this] { faults_->Stop(); }};
  std::deque<LocalRank> ranks_;
  // Declared after the ranks, so that it is destroyed before their
  // communicators.
  DeviceCommunicatorCache device_communicators_{environment_->logger};
  std::vector<Capability> paths_;
  bool has_peer_access_ = false;
  std::shared_ptr<const Topology> topology_;
  std::string platform_id_;
  RunLock lock_;
  std::set<std::string> splits_;
  Regrouping regrouping_;
  std::atomic_flag has_logged_failure_;
  std::atomic_flag is_cut_short_by_exit_;
  Subscription write_records_on_cancel_;
  Subscription end_work_at_exit_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_CLIQUE_H_
