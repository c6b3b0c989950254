// The interface of the key-value store through which ranks find each other.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_STORE_H_
#define COTERIE_RUNTIME_BOOTSTRAP_STORE_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/deadline.h"

namespace coterie {

// The counterpart of PyTorch's c10d::Store and XLA's KeyValueStoreInterface. It
// may hold values from earlier jobs. Keys consist of letters, digits and "/_-".
// Thread-safe. A Store must be owned by a shared_ptr.
class Store : public std::enable_shared_from_this<Store> {
 public:
  using Lookup = absl::StatusOr<std::optional<std::string>>;

  // Coterie never writes a larger value, so one is refused without being read.
  static constexpr size_t kMaxValueSize = size_t{64} << 20;

  // How Get waits for a value.
  enum class Waiting : uint8_t {
    kByPolling,
    kInServer,  // With one request.
    kInMemory,  // At no cost to anyone else.
  };

  // The pause between each member's requests at which `num_waiters` members
  // take about a third of a server that needs 50 us for a request.
  static Duration PauseAmong(int num_waiters);
  // The time between two requests for a value that has long been missing. It is
  // at least 100 ms, which leaves a rank room for its other checks within its
  // budget of 25 requests a second.
  static Duration RequestPeriod(int num_waiters);

  virtual ~Store() = default;

  // If the key already has a value, the store may keep the old or the new one.
  virtual absl::Status Put(const std::string& key, absl::string_view value) = 0;

  // Returns no value if the key has none. Never waits.
  virtual Lookup TryGet(const std::string& key) = 0;

  // Waits up to `timeout` for a value. By default it calls TryGet once in each
  // RequestPeriod. A wait that should end promptly uses a StorePoller.
  virtual Lookup Get(const std::string& key, Duration timeout);
  virtual Waiting waiting() const { return Waiting::kByPolling; }

  // Writes `value` unless the key has one, and returns the value that the key
  // ends up with. Concurrent callers must all get the same value. This default
  // ensures that only if Put keeps the first value, so clients wrap their
  // stores with WithAtomicPutFirst.
  virtual absl::StatusOr<std::string> PutFirst(const std::string& key,
                                               absl::string_view value);

  // Returns the lowest n for which `key_of(n)` has no value. The keys must get
  // their values in the order of n.
  absl::StatusOr<int64_t> FindFirstUnused(
      absl::FunctionRef<std::string(int64_t)> key_of);

  // Says that nobody needs the key's value any more. A store that can delete
  // the key does so.
  virtual void Forget(const std::string& /*key*/) {}

  // Returns a view of this store whose calls end soon after `deadline` passes
  // or `token` is cancelled, even if the store has stalled. `token` must
  // outlive the view. A namespace that the view opens does not inherit the
  // deadline.
  virtual std::shared_ptr<Store> WithDeadline(
      const Deadline& /*deadline*/, const CancellationToken& /*token*/) {
    return shared_from_this();
  }

  // Returns the store in which the bootstrap group `name` keeps its values,
  // opened on behalf of `rank`. A store that can delete values deletes those of
  // a namespace once nobody has it open. Any other store returns itself, so
  // keys must still differ between namespaces.
  virtual absl::StatusOr<std::shared_ptr<Store>> OpenNamespace(
      const std::string& /*name*/, std::optional<int> /*rank*/) {
    return shared_from_this();
  }

  // Shows other machines that the namespace is still open. Call it at least
  // once an hour. It is cheap.
  virtual void KeepAlive() {}

  // Returns another live process that has this namespace open for the same
  // rank, if there is one and the store can tell.
  virtual std::optional<pid_t> FindRankHolder() { return std::nullopt; }

 protected:
  static absl::Status CheckValueSize(absl::string_view key, size_t size);
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_STORE_H_
