// Carries a clique's failure from one machine to the others.
#ifndef COTERIE_RUNTIME_FAULT_FAILURE_PROPAGATOR_H_
#define COTERIE_RUNTIME_FAULT_FAILURE_PROPAGATOR_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/periodic_task.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/fault/failure_alarm.h"
#include "runtime/fault/failure_messages.h"
#include "runtime/fault/rank_state.h"
#include "runtime/fault/stall_probe.h"

namespace coterie {

// Each member of a clique that spans machines runs a periodic task, which
// polls a FailureAlarm and a StallProbe twice a second. The first member to
// fail writes a FailureNotice to the store, and raises the alarm, which makes
// the other members read the notice.
//
// If that member knows the cause, all members adopt it. If it has only a
// symptom, such as a timeout inside NCCL, which names no rank, it becomes the
// coordinator. Every other member then writes a FailureReport with its ranks'
// states, and the coordinator works out the cause and writes a final notice. So
// the number of store operations is linear in the members.
//
// Thread-safe.
class FailurePropagator {
 public:
  using Publisher = std::function<void(const absl::Status& cause)>;

  // `publish` receives the clique's failure once its cause is known. It runs on
  // the task's thread or, after the task has ended, inside Attribute. `store`
  // is the client's own.
  static absl::StatusOr<std::shared_ptr<FailurePropagator>> Start(
      const BootstrapGroup& bootstrap, std::shared_ptr<Store> store,
      std::shared_ptr<const CliqueView> clique, Publisher publish);

  // Finds the cause of `failure` and publishes it, within seconds.
  void Attribute(const absl::Status& failure);

  // Waits for the task to end. The task first passes on any failure that is
  // still pending. The owner must call this, because the task holds a reference
  // to the propagator.
  void Stop();

  // The ranks that were found dead or silent.
  std::vector<int> gone_ranks() const;

 private:
  FailurePropagator(const BootstrapGroup& bootstrap,
                    std::shared_ptr<Store> store,
                    std::shared_ptr<const CliqueView> clique,
                    Publisher publish);

  // One run of the task.
  void Step();
  void LookForFailure();
  void End();
  void PublishUnexplained(std::unique_lock<std::mutex>& lock);

  // Writes the first notice if this member has failed, and otherwise looks for
  // one. If there is a notice, publishes the cause. An error from this or from
  // the next two methods is an error of the store.
  absl::Status ExchangeNotice(const absl::Status& own_failure);
  absl::StatusOr<FailureNotice> Coordinate(const absl::Status& failure);
  // Returns `first` if the coordinator does not answer in time.
  absl::StatusOr<FailureNotice> ReportAndAwaitCause(const FailureNotice& first);

  std::string SerializeOwnReport() const;
  // Returns no value at the deadline, or when the task must end.
  Store::Lookup Await(const std::string& key, const Deadline& deadline) const;
  std::string KeyOf(absl::string_view name) const;
  std::string ReportKey(int first_rank) const;

  const BootstrapConfig config_;
  const std::string prefix_;
  std::vector<int> first_ranks_;  // Each member's lowest rank.
  const std::shared_ptr<const CliqueView> clique_;
  const Publisher publish_;
  std::shared_ptr<PeriodicTask> task_;  // Set by Start, under `mutex_`.

  // Only the task uses these.
  std::optional<FailureAlarm> alarm_;  // Empty once the task has ended.
  StallProbe probe_;
  bool may_have_notice_ = false;
  bool has_published_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  absl::Status unexplained_;  // From Attribute, and not yet published.
  bool is_cancelled_ = false;
  bool is_stopping_ = false;
  bool has_ended_ = false;
  std::vector<int> gone_ranks_;

  Subscription wake_on_cancel_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FAILURE_PROPAGATOR_H_
