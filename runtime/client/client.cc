#include "runtime/client/client.h"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/directory_store.h"
#include "runtime/bootstrap/memory_store.h"
#include "runtime/client/catalog.h"

namespace coterie {
namespace {

void LogToStandardError(LogLevel /*level*/, const std::string& message) {
  std::fprintf(stderr, "coterie: %s\n", message.c_str());
}

template <typename T>
std::vector<T> ListOrSequence(absl::Span<const T> list, size_t default_size) {
  if (!list.empty()) return {list.begin(), list.end()};
  std::vector<T> sequence(default_size);
  std::iota(sequence.begin(), sequence.end(), 0);
  return sequence;
}

}  // namespace

absl::StatusOr<Client> Client::Create(absl::Span<const NamedValue> options,
                                      std::unique_ptr<Store> store,
                                      Logger::Sink log) {
  COTERIE_ASSIGN_OR_RETURN(Options parsed, ParseOptions(options));
  Logger logger(parsed.log_level, log ? std::move(log) : LogToStandardError);
  COTERIE_ASSIGN_OR_RETURN(auto backend, OpenBackend(parsed, logger));

  Client client;
  if (store == nullptr && parsed.store_directory.empty()) {
    store = std::make_unique<MemoryStore>();
    client.has_private_store_ = true;
  } else if (store == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(store, OpenDirectoryStore(parsed.store_directory));
  }
  client.environment_ =
      std::make_shared<CliqueEnvironment>(std::move(parsed), std::move(logger),
                                          std::move(store), std::move(backend));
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
    const CliqueRequest& request) const {
  COTERIE_ASSIGN_OR_RETURN(CliqueKey key, MakeKey(request));

  // The key has sorted the local ranks, and the ordinals must follow.
  const std::vector<int>& ranks = key.local_ranks();
  std::vector<int> ordinals(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    const int rank =
        request.local_ranks.empty() ? ranks[i] : request.local_ranks[i];
    const int ordinal = request.device_ordinals != nullptr
                            ? request.device_ordinals[i]
                            : rank % num_devices();
    COTERIE_RETURN_IF_ERROR(
        CheckOrdinal(absl::StrCat("device_ordinals[", i, "]"), ordinal));
    ordinals[std::ranges::lower_bound(ranks, rank) - ranks.begin()] = ordinal;
  }

  auto clique =
      Clique::Create(environment_, std::move(key), std::move(ordinals));
  if (clique.ok()) return monitor_->Adopt(*std::move(clique));
  if (!has_private_store_ || !absl::IsDeadlineExceeded(clique.status())) {
    return clique.status();
  }
  return Blame(absl::DeadlineExceededError(absl::StrCat(
                   clique.status().message(),
                   " (with no store and no store_directory, only calls on this "
                   "one client can meet)")),
               RanksAtFault(clique.status()));
}

void Client::Cancel() const {
  environment_->token.Cancel(absl::CancelledError()).IgnoreError();
}

absl::StatusOr<CliqueKey> Client::MakeKey(const CliqueRequest& request) const {
  const size_t limit = environment_->backend->max_ranks();
  if (request.num_devices == 0 || request.num_devices > limit) {
    return absl::InvalidArgumentError(absl::StrCat(
        "key.num_devices is ", request.num_devices, ", but the backend ",
        NameOf(options().backend), " takes 1 to ", limit, " ranks"));
  }
  if (request.local_ranks.size() > request.num_devices) {
    return absl::InvalidArgumentError(
        absl::StrCat("num_local_ranks is ", request.local_ranks.size(),
                     ", but the key has ", request.num_devices, " devices"));
  }
  if (request.incarnations.size() > Backend::kMaxRanks) {
    return absl::InvalidArgumentError(
        absl::StrCat("key.num_incarnations is ", request.incarnations.size(),
                     ", but the limit is ", Backend::kMaxRanks));
  }
  return CliqueKey::Create(
      ListOrSequence(request.devices, request.num_devices),
      ListOrSequence(request.local_ranks, request.num_devices),
      request.communication_id, ListOrSequence(request.incarnations, 0));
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
