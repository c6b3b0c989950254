#ifndef COTERIE_RUNTIME_CORE_STORE_H_
#define COTERIE_RUNTIME_CORE_STORE_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/base/deadline.h"

namespace coterie {

// The key-value store in which ranks meet. It may hold what earlier jobs left.
// Keys are made of letters, digits and "/_-". Thread-safe.
class Store {
 public:
  using Lookup = absl::StatusOr<std::optional<std::string>>;

  // A larger value is not ours, and is refused unread.
  static constexpr size_t kMaxValueSize = size_t{64} << 20;

  virtual ~Store() = default;

  // If the key has a value, the store may keep either.
  virtual absl::Status Put(const std::string& key, absl::string_view value) = 0;

  virtual Lookup TryGet(const std::string& key) = 0;

  // Waits up to `timeout` for a value. By default it polls TryGet.
  virtual Lookup Get(const std::string& key, Duration timeout);

  // Puts `value` unless the key has one, and returns the value that stands. In
  // a store that replaces values, two at the same moment may each get their
  // own.
  absl::StatusOr<std::string> PutFirst(const std::string& key,
                                       absl::string_view value);

  // Says that nobody will read the key again, so the store may drop it.
  virtual void Forget(const std::string& /*key*/) {}

 protected:
  static absl::Status CheckValueSize(absl::string_view key, size_t size);
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CORE_STORE_H_
