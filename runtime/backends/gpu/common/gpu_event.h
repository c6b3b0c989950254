// The Event of work on a CUDA stream.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_EVENT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_EVENT_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/backend/event.h"
#include "runtime/cuda/cuda_event.h"

namespace coterie::gpu {

// Becomes ready when the stream has passed a CUDA event. The waiting thread
// polls that CUDA event itself, so only callbacks need a background thread.
// Thread-safe.
class GpuEvent final : public Event,
                       public std::enable_shared_from_this<GpuEvent> {
 public:
  // `outcome` returns the status of the work. It is called at most once, after
  // the CUDA event has completed.
  GpuEvent(cuda::CudaEvent cuda_event, std::function<absl::Status()> outcome)
      : cuda_event_(std::move(cuda_event)), outcome_(std::move(outcome)) {}

  const cuda::CudaEvent& cuda_event() const { return cuda_event_; }

  std::optional<absl::Status> Await(Duration timeout) override;
  absl::Status OnReady(Callback callback) override;
  absl::Status Then(Callback callback) override;

 private:
  const cuda::CudaEvent cuda_event_;
  const std::function<absl::Status()> outcome_;
  std::mutex mutex_;
  std::optional<absl::Status> status_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_GPU_EVENT_H_
