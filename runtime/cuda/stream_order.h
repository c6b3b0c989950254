#ifndef COTERIE_RUNTIME_CUDA_STREAM_ORDER_H_
#define COTERIE_RUNTIME_CUDA_STREAM_ORDER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/cuda/marker.h"

namespace coterie::cuda {

struct StreamState {
  CUstream stream;
  CUgraph graph;  // Being captured, or null.
  // Of the capture if there is one, else of the stream. Unlike a handle, an id
  // is never reused.
  unsigned long long id;

  bool is_capturing() const { return graph != nullptr; }
};

// Needs the stream's device to be current.
absl::StatusOr<StreamState> QueryStream(CUstream stream);

// Keeps one communicator's launches in order when they name different streams,
// and knows when nothing can run them any more. Eager launches are ordered
// among themselves, and so are those of one capture. A graph's replay is its
// owner's to order. For one thread at a time, with the device current.
class StreamOrder {
 public:
  static absl::StatusOr<StreamOrder> Create(const Device& device);

  // Call these around each launch.
  absl::Status Begin(const StreamState& state);
  absl::Status End(const StreamState& state);

  bool IsIdle() const;

 private:
  using GraphCount = std::shared_ptr<std::atomic<int>>;

  StreamOrder(Marker eager_end, Marker captured_end)
      : eager_end_(std::move(eager_end)),
        captured_end_(std::move(captured_end)) {}

  absl::Status CountGraph(CUgraph graph);

  // Recorded after every launch, since by the next one its stream may be gone.
  Marker eager_end_;
  Marker captured_end_;
  std::optional<StreamState> last_eager_;
  std::optional<StreamState> last_captured_;
  GraphCount num_graphs_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_STREAM_ORDER_H_
