#include "runtime/cuda/backend/gpu_backend.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/meeting.h"
#include "runtime/cuda/backend/gpu_communicator.h"
#include "runtime/cuda/backend/gpu_queue.h"
#include "runtime/cuda/backend/gpu_stream.h"
#include "runtime/cuda/backend/teardown.h"
#include "runtime/cuda/mapping.h"
#include "runtime/cuda/pinned.h"

namespace coterie::cuda {
namespace {

// Whether CUDA says that every rank's GPU can reach every other's.
absl::StatusOr<bool> AskAboutPeerAccess(const PathSetup& setup) {
  Meeting& meeting = setup.clique.meeting;
  if (!meeting.IsOnOneMachine()) return false;
  const auto ask = [&]() -> absl::StatusOr<std::string> {
    COTERIE_ASSIGN_OR_RETURN(const DriverInfo driver, LoadDriver());
    std::map<std::string, CUdevice> visible;
    for (int ordinal = 0; ordinal < driver.num_devices; ++ordinal) {
      COTERIE_ASSIGN_OR_RETURN(const DeviceProperties gpu,
                               QueryDevice(ordinal));
      visible[gpu.uuid] = gpu.handle;
    }
    for (const Device* device : setup.devices) {
      for (const std::string& gpu : setup.gpus) {
        if (gpu == device->properties().uuid) continue;
        int can_access = 0;
        if (visible.contains(gpu)) {
          COTERIE_RETURN_IF_ERROR(
              COTERIE_CUDA(cuDeviceCanAccessPeer, &can_access,
                           device->properties().handle, visible[gpu]));
        }
        if (can_access == 0) return "no";
      }
    }
    return "yes";
  };
  COTERIE_ASSIGN_OR_RETURN(
      const auto answers, meeting.AllGather("asking about peer access", ask()));
  return std::ranges::count(answers, "no") == 0;
}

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
    COTERIE_ASSIGN_OR_RETURN(const Device* device, Device::Get(device_ordinal));
    COTERIE_ASSIGN_OR_RETURN(auto stream, GpuStream::Create(*device));
    COTERIE_RETURN_IF_ERROR(stream->WarmUp());
    return stream;
  }

  absl::StatusOr<std::unique_ptr<DeviceQueue>> CreateQueue(
      int device_ordinal, int num_marks) override {
    COTERIE_ASSIGN_OR_RETURN(const Device* device, Device::Get(device_ordinal));
    return cuda::CreateQueue(*device, num_marks);
  }

  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(
      int device_ordinal, size_t size) override {
    COTERIE_ASSIGN_OR_RETURN(Device * device, Device::Get(device_ordinal));
    return cuda::Allocate(*device, size);
  }

  absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& clique) override {
    // Freeing an old NCCL communicator waits for the device, and so for new
    // kernels.
    AwaitTeardowns();
    PathSetup setup = {clique};
    std::vector<std::unique_ptr<StreamOrder>> orders;
    std::vector<Pinned<Coterie_KernelStatus>> kernel_statuses;
    const auto open_devices =
        [&]() -> absl::StatusOr<std::vector<std::string>> {
      std::vector<std::string> gpus;
      for (const int ordinal : clique.device_ordinals) {
        COTERIE_ASSIGN_OR_RETURN(Device * device, Device::Get(ordinal));
        COTERIE_ASSIGN_OR_RETURN(
            auto order,
            StreamOrder::Create(*device, clique.options.graph_mixing));
        COTERIE_ASSIGN_OR_RETURN(kernel_statuses.emplace_back(),
                                 MakePinned<Coterie_KernelStatus>(*device));
        COTERIE_ASSIGN_OR_RETURN(setup.holds.emplace_back(),
                                 StreamHold::Create(*device));
        setup.devices.push_back(device);
        orders.push_back(std::move(order));
        gpus.push_back(device->properties().uuid);
      }
      return gpus;
    };
    Meeting& meeting = clique.meeting;
    COTERIE_ASSIGN_OR_RETURN(
        setup.gpus,
        meeting.AllGatherByRank("opening the GPUs", open_devices()));
    clique.topology =
        std::ranges::count(setup.gpus, setup.gpus[0]) == meeting.num_ranks()
            ? Topology::kOneGpu
            : Topology::kSeparateGpus;
    if (clique.options.backend == BackendKind::kNccl) {
      COTERIE_ASSIGN_OR_RETURN(clique.has_peer_access,
                               AskAboutPeerAccess(setup));
    }
    COTERIE_ASSIGN_OR_RETURN(Paths paths, connect_(setup));

    std::vector<std::shared_ptr<Communicator>> communicators;
    communicators.reserve(paths.size());
    const auto gpus =
        std::make_shared<std::vector<std::string>>(std::move(setup.gpus));
    const std::shared_ptr<void> epilogue = MakeEpilogue(clique, *gpus);
    for (size_t i = 0; i < paths.size(); ++i) {
      const int rank = meeting.local_ranks()[i];
      communicators.push_back(std::make_shared<GpuCommunicator>(
          *setup.devices[i],
          Site{rank, clique.options.timeout, clique.board, gpus,
               SharesContext(meeting, *gpus, rank), epilogue},
          clique.token, setup.holds[i], std::move(paths[i]),
          std::move(orders[i]), std::move(kernel_statuses[i])));
    }
    return communicators;
  }

 private:
  static bool SharesContext(const Meeting& meeting,
                            const std::vector<std::string>& gpus, int rank) {
    return std::ranges::any_of(meeting.members(), [&](const Member& member) {
      return member.is_in_this_process &&
             std::ranges::any_of(member.ranks, [&](int other) {
               return other != rank && gpus[other] == gpus[rank];
             });
    });
  }

  // NCCL's clean-up waits for the whole device, and holds up launches
  // meanwhile. Ranks of one context would stall if it met their next calls.
  static std::shared_ptr<void> MakeEpilogue(
      const CliqueSetup& clique, const std::vector<std::string>& gpus) {
    const bool has_nccl = !clique.platform_id.empty();
    if (!has_nccl ||
        std::ranges::none_of(clique.meeting.local_ranks(), [&](int rank) {
          return SharesContext(clique.meeting, gpus, rank);
        }))
      return nullptr;
    return {nullptr, [](void*) {
              // Our own threads launch nothing, and have other work to do.
              if (!IsBackgroundThread()) AwaitTeardowns();
            }};
  }

  const Connector connect_;
  const int num_devices_;
  const int max_ranks_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateBackend(Connector connect,
                                                       int max_ranks) {
  COTERIE_ASSIGN_OR_RETURN(const DriverInfo driver, LoadDriver());
  return std::make_unique<GpuBackend>(std::move(connect), driver.num_devices,
                                      max_ranks);
}

}  // namespace coterie::cuda
