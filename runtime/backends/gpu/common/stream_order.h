// Orders one rank's launches across CUDA streams and graphs, and tracks when
// they have ended. A launch is eager if no graph captures it.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_ORDER_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_ORDER_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/base/resource.h"
#include "runtime/cuda/cuda_event.h"
#include "runtime/cuda/graph_nodes.h"

namespace coterie::gpu {

struct StreamState {
  CUstream stream;
  CUgraph graph;  // The graph that is being captured, or null.
  // The id of the capture if there is one, and otherwise the id of the stream.
  // Unlike a handle, an id is never reused.
  unsigned long long id;

  bool is_capturing() const { return graph != nullptr; }
};

// The stream's device must be current.
absl::StatusOr<StreamState> QueryStream(CUstream stream);

// Makes a communicator's work run in the order in which the host launched it,
// even on different streams. As in NCCL, a graph's replay takes its place in
// that order when the graph is launched.
//
// One CUDA event provides the order. Each eager launch waits for the event and
// then records it. A graph has a node that waits for the event before its first
// call, and a node that records it after its last call. CUDA resolves both
// nodes when the graph is launched.
//
// Unless a method says otherwise, it is for one thread at a time, with the
// device current.
class StreamOrder {
 public:
  // `orders_replays` is the option graph_mixing. If it is false, graphs neither
  // wait for the event nor record it.
  static absl::StatusOr<std::unique_ptr<StreamOrder>> Create(
      const cuda::Device& device, bool orders_replays);

  bool orders_replays() const { return orders_replays_; }

  // Whether this eager launch is the first, or uses another stream than the
  // previous eager launch.
  bool IsNew(const StreamState& state) const {
    return !last_eager_.has_value() || last_eager_->id != state.id;
  }

  // Call these around each launch.
  absl::Status Begin(const StreamState& state);
  absl::Status End(const StreamState& state);

  // Keeps `resources` alive as long as the graph. Call it between the Begin and
  // the End of a captured launch.
  void KeepForGraph(const Resources& resources);

  // Frees the resources of destroyed graphs. It also waits for a sweep on
  // another thread, so all those resources are gone when it returns.
  // Thread-safe.
  void SweepGraphs();

  // The rest are thread-safe, and never wait.

  uint64_t num_eager_launches() const { return num_eager_launches_; }
  // Whether the first `num_launches` eager launches are known to have ended.
  bool HaveEnded(uint64_t num_launches);
  // Whether all launches and replays so far have ended.
  bool HaveAllEnded() const {
    return end_->Await(Duration::zero()).has_value();
  }
  // Like HaveAllEnded, but false if a replay that it cannot see may be running.
  bool IsNothingRunning() const {
    return (orders_replays_ || !HasGraphs()) && HaveAllEnded();
  }
  bool HasGraphs() const;
  // The event that HaveAllEnded asks, for a thread that may outlive this
  // object.
  std::shared_ptr<const cuda::CudaEvent> end() const { return end_; }
  bool IsIdle() const { return !HasGraphs() && HaveAllEnded(); }

  // Orders the work that `enqueue` adds to `stream` after all work so far, and
  // before later replays. Use it only on a failed clique, where no eager launch
  // can race with it. The device must be current.
  absl::Status Insert(CUstream stream,
                      absl::FunctionRef<absl::Status()> enqueue) const;

 private:
  struct Graph {
    // Set when CUDA has destroyed the graph. CUDA's callback gets only this
    // flag, because it runs on a thread that must not free the resources.
    std::shared_ptr<std::atomic<bool>> is_gone;
    std::set<Resource> resources;

    // The other fields are used only during the capture.
    unsigned long long capture_id;
    CUstream last_stream = nullptr;
    cuda::GraphNodes last_launch;  // The final nodes of the latest launch.
    CUgraphNode record = nullptr;  // Records the event, after those nodes.
  };

  StreamOrder(cuda::CudaEvent end, cuda::CudaEvent checkpoint,
              bool orders_replays)
      : end_(std::make_shared<cuda::CudaEvent>(std::move(end))),
        orders_replays_(orders_replays),
        checkpoint_(std::move(checkpoint)) {}

  absl::Status BeginCaptured(const StreamState& state);
  absl::Status EndCaptured(const StreamState& state);
  absl::Status TrackGraph(const StreamState& state);

  // Every launch records this event at once. Recording it only when the next
  // launch needs it would not work, because the stream may be destroyed by
  // then.
  const std::shared_ptr<const cuda::CudaEvent> end_;
  const bool orders_replays_;
  std::optional<StreamState> last_eager_;
  bool may_be_replayed_ = false;
  Graph* capture_ = nullptr;  // The graph of the captured launch in progress.
  std::atomic<uint64_t> num_eager_launches_ = 0;

  // On a busy stream `end_` is never complete, because each launch records it
  // again. So HaveEnded can ask the next launch to record this event too, which
  // later launches leave alone.
  const cuda::CudaEvent checkpoint_;
  std::atomic<uint64_t> num_launches_at_checkpoint_ = 0;
  std::atomic<bool> wants_checkpoint_ = false;

  std::mutex sweep_mutex_;
  mutable std::mutex graphs_mutex_;
  std::list<Graph> graphs_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_ORDER_H_
