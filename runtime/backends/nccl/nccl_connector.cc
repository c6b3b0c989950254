#include "runtime/backends/nccl/nccl_connector.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/backends/nccl/library.h"
#include "runtime/backends/nccl/nccl_path.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/meeting.h"
#include "runtime/cuda/backend/teardown.h"

namespace coterie::nccl {
namespace {

using NcclPaths = std::vector<std::unique_ptr<NcclPath>>;

// If one rank has one, all have.
Inheritance InheritanceOf(const CliqueSetup& setup, size_t local_index) {
  return setup.inheritances.empty() ? nullptr : setup.inheritances[local_index];
}

size_t MachineStateSize(const Meeting& meeting) {
  return MachineState::SizeFor(
      meeting.IsOnOneMachine()
          ? CallChecker::SharedTableSize(meeting.num_ranks())
          : 0);
}

// Does all that can fail on one member alone, before any rank waits inside
// NCCL. Gives the leader's unique id, and nothing on the other members.
absl::StatusOr<std::string> Prepare(const absl::StatusOr<Library>& library,
                                    const cuda::PathSetup& setup,
                                    SharedMapping shared_memory,
                                    NcclPaths& paths) {
  COTERIE_RETURN_IF_ERROR(library.status());
  COTERIE_RETURN_IF_ERROR(Comm::CheckEnvironment());
  const Meeting& meeting = setup.clique.meeting;
  COTERIE_ASSIGN_OR_RETURN(
      const auto machine,
      MachineState::Register(*setup.devices[0], std::move(shared_memory),
                             MachineStateSize(meeting)));
  for (size_t i = 0; i < setup.devices.size(); ++i) {
    COTERIE_ASSIGN_OR_RETURN(auto path,
                             NcclPath::Create(*library, setup, i, machine));
    paths.push_back(std::move(path));
  }
  if (!meeting.leads() || InheritanceOf(setup.clique, 0) != nullptr) return "";
  const cuda::DeviceScope scope(*setup.devices[0]);
  ncclUniqueId id = {};
  COTERIE_RETURN_IF_ERROR(
      library->ToStatus(library->ncclGetUniqueId(&id), "ncclGetUniqueId"));
  return std::string(id.internal, sizeof id.internal);
}

// A rank that fails raises the alarm, since NCCL would keep the others waiting
// for it until the deadline.
absl::Status ConnectAll(const CliqueSetup& setup, const NcclPaths& paths,
                        const std::string& id_bytes) {
  const Meeting& meeting = setup.meeting;
  ncclUniqueId id = {};
  if (id_bytes.size() != sizeof id.internal &&
      InheritanceOf(setup, 0) == nullptr) {
    return absl::DataLossError("the store holds a damaged NCCL id");
  }
  id_bytes.copy(id.internal, sizeof id.internal);

  std::vector<std::future<absl::Status>> connected;
  connected.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    connected.push_back(std::async(std::launch::async, [&, i] {
      absl::Status status = paths[i]->Connect(id, InheritanceOf(setup, i));
      // Giving up is no failure of this rank's, and must not hide the real one.
      if (absl::IsAborted(status) && meeting.IsAlarmRaised())
        return absl::OkStatus();
      if (!status.ok()) meeting.RaiseAlarm();
      return status;
    }));
  }
  absl::Status status;
  for (auto& result : connected) {
    while (result.wait_for(std::chrono::milliseconds(100)) !=
           std::future_status::ready) {
      if (std::ranges::any_of(paths, &NcclPath::IsStuck)) {
        status.Update(SlowConnectionError(setup.options.timeout));
        meeting.RaiseAlarm();
      }
      if (!meeting.IsAlarmRaised()) continue;
      for (const auto& path : paths) path->GiveUp();
    }
    status.Update(result.get());
  }
  return status;
}

}  // namespace

absl::StatusOr<cuda::Paths> Connect(cuda::PathSetup& setup) {
  Meeting& meeting = setup.clique.meeting;
  const absl::StatusOr<Library> library =
      LoadLibrary(setup.clique.options.nccl_library);
  COTERIE_ASSIGN_OR_RETURN(
      SharedMapping shared_memory,
      meeting.ShareNewMemory("sharing memory for NCCL's checks",
                             MachineStateSize(meeting)));
  NcclPaths paths;
  COTERIE_ASSIGN_OR_RETURN(
      const auto ids,
      meeting.AllGather(
          "preparing NCCL",
          Prepare(library, setup, std::move(shared_memory), paths)));
  absl::Status agreed =
      meeting.Agree("connecting NCCL", ConnectAll(setup.clique, paths, ids[0]));
  if (!agreed.ok()) {
    // The clique may go on without NCCL, whose clean-up waits for the whole
    // device.
    paths.clear();
    cuda::AwaitTeardowns();
    return agreed;
  }

  setup.clique.paths.push_back({"nccl", library->description, true});
  setup.clique.platform_id = ids[0];
  cuda::Paths connected;
  for (auto& path : paths) {
    path->MarkConnected();
    connected.push_back(std::move(path));
  }
  return connected;
}

}  // namespace coterie::nccl
