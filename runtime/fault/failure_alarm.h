// Tells other machines which cliques have failed, with one poll of the store
// for all the cliques of a process.
#ifndef COTERIE_RUNTIME_FAULT_FAILURE_ALARM_H_
#define COTERIE_RUNTIME_FAULT_FAILURE_ALARM_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "runtime/base/deadline.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// One member's use of its store's alarm log. The log is a sequence of keys,
// which all the store's cliques share. A member that has written a failure
// notice appends its clique's name. Each process polls only the log's next key,
// and so reads a clique's notice only when there is one.
//
// The store also holds a random id, by which a process knows the clients that
// have the same store. Any of them may poll for all, so a client whose
// callbacks stall or fail does not silence the others. Not thread-safe.
class FailureAlarm {
 public:
  static constexpr Duration kPollPeriod = std::chrono::milliseconds(500);

  // `store` is the client's own, and no clique's namespace. `wake` asks for an
  // early call of Poll. It runs on any thread, and must not wait.
  FailureAlarm(std::shared_ptr<Store> store, std::string clique_name,
               std::function<void()> wake);
  ~FailureAlarm();
  FailureAlarm(const FailureAlarm&) = delete;
  FailureAlarm& operator=(const FailureAlarm&) = delete;

  // Returns whether the clique may have got a notice since the last call. Call
  // it once in each kPollPeriod. It reads the log unless another member of this
  // process has just done so.
  bool Poll();

  // Makes Poll return true on all the clique's members. Call it once the notice
  // is in the store.
  absl::Status Raise();
  // Like Raise, for a member that has found another member's notice. That
  // member has raised the alarm, unless it was stopped or lost its store first.
  absl::Status RaiseUnlessRaised();

 private:
  struct Log;

  absl::Status Join();
  absl::Status ReadLog();
  // Wakes the members that `entry` names, and moves the log on to `next`.
  void Deliver(const std::string& entry, int64_t next);
  // Returns the first index from `start` on that has no entry.
  absl::StatusOr<int64_t> FindEnd(int64_t start) const;

  const std::shared_ptr<Store> client_store_;
  const std::string clique_name_;
  const std::function<void()> wake_;
  std::shared_ptr<Store> store_;  // The log's namespace, opened by Join.
  std::shared_ptr<Log> log_;      // Null until Join has succeeded.
  // The member that reads the log sets these, on its own thread.
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> was_raised_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FAILURE_ALARM_H_
