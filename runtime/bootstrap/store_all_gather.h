// An all-gather of small values through the store.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_STORE_ALL_GATHER_H_
#define COTERIE_RUNTIME_BOOTSTRAP_STORE_ALL_GATHER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/base/deadline.h"
#include "runtime/bootstrap/bootstrap_config.h"
#include "runtime/bootstrap/contribution.h"
#include "runtime/bootstrap/store.h"
#include "runtime/bootstrap/store_poller.h"

namespace coterie {

// One all-gather, under keys that begin with `prefix`. Each follower writes its
// contribution. The leader reads them all and writes the result, which holds
// every contribution, so the number of store operations is linear in the
// members. The first member to give up writes an error as the result, and that
// ends the others' waits.
//
// A follower deletes its contribution once it has read the result. The result
// stays, because the all-gather cannot tell when the last member has read it.
//
// For one thread. `config` must outlive the object.
class StoreAllGather {
 public:
  // Errors quote `phase` to say what the ranks were doing. They blame
  // `leader_ranks` if every follower has contributed and no result comes.
  StoreAllGather(const BootstrapConfig& config, std::string prefix,
                 std::string phase, std::vector<int> leader_ranks = {});
  virtual ~StoreAllGather() = default;

  static std::string ResultKey(const std::string& prefix);

  // Whether the result has a contribution that is OK, and that has the same
  // payload and phase as the contribution before it. Most do, in most steps.
  enum class Repeats : uint8_t { kKeep, kOmit };

  // Every member must call. Returns the contributions, ordered by lowest rank.
  Contributions Run(const Contribution& contribution, Repeats repeats);

  // The store, with this all-gather's deadline.
  Store& store() const { return *store_; }

 protected:
  // The rest is for the first all-gather of a group, in rendezvous.cc.

  // Runs once in each check period of a wait. An error ends the wait.
  virtual absl::Status WhileWaiting() { return absl::OkStatus(); }
  // Ends the all-gather with an error that blames the missing members.
  virtual Contributions BlameAbsent();
  // Returns the result if there is one. Otherwise calls BlameAbsent.
  Contributions GiveUp();

  void SetDeadline(const Deadline& deadline);

  // Both try to write the result, and return whichever result was written
  // first. Abandon's result tells the members to start another attempt.
  Contributions Publish(const Contributions& result);
  Contributions Abandon();
  Contributions ReadResult(const std::string& value);
  bool has_result() const { return has_result_; }
  bool was_abandoned() const { return was_abandoned_; }

  // Waits for the value of `key`. Returns no value at the deadline, or once it
  // finds that the all-gather has a result.
  Store::Lookup Await(StorePoller& poller, const std::string& key);
  bool HasContributed(int rank) const;
  absl::Status ErrorForAbsent(std::vector<int> absent) const;
  std::string KeyOf(const char* kind, int rank) const;

  const BootstrapConfig& config_;
  const std::string prefix_;
  const std::string phase_;
  const std::string result_key_;
  Deadline deadline_;
  std::shared_ptr<Store> store_;  // Keeps to `deadline_`.
  std::vector<int> leader_ranks_;

 private:
  Contributions Lead(const Contribution& own, Repeats repeats);
  Contributions Follow(const Contribution& own);
  Contributions GiveUpInTurn();

  // Checking for deaths reads a file for each process on the machine.
  static constexpr Duration kDeathCheckPeriod = std::chrono::milliseconds(10);

  Deadline next_death_check_{kDeathCheckPeriod};
  Deadline next_check_{config_.check_period()};
  bool has_result_ = false;
  bool was_abandoned_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_STORE_ALL_GATHER_H_
