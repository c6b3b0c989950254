// The runtime's root object, which stands behind a Coterie_Client.
#ifndef COTERIE_RUNTIME_CLIENT_CLIENT_H_
#define COTERIE_RUNTIME_CLIENT_CLIENT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/clique/clique.h"
#include "runtime/clique/clique_cache.h"
#include "runtime/options/options.h"
#include "runtime/program/exec/executor.h"

namespace coterie {

// The fields of a clique key, as a caller passes them. An empty list stands for
// the default that coterie.h documents.
struct KeyFields {
  size_t num_devices;
  absl::Span<const int64_t> devices;
  int64_t communication_id;
  absl::Span<const uint64_t> incarnations;
};

// Validates `fields`, and returns a key that has no local ranks yet. Errors
// refer to the key as `field`.
absl::StatusOr<CliqueKey> MakeKey(const CliqueEnvironment& environment,
                                  absl::string_view field,
                                  const KeyFields& fields);

// Ties together the options, the store, the backend and the cache of cliques.
// The objects that a client creates may outlive it. Thread-safe.
class Client {
 public:
  // With a null `store`, the client uses the folder in the option
  // store_directory, or else a store in this process's memory. With a null
  // `log`, it logs to standard error.
  static absl::StatusOr<Client> Create(absl::Span<const NamedValue> options,
                                       std::unique_ptr<Store> store,
                                       Logger::Sink log,
                                       FailureCallback on_failure,
                                       WaitCallback on_wait);

  const CliqueEnvironment& environment() const { return *environment_; }
  // The `backend` of these options is the backend in use, and never kAuto.
  const Options& options() const { return environment_->options; }
  int num_devices() const { return environment_->backend->num_devices(); }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int device_ordinal) const;
  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(int device_ordinal,
                                                             size_t size) const;

  // Creates a clique outside the cache, like ncclCommInitRank. Each of the
  // key's ranks must be among the `local_ranks` of exactly one call. Empty
  // `local_ranks` means all ranks. `device_ordinals` has one entry for each
  // local rank, or is null to put rank r on device r % num_devices().
  absl::StatusOr<std::shared_ptr<Clique>> CreateClique(
      const CliqueKey& key, absl::Span<const int32_t> local_ranks,
      const int32_t* device_ordinals) const;

  // Creates a clique of all the processes of the launcher's job, with one rank
  // in each. A null `device_ordinal` shares out the devices of each machine.
  absl::StatusOr<std::shared_ptr<Clique>> CreateCliqueForJob(
      int64_t communication_id, const int32_t* device_ordinal) const;

  // Gets and locks the cached cliques of one run, like XLA's AcquireGpuClique,
  // and creates those that are missing. A run is one execution of a computation
  // across its devices, and each of those devices must call this. It also fills
  // in the local ranks of the participant's keys.
  RunRendezvous::Outcome AcquireCliques(Participant& participant) const;

  absl::StatusOr<std::unique_ptr<Executor>> CreateExecutor(
      std::shared_ptr<const Program> program, ExecutorPlan plan) const;

  // Takes the framework's report of which tasks are connected. Fails the
  // cliques whose keys have become stale, and evicts them from the cache.
  absl::Status UpdateTaskStates(const std::vector<TaskState>& tasks) const;
  // Fails all of the client's cliques, including any that it creates later.
  void Cancel() const;

 private:
  Client() = default;

  absl::Status CheckOrdinal(absl::string_view field, int device_ordinal) const;

  std::shared_ptr<CliqueEnvironment> environment_;
  std::shared_ptr<CliqueCache> cache_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIENT_CLIENT_H_
