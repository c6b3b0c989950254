// Creates the NCCL communicators of a clique, on all ranks or on none.
#include "runtime/backends/gpu/nccl/nccl_connector.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/backends/gpu/common/trial_result.h"
#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/backends/gpu/nccl/nccl_transport.h"
#include "runtime/backends/gpu/nccl/proven_gpus.h"
#include "runtime/base/status_macros.h"
#include "runtime/base/thread_task.h"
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

// NCCL allocates the buffers of its connections, which are most of its memory,
// when it first uses them. A clique whose small calls go to `peer` puts that
// off if its rules give NCCL no call, or if NCCL has already worked between its
// GPUs.
Trial TrialNeeded(const Library& library, const CliqueSetup& setup) {
  if (!IsBackedByPeer(setup)) return Trial::kAllReduce;
  const Topology& topology = *setup.topology;
  const bool is_safe = topology.HasOneGpu()
                           ? !setup.options.NamesAlgorithmOf("nccl", topology)
                           : IsProven(library, topology);
  return is_safe ? Trial::kSendToSelf : Trial::kAllReduce;
}

// `offers` are the members' results of Prepare. Their processes may have seen
// different earlier trials, so one member's need decides for all.
Trial TrialOfAll(const std::vector<std::string>& offers) {
  const bool needs_none = std::ranges::all_of(offers, [](const auto& offer) {
    return offer.starts_with(static_cast<char>(Trial::kSendToSelf));
  });
  return needs_none ? Trial::kSendToSelf : Trial::kAllReduce;
}

// Does everything that can fail on one member alone, before any rank waits
// inside NCCL. Returns one byte with the Trial that this member needs. On the
// leader, the unique id follows it.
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
  std::string offer(1, static_cast<char>(TrialNeeded(*library, setup.clique)));
  if (!bootstrap.leads() || SplitHandleOf(setup.clique, 0) != nullptr)
    return offer;
  const cuda::DeviceScope scope(*setup.devices[0]);
  ncclUniqueId id = {};
  COTERIE_RETURN_IF_ERROR(
      library->ToStatus(library->ncclGetUniqueId(&id), "ncclGetUniqueId"));
  return offer.append(id.internal, sizeof id.internal);
}

// Connects the local ranks, each on its own thread. A rank that fails signals
// that through a flag in the store, which makes all members give
// up. Otherwise NCCL would keep them waiting for that rank until the deadline.
absl::Status ConnectAll(const CliqueSetup& setup,
                        const NcclTransports& transports,
                        const std::string& id_bytes, Trial trial) {
  const BootstrapGroup& bootstrap = setup.bootstrap;
  ncclUniqueId id = {};
  if (id_bytes.size() != sizeof id.internal &&
      SplitHandleOf(setup, 0) == nullptr) {
    return absl::DataLossError("the store holds a damaged NCCL id");
  }
  id_bytes.copy(id.internal, sizeof id.internal);

  const auto connect = [&](size_t i) {
    absl::Status status =
        transports[i]->Connect(id, SplitHandleOf(setup, i), trial);
    // A rank that gave up because of that signal has not failed itself, and
    // must not hide the real failure.
    if (absl::IsAborted(status) && bootstrap.IsFailureSignalled())
      return absl::OkStatus();
    if (!status.ok()) bootstrap.SignalFailure();
    return status;
  };
  absl::Status status;
  std::vector<ThreadTask<absl::Status>> tasks;
  tasks.reserve(transports.size());
  for (size_t i = 0; i < transports.size(); ++i) {
    auto task = ThreadTask<absl::Status>::Start("coterie-connect",
                                                [&, i] { return connect(i); });
    if (!task.ok()) {
      status = task.status();
      bootstrap.SignalFailure();
      break;
    }
    tasks.push_back(*std::move(task));
  }
  for (auto& task : tasks) {
    while (!task.Await(std::chrono::milliseconds(100))) {
      if (std::ranges::any_of(transports, &NcclTransport::IsStuck)) {
        status.Update(SlowConnectionError(setup.timeout().get()));
        bootstrap.SignalFailure();
      }
      if (!bootstrap.IsFailureSignalled()) continue;
      for (const auto& transport : transports) transport->GiveUp();
    }
    status.Update(task.TakeResult());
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
      const auto offers,
      bootstrap.AllGather(
          "preparing NCCL",
          Prepare(library, setup, std::move(shared_memory), transports)));
  const std::string id(absl::ClippedSubstr(offers[0], 1));
  const Trial trial = TrialOfAll(offers);
  absl::Status agreed =
      gpu::AgreeOnTrial(bootstrap, "connecting NCCL",
                        ConnectAll(setup.clique, transports, id, trial));
  if (!agreed.ok()) {
    // The clique may go on without NCCL. NCCL's teardown waits for the whole
    // device, so it must finish before the clique launches anything.
    transports.clear();
    gpu::AwaitTeardowns();
    return agreed;
  }

  if (trial == Trial::kAllReduce) NoteProven(*library, *setup.clique.topology);
  setup.clique.paths.push_back({"nccl", library->description, true});
  setup.clique.platform_id = id;
  gpu::Transports connected;
  for (auto& transport : transports) {
    transport->MarkConnected();
    connected.push_back(std::move(transport));
  }
  return connected;
}

}  // namespace coterie::nccl
