// The default implementations of the methods of Store.
#include "runtime/bootstrap/store.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie {

Duration Store::PauseAmong(int num_waiters) {
  // A few members cannot overload a store, and would only be delayed.
  constexpr int kFewWaiters = 8;
  return std::max(num_waiters - kFewWaiters, 0) *
         std::chrono::microseconds(150);
}

Duration Store::RequestPeriod(int num_waiters) {
  return std::max<Duration>(std::chrono::milliseconds(100),
                            PauseAmong(num_waiters));
}

Store::Lookup Store::Get(const std::string& key, Duration timeout) {
  const Deadline deadline(timeout);
  while (true) {
    Lookup found = TryGet(key);
    if (!found.ok() || found->has_value()) return found;
    std::this_thread::sleep_for(deadline.RemainingUpTo(RequestPeriod(1)));
    if (deadline.HasPassed()) return found;
  }
}

absl::StatusOr<std::string> Store::PutFirst(const std::string& key,
                                            absl::string_view value) {
  Lookup existing = TryGet(key);
  if (existing.ok() && existing->has_value()) return **std::move(existing);
  COTERIE_RETURN_IF_ERROR(Put(key, value));
  COTERIE_ASSIGN_OR_RETURN(auto stored, TryGet(key));
  // A cache may hide the value for a while. Wait for it, because the value that
  // was kept may be another caller's.
  if (!stored.has_value()) {
    COTERIE_ASSIGN_OR_RETURN(stored, Get(key, std::chrono::seconds(2)));
  }
  if (stored.has_value()) return *std::move(stored);
  return absl::UnavailableError(
      absl::StrCat("the store has no value for ", key, " after a put"));
}

// An exponential search, so that a long sequence takes few lookups.
absl::StatusOr<int64_t> Store::FindFirstUnused(
    absl::FunctionRef<std::string(int64_t)> key_of) {
  constexpr int64_t kLargestStep = int64_t{1} << 40;
  int64_t first = 0;
  bool is_growing = true;
  for (int64_t step = 1; step > 0; step = is_growing ? step * 2 : step / 2) {
    if (step > kLargestStep)
      return absl::DataLossError("the store has a value for every key");
    COTERIE_ASSIGN_OR_RETURN(const auto value,
                             TryGet(key_of(first + step - 1)));
    if (value.has_value()) first += step;
    is_growing = is_growing && value.has_value();
  }
  return first;
}

absl::Status Store::CheckValueSize(absl::string_view key, size_t size) {
  if (size <= kMaxValueSize) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the store's value for ", key, " has ", size,
                   " bytes; the limit is ", kMaxValueSize));
}

}  // namespace coterie
