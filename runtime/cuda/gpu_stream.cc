#include "runtime/cuda/gpu_stream.h"

#include "runtime/base/status_macros.h"
#include "runtime/cuda/marker.h"
#include "runtime/cuda/stream_order.h"

namespace coterie::cuda {

absl::StatusOr<std::unique_ptr<GpuStream>> GpuStream::Create(
    const Device& device) {
  const DeviceScope scope(device);
  CUstream stream = nullptr;
  COTERIE_RETURN_IF_ERROR(
      COTERIE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  return std::unique_ptr<GpuStream>(new GpuStream(device, stream));
}

GpuStream::~GpuStream() {
  const DeviceScope scope(device_);
  TheDriver().cuStreamDestroy(stream_);
}

absl::Status AwaitStream(const Device& device, CUstream stream,
                         Duration timeout) {
  const DeviceScope scope(device);
  COTERIE_ASSIGN_OR_RETURN(const StreamState state, QueryStream(stream));
  if (state.is_capturing()) {
    return absl::FailedPreconditionError("the stream is capturing a graph");
  }
  COTERIE_ASSIGN_OR_RETURN(const Marker end, Marker::Create(device));
  COTERIE_RETURN_IF_ERROR(end.Record(stream));
  if (auto status = end.Await(timeout)) return *status;
  return Stream::StillBusyError(timeout);
}

}  // namespace coterie::cuda
