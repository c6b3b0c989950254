#ifndef COTERIE_RUNTIME_CUDA_BACKEND_STREAM_ORDER_H_
#define COTERIE_RUNTIME_CUDA_BACKEND_STREAM_ORDER_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/core/symmetric_memory.h"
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
  static absl::StatusOr<std::unique_ptr<StreamOrder>> Create(
      const Device& device);

  // Whether an eager launch names another stream than the one before.
  bool IsNew(const StreamState& state) const {
    return !last_eager_.has_value() || last_eager_->id != state.id;
  }

  // Call these around each launch.
  absl::Status Begin(const StreamState& state);
  absl::Status End(const StreamState& state);

  // During a captured launch: keeps `resources` for as long as its graph lives.
  void KeepForGraph(const Resources& resources);

  // Frees what graphs that are gone have kept. Once it returns, what another
  // thread was freeing is gone too. Thread-safe.
  void SweepGraphs();

  // The rest are thread-safe, and never wait.

  uint64_t num_eager_launches() const { return num_eager_launches_; }
  // Whether the first `num_launches` eager launches are known to have ended.
  bool HaveEnded(uint64_t num_launches);
  bool IsIdle() const;

 private:
  struct Graph {
    // Apart, since CUDA sets it on a thread that may not free the resources.
    std::shared_ptr<std::atomic<bool>> is_gone;
    std::set<std::shared_ptr<const void>> resources;
  };

  StreamOrder(Marker eager_end, Marker captured_end, Marker checkpoint)
      : eager_end_(std::move(eager_end)),
        captured_end_(std::move(captured_end)),
        checkpoint_(std::move(checkpoint)) {}

  absl::Status TrackGraph(CUgraph graph);

  // Recorded after every launch, since by the next one its stream may be gone.
  const Marker eager_end_;
  const Marker captured_end_;
  std::optional<StreamState> last_eager_;
  std::optional<StreamState> last_captured_;
  std::atomic<uint64_t> num_eager_launches_ = 0;

  // A busy stream is never past `eager_end_`. So on request, the next launch
  // also records this marker, which then stays where it is.
  const Marker checkpoint_;
  std::atomic<uint64_t> num_launches_at_checkpoint_ = 0;
  std::atomic<bool> wants_checkpoint_ = false;

  std::mutex sweep_mutex_;
  mutable std::mutex graphs_mutex_;
  std::list<Graph> graphs_;  // The latest capture's is last.
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_BACKEND_STREAM_ORDER_H_
