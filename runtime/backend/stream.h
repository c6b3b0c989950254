// Streams, and the choice of stream that a caller passes to a launch.
#ifndef COTERIE_RUNTIME_BACKEND_STREAM_H_
#define COTERIE_RUNTIME_BACKEND_STREAM_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "runtime/backend/event.h"
#include "runtime/base/deadline.h"

namespace coterie {

// Runs launches asynchronously and in order, like a CUDA stream. Enqueued work
// still runs if the stream is destroyed. Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  virtual ~Stream() = default;

  virtual int device_ordinal() const = 0;

  // Returns the CUstream, or null for a stream of the `host` backend.
  virtual void* cuda_stream() const = 0;

  // Runs `callback` in the stream's order. Sets `*event`, which gets the
  // callback's status, unless `event` is null.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): CpuStream keeps it.
  virtual absl::Status AddCallback(std::function<absl::Status()> /*callback*/,
                                   std::shared_ptr<Event>* /*event*/) {
    return absl::UnimplementedError(
        "only a stream of the backend host runs callbacks; on a GPU, pass the "
        "stream's cuda_stream to cuLaunchHostFunc");
  }

  // Waits for the work enqueued so far, or returns StillBusyError at `timeout`.
  virtual absl::Status Synchronize(Duration timeout) = 0;

  static absl::Status StillBusyError(Duration timeout) {
    return absl::DeadlineExceededError("the stream is still busy after " +
                                       ToString(timeout));
  }
};

// Where a launch runs: on a Stream of the plugin, or on the caller's own
// CUstream. At most one field is set. On a CPU, a launch with neither runs on
// the calling thread.
struct LaunchTarget {
  Stream* stream = nullptr;
  void* cuda_stream = nullptr;

  bool operator==(const LaunchTarget&) const = default;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_STREAM_H_
