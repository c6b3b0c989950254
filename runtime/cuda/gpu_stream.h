#ifndef COTERIE_RUNTIME_CUDA_GPU_STREAM_H_
#define COTERIE_RUNTIME_CUDA_GPU_STREAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/core/stream.h"
#include "runtime/cuda/device.h"

namespace coterie::cuda {

// A non-blocking CUstream of the plugin's own.
class GpuStream final : public Stream {
 public:
  static absl::StatusOr<std::unique_ptr<GpuStream>> Create(
      const Device& device);
  ~GpuStream() override;

  CUstream get() const { return stream_; }

  int device_ordinal() const override { return device_.properties().ordinal; }
  void* cuda_stream() const override { return stream_; }
  absl::Status Synchronize(Duration timeout) override;

 private:
  GpuStream(const Device& device, CUstream stream)
      : device_(device), stream_(stream) {}

  const Device& device_;
  CUstream stream_;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_GPU_STREAM_H_
