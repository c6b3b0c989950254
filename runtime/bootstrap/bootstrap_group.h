// The out-of-band channel of a clique, like NCCL's bootstrap network.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_GROUP_H_
#define COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_GROUP_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/base/posix.h"
#include "runtime/bootstrap/bootstrap_config.h"
#include "runtime/bootstrap/contribution.h"
#include "runtime/bootstrap/descriptor_socket.h"
#include "runtime/bootstrap/membership.h"
#include "runtime/bootstrap/shared_memory.h"

namespace coterie {

// Lets the members of a clique exchange small values through the store, and
// share memory with each other. Setup uses it, and the data path never does.
//
// The methods that take a `phase` are collective steps. Every member must call
// them in the same order, from one thread at a time, and all members get the
// same outcome. A member that has failed locally still calls, and passes its
// error as the argument. Every member then gets that error, which blames the
// failed member's ranks. Errors quote `phase` to say what was being done.
//
// In a store that can delete, a group leaves the result of its rendezvous and
// the result of its latest step.
class BootstrapGroup {
 public:
  // Finds the other members under `name`, which may have been used before.
  // Every member must call, with equal `shared_options`. Their `run_number`s
  // must be equal too, unless some member passes 0. `check` may be null.
  static absl::StatusOr<std::unique_ptr<BootstrapGroup>> Join(
      BootstrapConfig config, const std::string& name,
      const std::string& shared_options, int64_t run_number = 0,
      const WaitCheck& check = nullptr);

  // Stops polling for dead processes during waits. Call it once a monitor
  // cancels the token when a rank dies.
  void StopPollingForDeaths() { config_.find_dead = nullptr; }

  const BootstrapConfig& config() const { return config_; }
  // The same on all members, and unique to this group. It can prefix keys.
  const std::string& name() const { return prefix_; }
  int num_ranks() const { return config_.num_ranks; }
  const std::vector<int>& local_ranks() const { return config_.local_ranks; }
  bool leads() const { return config_.leads(); }
  // Ordered by lowest rank.
  const std::vector<Member>& members() const { return members_; }

  // Returns the same error on all members unless they can all share memory.
  // The error names `user` as the feature that needs this.
  absl::Status CheckOnOneMachine(absl::string_view user) const;
  bool IsOnOneMachine() const { return CheckOnOneMachine("").ok(); }
  bool CrossesProcesses() const;

  // OK until a step could not complete, as when a member is missing or is in a
  // different call. Every later step returns this error. An error that a member
  // passes to a step does not count: the group stays usable after it.
  const absl::Status& fatal_error() const { return fatal_error_; }

  // A name that is the same on all members, and changes with each step.
  std::string NameOfLatestStep() const;

  // A flag in the store, by which a member that has failed between two steps
  // can stop members that are blocked elsewhere, such as inside NCCL. That
  // member must still call the next step, which clears the flag. Both methods
  // are thread-safe until that step begins. IsFailureSignalled asks the store
  // only a few times a second, however often it is called.
  void SignalFailure() const;
  bool IsFailureSignalled() const;

  // Returns the local `rank`'s handle on a second group, in which every rank is
  // a member of its own. Call it once for each local rank. No local rank may be
  // in a step of the second group while this member is in a step of this group.
  std::unique_ptr<BootstrapGroup> ForRank(int rank) const;

  // Returns each member's payload.
  absl::StatusOr<std::vector<std::string>> AllGather(
      absl::string_view phase, const absl::StatusOr<std::string>& payload);

  // Takes one payload for each local rank, and returns one for every rank.
  absl::StatusOr<std::vector<std::string>> AllGatherByRank(
      absl::string_view phase,
      const absl::StatusOr<std::vector<std::string>>& payloads);

  // A barrier that returns OK only if every member passes OK.
  absl::Status Agree(absl::string_view phase, const absl::Status& status);

  // Unless all members pass an equal `value`, returns a FailedPrecondition that
  // shows the different values.
  absl::Status Compare(absl::string_view phase,
                       const absl::StatusOr<std::string>& value);

  using ReceiveDescriptors =
      absl::FunctionRef<absl::Status(const Member&, std::vector<UniqueFd>)>;

  // Passes file descriptors between the members of each machine. Calls
  // `receive` once for each other member here that offers any. The caller keeps
  // ownership of the `offered` descriptors.
  absl::Status ShareDescriptors(absl::string_view phase,
                                const absl::StatusOr<std::vector<int>>& offered,
                                ReceiveDescriptors receive);

  // Creates zeroed memory on each machine, and maps it in all members there.
  // The members of a machine must pass the same `size`.
  //
  // To save a step, this may return the memory although another member has
  // failed. The next step then returns that member's error. So a caller must
  // take another step before it waits for any member, and must treat an error
  // from that step like an error from this call.
  absl::StatusOr<SharedMapping> ShareNewMemory(absl::string_view phase,
                                               size_t size);

 private:
  // A ShareNewMemory whose outcome the next step will tell. Until then, other
  // members may still be fetching the memory.
  struct OpenShare {
    std::string phase;
    UniqueFd memory;
    std::unique_ptr<DescriptorServer> server;
  };

  BootstrapGroup(BootstrapConfig config, std::vector<Member> members,
                 std::string prefix)
      : config_(std::move(config)),
        members_(std::move(members)),
        prefix_(std::move(prefix)) {}

  // Both leave out the contributions that repeat the one before them.
  Contributions RunStep(const Contribution& own);
  Contributions Gather(absl::string_view phase,
                       const absl::StatusOr<std::string>& payload);
  // Returns `field` for each member, from such a shortened list.
  std::vector<std::string> Expand(std::vector<Contribution> listed,
                                  std::string Contribution::* field) const;
  std::string FailureSignalKey() const;
  // Serves `offered` with a new `server`, and fetches what the others offer.
  // Returns an error that all members get. An error that only this member knows
  // of goes to `own_outcome`.
  absl::Status PassDescriptors(absl::string_view phase,
                               const absl::StatusOr<std::vector<int>>& offered,
                               ReceiveDescriptors receive,
                               std::unique_ptr<DescriptorServer>& server,
                               absl::Status& own_outcome);

  BootstrapConfig config_;
  const std::vector<Member> members_;
  // Random, so that no step can read a value that an earlier group left.
  const std::string prefix_;
  int64_t num_steps_ = 0;
  absl::Status fatal_error_;
  std::optional<OpenShare> open_share_;
  // The key of the latest step's result, which the leader deletes after the
  // next step. The groups from ForRank share it, so they leave no further key.
  std::shared_ptr<std::string> latest_result_ = std::make_shared<std::string>();
  mutable std::atomic<bool> is_failure_signalled_ = false;
  mutable std::atomic<Clock::time_point> next_signal_poll_ =
      Clock::time_point();
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_BOOTSTRAP_GROUP_H_
