// A process-wide pool of CUDA streams for the plugin's own short tasks.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_POOL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_POOL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/cuda/device.h"

namespace coterie::gpu {

struct ReturnStream {
  void operator()(GpuStream* stream) const;
};
using BorrowedStream = std::unique_ptr<GpuStream, ReturnStream>;

// Returns an idle stream, which goes back to the pool when it is destroyed.
// Thread-safe.
//
// Streams are reused because CUDA has few hardware queues, and each new stream
// can change which queue the application's streams get. Two streams that must
// run at once could then end up in one queue, where a spinning kernel blocks
// the other stream. They may belong to two cliques of one rank, or to two ranks
// that share a GPU.
absl::StatusOr<BorrowedStream> BorrowStream(const cuda::Device& device);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_STREAM_POOL_H_
