// NCCL's windows and device communicators.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_API_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_API_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/transport.h"
#include "runtime/backends/gpu/nccl/buffer_staging.h"
#include "runtime/backends/gpu/nccl/comm.h"

namespace coterie::nccl {

// Implements gpu::DeviceApi on one rank's communicator. NCCL's structs for the
// device API change between versions, so this class declares the layouts that
// it needs, and takes none from the NCCL headers that it was built with.
class NcclDeviceApi final : public gpu::DeviceApi {
 public:
  NcclDeviceApi(std::shared_ptr<Comm> comm, const cuda::Device& device,
                int rank, std::shared_ptr<FaultHandler> faults)
      : comm_(std::move(comm)),
        faults_(std::move(faults)),
        device_(device),
        rank_(rank) {}

  // Asks NCCL whether the communicator supports the device API, for
  // CheckSupport. Call this once the communicator is ready.
  void QuerySupport();

  WindowSpan window_span() const { return window_span_; }

  absl::Status CheckSupport() const override;
  absl::Status CheckRange(const MemoryRange& range) const override;
  Resources LiveWindows() const override;
  std::string DescribeLiveObjects() const override;
  absl::Status Register(SymmetricMemory& memory) override;
  absl::StatusOr<DeviceCommunicator> CreateDeviceCommunicator(
      const DeviceRequirements& requirements) override;

 private:
  struct Object {
    int64_t number;
    bool is_window;
    Resource::Weak owner;
  };

  void FindPeers(ncclWindow_t window, SymmetricMemory& memory);
  void Track(bool is_window, const Resource& owner);
  absl::Status Create(const char* action, Comm::Calls calls);

  const std::shared_ptr<Comm> comm_;
  const std::shared_ptr<FaultHandler> faults_;
  const cuda::Device& device_;
  const int rank_;
  bool is_refused_ = false;  // Whether NCCL has said that it lacks support.
  WindowSpan window_span_;
  // Numbers the objects. Failed attempts count too, so that the numbers still
  // match across ranks after one rank has failed alone.
  int64_t num_created_ = 0;
  std::vector<Object> objects_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_API_H_
