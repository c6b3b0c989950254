#ifndef COTERIE_RUNTIME_CUDA_GPU_COMMUNICATOR_H_
#define COTERIE_RUNTIME_CUDA_GPU_COMMUNICATOR_H_

#include <memory>
#include <utility>

#include "runtime/base/cancellation_token.h"
#include "runtime/core/communicator.h"
#include "runtime/cuda/path.h"
#include "runtime/cuda/stream_order.h"

namespace coterie::cuda {

class GpuCommunicator final
    : public Communicator,
      public std::enable_shared_from_this<GpuCommunicator> {
 public:
  // `shares_default_stream`: another rank of this process is on the same GPU.
  GpuCommunicator(const Device& device,
                  std::shared_ptr<CancellationToken> token,
                  std::unique_ptr<Path> path, StreamOrder order,
                  bool shares_default_stream)
      : device_(device),
        token_(std::move(token)),
        path_(std::move(path)),
        order_(std::move(order)),
        shares_default_stream_(shares_default_stream) {}

  absl::Status CheckSupported(Operation operation) const override;
  absl::Status CheckTarget(const LaunchTarget& target) const override;
  absl::Status Launch(const Batch& batch, const LaunchTarget& target,
                      std::shared_ptr<Event>* event) override;

  void Poll() override;
  bool IsIdle() override { return order_.IsIdle(); }
  void* platform_handle() const override { return path_->platform_handle(); }
  const char* last_algorithm() const override {
    return path_->last_algorithm();
  }

 private:
  absl::Status Enqueue(const Batch& batch, CUstream stream);

  const Device& device_;
  const std::shared_ptr<CancellationToken> token_;
  const std::unique_ptr<Path> path_;
  StreamOrder order_;
  const bool shares_default_stream_;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_GPU_COMMUNICATOR_H_
