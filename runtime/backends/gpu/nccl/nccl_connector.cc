// Creates the NCCL communicators of a clique, on all ranks or on none.
#include "runtime/backends/gpu/nccl/nccl_connector.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/backends/gpu/common/trial_result.h"
#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/backends/gpu/nccl/nccl_transport.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::nccl {
namespace {

using NcclTransports = std::vector<std::unique_ptr<NcclTransport>>;

// Returns the rank's communicator from a parent clique's split, or null. Either
// every rank has such a communicator, or no rank does.
std::shared_ptr<SplitHandle> SplitHandleOf(const CliqueSetup& setup,
                                           size_t local_index) {
  return setup.split_handles.empty() ? nullptr
                                     : setup.split_handles[local_index];
}

size_t MachineStateSize(const BootstrapGroup& bootstrap) {
  return MachineState::SizeFor(
      bootstrap.IsOnOneMachine()
          ? CallChecker::SharedTableSize(bootstrap.num_ranks())
          : 0);
}

// Does everything that can fail on one member alone, before any rank waits
// inside NCCL. Returns the unique id on the leader, and an empty string on the
// other members.
absl::StatusOr<std::string> Prepare(const absl::StatusOr<Library>& library,
                                    const gpu::TransportSetup& setup,
                                    SharedMapping shared_memory,
                                    NcclTransports& transports) {
  COTERIE_RETURN_IF_ERROR(library.status());
  COTERIE_RETURN_IF_ERROR(Comm::CheckSettings(*library));
  const BootstrapGroup& bootstrap = setup.clique.bootstrap;
  COTERIE_ASSIGN_OR_RETURN(
      const auto machine,
      MachineState::Register(*setup.devices[0], std::move(shared_memory),
                             MachineStateSize(bootstrap)));
  for (size_t i = 0; i < setup.devices.size(); ++i) {
    COTERIE_ASSIGN_OR_RETURN(
        auto transport, NcclTransport::Create(*library, setup, i, machine));
    transports.push_back(std::move(transport));
  }
  if (!bootstrap.leads() || SplitHandleOf(setup.clique, 0) != nullptr)
    return "";
  const cuda::DeviceScope scope(*setup.devices[0]);
  ncclUniqueId id = {};
  COTERIE_RETURN_IF_ERROR(
      library->ToStatus(library->ncclGetUniqueId(&id), "ncclGetUniqueId"));
  return std::string(id.internal, sizeof id.internal);
}

// Connects the local ranks, each on its own thread. A rank that fails signals
// that through a flag in the store, which makes all members give
// up. Otherwise NCCL would keep them waiting for that rank until the deadline.
absl::Status ConnectAll(const CliqueSetup& setup,
                        const NcclTransports& transports,
                        const std::string& id_bytes) {
  const BootstrapGroup& bootstrap = setup.bootstrap;
  ncclUniqueId id = {};
  if (id_bytes.size() != sizeof id.internal &&
      SplitHandleOf(setup, 0) == nullptr) {
    return absl::DataLossError("the store holds a damaged NCCL id");
  }
  id_bytes.copy(id.internal, sizeof id.internal);

  std::vector<std::future<absl::Status>> connected;
  connected.reserve(transports.size());
  for (size_t i = 0; i < transports.size(); ++i) {
    connected.push_back(std::async(std::launch::async, [&, i] {
      absl::Status status = transports[i]->Connect(id, SplitHandleOf(setup, i));
      // A rank that gave up because of that signal has not failed itself, and
      // must not hide the real failure.
      if (absl::IsAborted(status) && bootstrap.IsFailureSignalled())
        return absl::OkStatus();
      if (!status.ok()) bootstrap.SignalFailure();
      return status;
    }));
  }
  absl::Status status;
  for (auto& result : connected) {
    while (result.wait_for(std::chrono::milliseconds(100)) !=
           std::future_status::ready) {
      if (std::ranges::any_of(transports, &NcclTransport::IsStuck)) {
        status.Update(SlowConnectionError(setup.timeout().get()));
        bootstrap.SignalFailure();
      }
      if (!bootstrap.IsFailureSignalled()) continue;
      for (const auto& transport : transports) transport->GiveUp();
    }
    status.Update(result.get());
  }
  return status;
}

}  // namespace

absl::StatusOr<gpu::Transports> Connect(gpu::TransportSetup& setup) {
  BootstrapGroup& bootstrap = setup.clique.bootstrap;
  const absl::StatusOr<Library> library =
      LoadLibrary(setup.clique.options.nccl_library);
  COTERIE_ASSIGN_OR_RETURN(
      SharedMapping shared_memory,
      bootstrap.ShareNewMemory("sharing memory for NCCL's checks",
                               MachineStateSize(bootstrap)));
  NcclTransports transports;
  COTERIE_ASSIGN_OR_RETURN(
      const auto ids,
      bootstrap.AllGather(
          "preparing NCCL",
          Prepare(library, setup, std::move(shared_memory), transports)));
  absl::Status agreed =
      gpu::AgreeOnTrial(bootstrap, "connecting NCCL",
                        ConnectAll(setup.clique, transports, ids[0]));
  if (!agreed.ok()) {
    // The clique may go on without NCCL. NCCL's teardown waits for the whole
    // device, so it must finish before the clique launches anything.
    transports.clear();
    gpu::AwaitTeardowns();
    return agreed;
  }

  setup.clique.paths.push_back({"nccl", library->description, true});
  setup.clique.platform_id = ids[0];
  gpu::Transports connected;
  for (auto& transport : transports) {
    transport->MarkConnected();
    connected.push_back(std::move(transport));
  }
  return connected;
}

}  // namespace coterie::nccl
