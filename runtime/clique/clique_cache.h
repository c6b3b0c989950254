// Finds, creates and locks the cliques that a run needs. XLA's counterpart is
// AcquireGpuClique. clique.h defines "run" and "member".
#ifndef COTERIE_RUNTIME_CLIQUE_CLIQUE_CACHE_H_
#define COTERIE_RUNTIME_CLIQUE_CLIQUE_CACHE_H_

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/clique/clique.h"
#include "runtime/clique/run_rendezvous.h"

namespace coterie {

// A client's cache of cliques. Thread-safe.
//
// Each local device of a run calls Acquire on its own thread. The last thread
// to arrive acquires the cliques for all of them, in an order that every
// process follows. So runs cannot deadlock, whichever cliques each device asks
// for.
//
// Each process counts the runs that have needed a key, including failed runs. A
// clique forms only if its members' counts are equal. Otherwise a run could
// pair with an earlier run of another process, and succeed with the wrong data.
class CliqueCache {
 public:
  explicit CliqueCache(std::shared_ptr<CliqueEnvironment> environment);

  CliqueEnvironment& environment() const { return *environment_; }

  // Collective. Implements Client_AcquireCliques, whose contract is in
  // coterie.h. Participant::Complete must have accepted `participant`.
  RunRendezvous::Outcome Acquire(const Participant& participant);

  // A barrier among the run's local devices. Call it after Acquire.
  absl::Status AwaitLocalDevices(const Participant& participant);

  // Removes the failed cliques that no run needs any more. An evicted clique
  // stays alive while a caller still has a reference to it.
  void EvictFailed();

 private:
  struct Run;

  struct Entry {
    // Whether this process's next run must use `clique`. A failed clique still
    // serves the runs that another process began on it. Such a run then fails
    // here too, and cannot pair with a later run of that process.
    bool ServesNextRun() const {
      FaultHandler& faults = clique->faults();
      const bool is_healthy = faults.Check().ok();
      NodeState& node_state = faults.node_state();
      if (!node_state.has_other_members() && node_state.holds_whole_clique())
        return is_healthy;
      return node_state.AdmitRun(num_runs + 1, !is_healthy);
    }

    // Removes the failed clique, if any, and starts to watch for the exit of
    // its members' processes.
    std::shared_ptr<Clique> TakeFailed() {
      if (clique != nullptr) find_exited = clique->faults().WatchProcesses();
      return std::exchange(clique, nullptr);
    }

    std::shared_ptr<Clique> clique;  // May be null.
    // Finds the ranks of the key's previous clique whose processes have exited.
    // It is reset when all members have joined a new clique.
    std::function<std::vector<int>()> find_exited;
    bool is_being_created = false;
    // How many runs of this process have needed the key.
    int64_t num_runs = 0;
  };

  RunRendezvous::Outcome AcquireAll(
      const RunRendezvous::Participants& participants);
  RunRendezvous::Outcome AcquireInOrder(Run& run);
  absl::StatusOr<std::shared_ptr<Clique>> FindOrCreate(const CliqueKey& key,
                                                       Run& run);
  absl::Status Lock(Clique& clique, Run& run) const;
  void UndoRunCounts(const Run& run);
  void Abandon(const Run& run, const absl::Status& failure);
  absl::Status SplitInto(Clique& parent, const Grouping& grouping,
                         const Run& run);
  // Returns null unless the clique is cached and healthy. Requires `mutex_`.
  std::shared_ptr<Clique> FindHealthy(const CliqueKey& key) const;

  const std::shared_ptr<CliqueEnvironment> environment_;
  RunRendezvous rendezvous_;
  std::mutex mutex_;
  std::condition_variable created_;
  std::map<CliqueKey, Entry> entries_;
  Subscription evict_in_background_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_CLIQUE_CACHE_H_
