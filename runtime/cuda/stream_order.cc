#include "runtime/cuda/stream_order.h"

#include "runtime/base/status_macros.h"

namespace coterie::cuda {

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

absl::StatusOr<StreamOrder> StreamOrder::Create(const Device& device) {
  COTERIE_ASSIGN_OR_RETURN(Marker eager_end, Marker::Create(device));
  COTERIE_ASSIGN_OR_RETURN(Marker captured_end, Marker::Create(device));
  return StreamOrder(std::move(eager_end), std::move(captured_end));
}

absl::Status StreamOrder::Begin(const StreamState& state) {
  if (!state.is_capturing()) {
    const bool is_ordered =
        !last_eager_.has_value() || last_eager_->id == state.id;
    return is_ordered ? absl::OkStatus()
                      : eager_end_.MakeStreamWait(state.stream);
  }
  if (!last_captured_.has_value() || last_captured_->id != state.id) {
    return CountGraph(state.graph);
  }
  return last_captured_->stream == state.stream
             ? absl::OkStatus()
             : captured_end_.MakeStreamWait(state.stream);
}

absl::Status StreamOrder::End(const StreamState& state) {
  (state.is_capturing() ? last_captured_ : last_eager_) = state;
  return (state.is_capturing() ? captured_end_ : eager_end_)
      .Record(state.stream);
}

bool StreamOrder::IsIdle() const {
  return *num_graphs_ == 0 && eager_end_.Await(Duration::zero()).has_value();
}

// CUDA destroys a user object once the graph, its copies and their replays are
// gone.
absl::Status StreamOrder::CountGraph(CUgraph graph) {
  auto share = std::make_unique<GraphCount>(num_graphs_);
  const auto forget = [](void* released) {
    const std::unique_ptr<GraphCount> count(static_cast<GraphCount*>(released));
    --**count;
  };
  CUuserObject object = nullptr;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuUserObjectCreate, &object, share.get(),
                                       forget, 1,
                                       CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  ++**share.release();
  absl::Status status =
      COTERIE_CUDA(cuGraphRetainUserObject, graph, object, 1, 0);
  driver().cuUserObjectRelease(object, 1);
  return status;
}

}  // namespace coterie::cuda
