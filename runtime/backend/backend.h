// The interface that each backend implements: it creates streams, memory and
// communicators.
#ifndef COTERIE_RUNTIME_BACKEND_BACKEND_H_
#define COTERIE_RUNTIME_BACKEND_BACKEND_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/allocation.h"
#include "runtime/backend/communicator.h"
#include "runtime/backend/device_queue.h"
#include "runtime/backend/stream.h"
#include "runtime/base/logger.h"
#include "runtime/base/wait_callback.h"
#include "runtime/bootstrap/topology.h"
#include "runtime/fault/fault_handler.h"
#include "runtime/options/options.h"

namespace coterie {

// A backend, library, device or transport, and whether it is usable here. If it
// is not, `detail` gives the reason.
struct Capability {
  std::string name;
  std::string detail;
  bool is_available;
};

inline Capability Missing(std::string name, const absl::Status& reason) {
  return {std::move(name), std::string(reason.message()), false};
}

// The arguments and results of Backend::Connect for one member of a clique. A
// member is one caller that creates the clique, and its "local ranks" are the
// ranks that it holds.
struct CliqueSetup {
  // The clique's timeout, which takes the place of `options.timeout`. Launches
  // use Batch::timeout instead.
  const SharedTimeout& timeout() const { return bootstrap.config().timeout; }

  // Reports a fallback that all ranks have agreed on, and that costs speed.
  // Only the member that holds rank 0 warns, and only once of each text.
  template <typename... Parts>
  void WarnOfFallback(const Parts&... parts) const {
    if (bootstrap.leads()) logger.WarnOnce(parts...);
  }

  BootstrapGroup& bootstrap;
  std::vector<int> device_ordinals;  // One for each local rank.
  const Options& options;
  const Logger& logger;
  std::shared_ptr<FaultHandler> faults;
  std::shared_ptr<const ThunkNames> thunk_names;
  // The results of Communicator::Split, one for each local rank. Empty unless
  // the clique is split from another.
  std::vector<std::shared_ptr<SplitHandle>> split_handles;
  WaitCallback on_wait;
  // Connect fills in the remaining fields.
  std::vector<Capability> paths;  // The transports that the backend tried.
  bool has_peer_access = false;
  std::shared_ptr<const Topology> topology;
  std::string platform_id;  // NCCL's unique id, if one was made.
};

// One implementation of the collectives, such as `host` or `nccl`. A client
// owns one backend, which serves all its cliques. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual int num_devices() const = 0;
  // The size of the largest clique that the backend supports.
  virtual int max_ranks() const = 0;

  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int device_ordinal) = 0;

  // The queue's marks are numbered from 0 to `num_marks` - 1.
  virtual absl::StatusOr<std::unique_ptr<DeviceQueue>> CreateQueue(
      int device_ordinal, int num_marks) = 0;

  // Allocates memory that can become symmetric memory, like ncclMemAlloc.
  // `size` must not be zero.
  virtual absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(
      int device_ordinal, size_t size) = 0;

  // Creates a communicator for each local rank, like ncclCommInitRank. Every
  // member must call it, and it succeeds or fails on all of them together.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& setup) = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_BACKEND_H_
