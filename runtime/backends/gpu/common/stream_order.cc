// Implements StreamOrder for eager and captured launches.
#include "runtime/backends/gpu/common/stream_order.h"

#include <algorithm>

#include "runtime/base/status_macros.h"

namespace coterie::gpu {

absl::StatusOr<StreamState> QueryStream(CUstream stream) {
  StreamState state = {stream};
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture_id = 0;
  CUgraph graph = nullptr;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuStreamGetCaptureInfo, stream, &capture,
                                       &capture_id, &graph, nullptr, nullptr,
                                       nullptr));
  if (capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    return absl::FailedPreconditionError(
        "the stream's graph capture has failed");
  }
  if (capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return StreamState{stream, graph, capture_id};
  }
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuStreamGetId, stream, &state.id));
  return state;
}

absl::StatusOr<std::unique_ptr<StreamOrder>> StreamOrder::Create(
    const cuda::Device& device, bool orders_replays) {
  COTERIE_ASSIGN_OR_RETURN(cuda::CudaEvent end,
                           cuda::CudaEvent::Create(device));
  COTERIE_ASSIGN_OR_RETURN(cuda::CudaEvent checkpoint,
                           cuda::CudaEvent::Create(device));
  return std::unique_ptr<StreamOrder>(
      new StreamOrder(std::move(end), std::move(checkpoint), orders_replays));
}

absl::Status StreamOrder::Begin(const StreamState& state) {
  if (state.is_capturing()) return BeginCaptured(state);
  const bool is_ordered = !may_be_replayed_ && (!last_eager_.has_value() ||
                                                last_eager_->id == state.id);
  return is_ordered ? absl::OkStatus() : end_->MakeStreamWait(state.stream);
}

absl::Status StreamOrder::BeginCaptured(const StreamState& state) {
  {
    // Several captures may be in progress. The newest is the likeliest match.
    const std::scoped_lock lock(graphs_mutex_);
    const auto found = std::find_if(
        graphs_.rbegin(), graphs_.rend(),
        [&](const Graph& graph) { return graph.capture_id == state.id; });
    capture_ = found != graphs_.rend() ? &*found : nullptr;
  }
  if (capture_ == nullptr) COTERIE_RETURN_IF_ERROR(TrackGraph(state));
  if (capture_->last_stream == state.stream) return absl::OkStatus();
  if (capture_->last_stream != nullptr)
    return cuda::MakeCaptureFollow(state.stream, capture_->last_launch);
  if (!orders_replays_) return absl::OkStatus();
  may_be_replayed_ = true;
  return end_->MakeReplaysWait(state.stream);
}

// A record node after every call would slow a graph of small calls by half. So
// the graph has a single record node, on which no other node depends, and each
// captured call moves that node behind itself.
absl::Status StreamOrder::EndCaptured(const StreamState& state) {
  Graph& graph = *capture_;
  graph.last_stream = state.stream;
  COTERIE_ASSIGN_OR_RETURN(cuda::GraphNodes last,
                           cuda::LastNodes(state.stream));
  const cuda::GraphNodes before =
      std::exchange(graph.last_launch, std::move(last));
  if (!orders_replays_) return absl::OkStatus();
  if (graph.record != nullptr)
    return cuda::MoveBehind(state.graph, graph.record, before,
                            graph.last_launch);
  COTERIE_ASSIGN_OR_RETURN(graph.record,
                           end_->AddRecordNode(state.graph, graph.last_launch));
  return absl::OkStatus();
}

absl::Status StreamOrder::End(const StreamState& state) {
  if (state.is_capturing()) return EndCaptured(state);
  last_eager_ = state;
  absl::Status status = end_->Record(state.stream);
  ++num_eager_launches_;
  if (wants_checkpoint_.load(std::memory_order_relaxed)) [[unlikely]] {
    status.Update(checkpoint_.Record(state.stream));
    num_launches_at_checkpoint_ = num_eager_launches();
    wants_checkpoint_ = false;
  }
  return status;
}

void StreamOrder::KeepForGraph(const Resources& resources) {
  const std::scoped_lock lock(graphs_mutex_);
  capture_->resources.insert(resources.begin(), resources.end());
}

bool StreamOrder::HaveEnded(uint64_t num_launches) {
  if (HaveAllEnded()) return true;
  if (num_launches_at_checkpoint_ >= num_launches)
    return checkpoint_.Await(Duration::zero()).has_value();
  wants_checkpoint_ = true;
  return false;
}

void StreamOrder::SweepGraphs() {
  const std::scoped_lock sweep_lock(sweep_mutex_);
  // Declared before the next lock, so that the graphs are freed outside it.
  std::list<Graph> gone;
  const std::scoped_lock lock(graphs_mutex_);
  for (auto next = graphs_.begin(); next != graphs_.end();) {
    const auto graph = next++;
    if (*graph->is_gone) gone.splice(gone.end(), graphs_, graph);
  }
}

bool StreamOrder::HasGraphs() const {
  const std::scoped_lock lock(graphs_mutex_);
  return std::ranges::any_of(
      graphs_, [](const Graph& graph) { return !graph.is_gone->load(); });
}

absl::Status StreamOrder::Insert(
    CUstream stream, absl::FunctionRef<absl::Status()> enqueue) const {
  COTERIE_RETURN_IF_ERROR(end_->MakeStreamWait(stream));
  absl::Status status = enqueue();
  status.Update(end_->Record(stream));
  return status;
}

// Attaches a user object to the graph, to learn of its destruction. CUDA
// destroys that object once the graph, its copies and their replays are gone.
absl::Status StreamOrder::TrackGraph(const StreamState& state) {
  using Flag = std::shared_ptr<std::atomic<bool>>;
  auto is_gone = std::make_unique<Flag>(std::make_shared<std::atomic<bool>>());
  const auto forget = [](void* released) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(released));
    **flag = true;
  };
  CUuserObject object = nullptr;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuUserObjectCreate, &object,
                                       is_gone.get(), forget, 1,
                                       CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  {
    const std::scoped_lock lock(graphs_mutex_);
    capture_ = &graphs_.emplace_back(
        Graph{.is_gone = *is_gone.release(), .capture_id = state.id});
  }
  absl::Status status =
      COTERIE_CUDA(cuGraphRetainUserObject, state.graph, object, 1, 0);
  cuda::TheDriver().cuUserObjectRelease(object, 1);
  return status;
}

}  // namespace coterie::gpu
