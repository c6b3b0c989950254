#include "runtime/core/store.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie {

Store::Lookup Store::Get(const std::string& key, Duration timeout) {
  const Deadline deadline(timeout);
  for (const Backoff backoff;; backoff.Pause()) {
    Lookup found = TryGet(key);
    if (!found.ok() || found->has_value() || deadline.HasPassed()) return found;
  }
}

absl::StatusOr<std::string> Store::PutFirst(const std::string& key,
                                            absl::string_view value) {
  Lookup standing = TryGet(key);
  if (standing.ok() && standing->has_value()) return **std::move(standing);
  COTERIE_RETURN_IF_ERROR(Put(key, value));
  COTERIE_ASSIGN_OR_RETURN(const auto stored, TryGet(key));
  return stored.value_or(std::string(value));
}

absl::Status Store::CheckValueSize(absl::string_view key, size_t size) {
  if (size <= kMaxValueSize) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the store's value for ", key, " has ", size,
                   " bytes; the limit is ", kMaxValueSize));
}

}  // namespace coterie
