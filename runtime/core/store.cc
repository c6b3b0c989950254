#include "runtime/core/store.h"

#include "absl/strings/str_cat.h"

namespace coterie {

Store::Lookup Store::Get(const std::string& key, Duration timeout) {
  const Deadline deadline(timeout);
  for (const Backoff backoff;; backoff.Pause()) {
    Lookup found = TryGet(key);
    if (!found.ok() || found->has_value() || deadline.HasPassed()) return found;
  }
}

absl::Status Store::CheckValueSize(absl::string_view key, size_t size) {
  if (size <= kMaxValueSize) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the store's value for ", key, " has ", size,
                   " bytes; the limit is ", kMaxValueSize));
}

}  // namespace coterie
