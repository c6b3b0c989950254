// Builds a client from its options, and checks the arguments of its calls.
#include "runtime/client/client.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/exit_gate.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/directory_store.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/client/atomic_store.h"
#include "runtime/client/catalog.h"
#include "runtime/client/checked_store.h"
#include "runtime/clique/monitor.h"
#include "runtime/launcher/launched_job.h"

namespace coterie {
namespace {

// Wraps `callback` so that it does nothing once the process is exiting. The
// Monitor calls the client's callbacks from a thread that runs on during exit.
template <typename... Args>
std::function<void(Args...)> UntilExit(std::function<void(Args...)> callback) {
  // The first ExitGate registers the handler that closes the gate. If that
  // happened only during exit, the gate would never close.
  const ExitGate first_use;
  return [callback = std::move(callback)](Args... args) {
    if (const ExitGate gate; ExitGate::is_open()) callback(args...);
  };
}

// Returns `list`, or 0 to `default_size` - 1 if `list` is empty.
template <typename T>
std::vector<T> ListOrSequence(absl::Span<const T> list, size_t default_size) {
  if (!list.empty()) return {list.begin(), list.end()};
  std::vector<T> sequence(default_size);
  std::iota(sequence.begin(), sequence.end(), 0);
  return sequence;
}

}  // namespace

absl::StatusOr<CliqueKey> MakeKey(const CliqueEnvironment& environment,
                                  absl::string_view field,
                                  const KeyFields& fields) {
  const size_t limit = environment.backend->max_ranks();
  if (fields.num_devices == 0 || fields.num_devices > limit) {
    return absl::InvalidArgumentError(absl::StrCat(
        field, ".num_devices is ", fields.num_devices, ", but the backend ",
        NameOf(environment.options.backend), " takes 1 to ", limit, " ranks"));
  }
  if (fields.incarnations.size() > kMaxCliqueSize) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".num_incarnations is ", fields.incarnations.size(),
                     ", but the limit is ", kMaxCliqueSize));
  }
  auto key = CliqueKey::Create(
      ListOrSequence(fields.devices, fields.num_devices), {},
      fields.communication_id, ListOrSequence(fields.incarnations, 0));
  if (key.ok()) return key;
  return absl::InvalidArgumentError(
      absl::StrCat(field, ".", key.status().message()));
}

absl::StatusOr<Client> Client::Create(absl::Span<const NamedValue> options,
                                      std::unique_ptr<Store> store,
                                      Logger::Sink log,
                                      FailureCallback on_failure,
                                      WaitCallback on_wait) {
  COTERIE_ASSIGN_OR_RETURN(Options parsed, ParseOptions(options));
  Logger logger(parsed.log_level, log ? UntilExit(std::move(log)) : nullptr);
  COTERIE_ASSIGN_OR_RETURN(auto backend, OpenBackend(parsed, logger));

  const bool has_private_store =
      store == nullptr && parsed.store_directory.empty();
  if (has_private_store) {
    store = std::make_unique<MemoryStore>();
  } else if (store == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(store, OpenDirectoryStore(parsed.store_directory));
  }
  std::shared_ptr<Store> shared = std::move(store);
  if (!has_private_store) shared = WithAtomicPutFirst(WithChecksums(shared));
  if (!parsed.flight_record_directory.empty()) {
    COTERIE_ASSIGN_OR_RETURN(
        parsed.flight_record_directory,
        MakeFolder("flight_record_directory", parsed.flight_record_directory));
  }
  Client client;
  client.environment_ = std::make_shared<CliqueEnvironment>(
      std::move(parsed), std::move(logger), std::move(shared),
      has_private_store, std::move(backend), std::make_shared<Monitor>());
  if (on_failure)
    client.environment_->on_failure = UntilExit(std::move(on_failure));
  client.environment_->job = JobIdentity::Detect(client.options().job_id);
  client.environment_->waiting = std::make_shared<WaitContext>(on_wait);
  client.cache_ = std::make_shared<CliqueCache>(client.environment_);
  return client;
}

absl::StatusOr<std::unique_ptr<Stream>> Client::CreateStream(
    int device_ordinal) const {
  COTERIE_RETURN_IF_ERROR(CheckOrdinal("device_ordinal", device_ordinal));
  return environment_->backend->CreateStream(device_ordinal);
}

