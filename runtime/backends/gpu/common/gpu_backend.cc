// Opens a clique's GPUs, connects its transports, and builds its communicators.
#include "runtime/backends/gpu/common/gpu_backend.h"

#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/gpu_communicator.h"
#include "runtime/backends/gpu/common/gpu_links.h"
#include "runtime/backends/gpu/common/gpu_queue.h"
#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/backends/gpu/common/mapping.h"
#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/cuda/pinned.h"

namespace coterie::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  GpuBackend(Connector connect, int num_devices, int max_ranks)
      : connect_(std::move(connect)),
        num_devices_(num_devices),
        max_ranks_(max_ranks) {}

  int num_devices() const override { return num_devices_; }
  int max_ranks() const override { return max_ranks_; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int device_ordinal) override {
    COTERIE_ASSIGN_OR_RETURN(const cuda::Device* device,
                             cuda::Device::Get(device_ordinal));
    COTERIE_ASSIGN_OR_RETURN(auto stream, GpuStream::Create(*device));
    COTERIE_RETURN_IF_ERROR(stream->WarmUp());
    return stream;
  }

  absl::StatusOr<std::unique_ptr<DeviceQueue>> CreateQueue(
      int device_ordinal, int num_marks) override {
    COTERIE_ASSIGN_OR_RETURN(const cuda::Device* device,
                             cuda::Device::Get(device_ordinal));
    return gpu::CreateQueue(*device, num_marks);
  }

  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(
      int device_ordinal, size_t size) override {
    COTERIE_ASSIGN_OR_RETURN(cuda::Device * device,
                             cuda::Device::Get(device_ordinal));
    return gpu::Allocate(*device, size);
  }

  absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& clique) override {
    // The teardown of an old NCCL communicator waits for the whole device. Let
    // it end first, so that it does not wait for this clique's kernels.
    AwaitTeardowns();
    std::vector<GpuCommunicator::Parts> parts;
    COTERIE_ASSIGN_OR_RETURN(
        Topology topology,
        Topology::OfGpus(clique.bootstrap, OpenDevices(clique, parts)));
    clique.topology = std::make_shared<Topology>(std::move(topology));
    // As in NCCL, GPUs of one machine have peer access unless the driver, NVML
    // or the user says otherwise. `cuda` clears the flag if `peer` then fails.
    clique.has_peer_access =
        clique.topology->WorstLink() > LinkKind::kHostMemory &&
        !clique.topology->is_p2p_disabled();

    TransportSetup setup = {clique};
    for (const GpuCommunicator::Parts& rank : parts) {
      setup.devices.push_back(rank.device);
      setup.holds.push_back(rank.hold);
      setup.launch_ends.push_back(rank.order->end());
    }
    COTERIE_ASSIGN_OR_RETURN(Transports transports, connect_(setup));
    const auto teardown_barrier = TeardownBarrier::ForClique(clique);

    std::vector<std::shared_ptr<Communicator>> communicators;
    communicators.reserve(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].transport = std::move(transports[i]);
      parts[i].teardown_barrier = teardown_barrier;
      communicators.push_back(std::make_shared<GpuCommunicator>(
          clique, clique.bootstrap.local_ranks()[i], std::move(parts[i])));
    }
    return communicators;
  }

 private:
  // Makes the parts that involve no other rank, and describes the local GPUs.
  absl::StatusOr<std::vector<Topology::Gpu>> OpenDevices(
      const CliqueSetup& clique,
      std::vector<GpuCommunicator::Parts>& parts) const {
    std::vector<Topology::Gpu> gpus;
    for (const int ordinal : clique.device_ordinals) {
      GpuCommunicator::Parts& rank = parts.emplace_back();
      COTERIE_ASSIGN_OR_RETURN(rank.device, cuda::Device::Get(ordinal));
      cuda::Device& device = *rank.device;
      COTERIE_ASSIGN_OR_RETURN(
          rank.order, StreamOrder::Create(device, clique.options.graph_mixing));
      COTERIE_ASSIGN_OR_RETURN(rank.kernel_status,
                               cuda::MakePinned<Coterie_KernelStatus>(device));
      COTERIE_ASSIGN_OR_RETURN(rank.hold, StreamHold::Create(device));
      COTERIE_ASSIGN_OR_RETURN(rank.one_sided_kernel,
                               OneSidedLauncher::LoadKernel(device));
      gpus.push_back(FindLinks(device.properties(), num_devices_));
    }
    return gpus;
  }

  const Connector connect_;
  const int num_devices_;
  const int max_ranks_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateBackend(Connector connect,
                                                       int max_ranks) {
  COTERIE_ASSIGN_OR_RETURN(const cuda::DriverInfo driver, cuda::LoadDriver());
  return std::make_unique<GpuBackend>(std::move(connect), driver.num_devices,
                                      max_ranks);
}

}  // namespace coterie::gpu