absl::StatusOr<std::shared_ptr<const Allocation>> Client::Allocate(
    int device_ordinal, size_t size) const {
  COTERIE_RETURN_IF_ERROR(CheckOrdinal("device_ordinal", device_ordinal));
  if (size == 0 || size > Placement::kLargestOffset) {
    return absl::InvalidArgumentError(absl::StrCat(
        "size is ", size, ", but must be at least 1 and under 2^40"));
  }
  return environment_->backend->Allocate(device_ordinal, size);
}

absl::StatusOr<std::shared_ptr<Clique>> Client::CreateClique(
    const CliqueKey& key, absl::Span<const int32_t> local_ranks,
    const int32_t* device_ordinals) const {
  if (std::cmp_greater(local_ranks.size(), key.num_ranks())) {
    return absl::InvalidArgumentError(
        absl::StrCat("num_local_ranks is ", local_ranks.size(),
                     ", but the key has ", key.num_ranks(), " devices"));
  }
  const std::vector<int> given = ListOrSequence(local_ranks, key.num_ranks());
  COTERIE_ASSIGN_OR_RETURN(
      CliqueKey held,
      CliqueKey::Create(key.devices(), given, key.communication_id(),
                        key.incarnations()));
  // The key has sorted the local ranks, so the ordinals are put in that order.
  CliquePlan plan = {std::move(held), std::vector<int>(given.size())};
  const std::vector<int>& ranks = plan.key.local_ranks();
  for (size_t i = 0; i < given.size(); ++i) {
    const int ordinal = device_ordinals != nullptr ? device_ordinals[i]
                                                   : given[i] % num_devices();
    COTERIE_RETURN_IF_ERROR(
        CheckOrdinal(absl::StrCat("device_ordinals[", i, "]"), ordinal));
    plan.device_ordinals[std::ranges::lower_bound(ranks, given[i]) -
                         ranks.begin()] = ordinal;
  }
  return Clique::Create(environment_, std::move(plan));
}

absl::StatusOr<std::shared_ptr<Clique>> Client::CreateCliqueForJob(
    int64_t communication_id, const int32_t* device_ordinal) const {
  CliqueEnvironment& environment = *environment_;
  if (device_ordinal != nullptr)
    COTERIE_RETURN_IF_ERROR(CheckOrdinal("device_ordinal", *device_ordinal));
  COTERIE_ASSIGN_OR_RETURN(const JobPlace place,
                           FindPlaceInJob(options(), environment.token));
  COTERIE_ASSIGN_OR_RETURN(
      const CliqueKey key,
      MakeKey(environment, "job",
              {.num_devices = static_cast<size_t>(place.num_ranks),
               .communication_id = communication_id}));
  if (environment.has_private_store && place.num_ranks > 1) {
    COTERIE_ASSIGN_OR_RETURN(const auto store,
                             OpenJobStore(options(), environment.token));
    const std::scoped_lock lock(environment.job_store_mutex);
    environment.job_store = store;
  }
  const int32_t ordinal = device_ordinal != nullptr
                              ? *device_ordinal
                              : place.rank_on_machine % num_devices();
  return CreateClique(key, {place.rank}, &ordinal);
}

RunRendezvous::Outcome Client::AcquireCliques(Participant& participant) const {
  COTERIE_RETURN_IF_ERROR(
      CheckOrdinal("device_ordinal", participant.device_ordinal));
  COTERIE_RETURN_IF_ERROR(participant.Complete());
  return cache_->Acquire(participant);
}

absl::StatusOr<std::unique_ptr<Executor>> Client::CreateExecutor(
    std::shared_ptr<const Program> program, ExecutorPlan plan) const {
  COTERIE_RETURN_IF_ERROR(CheckOrdinal("device_ordinal", plan.device_ordinal));
  return Executor::Create(cache_, std::move(program), std::move(plan));
}

absl::Status Client::UpdateTaskStates(
    const std::vector<TaskState>& tasks) const {
  absl::Status status = environment_->task_states.Update(tasks);
  cache_->EvictFailed();
  return status;
}

void Client::Cancel() const {
  environment_->token.Cancel(absl::CancelledError("the client was cancelled"));
}

absl::Status Client::CheckOrdinal(absl::string_view field,
                                  int device_ordinal) const {
  if (device_ordinal >= 0 && device_ordinal < num_devices())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(field, " is ", device_ordinal,
                                                 ", but the devices are 0 to ",
                                                 num_devices() - 1));
}

}  // namespace coterie
