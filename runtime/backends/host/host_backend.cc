#include "runtime/backends/host/host_backend.h"

#include <sched.h>

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/host/host_communicator.h"
#include "runtime/backends/host/host_queue.h"
#include "runtime/backends/host/host_stream.h"
#include "runtime/backends/host/mapping.h"
#include "runtime/backends/host/reduce.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/meeting.h"

namespace coterie::host {
namespace {

// With a core for each rank, yielding could only hand it to an unrelated
// thread, for a whole time slice. Launchers often bind each rank to one core,
// so it is the cores of all members together that count.
absl::StatusOr<Duration> ChooseSpinTime(Meeting& meeting) {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof cores, &cores);
  COTERIE_ASSIGN_OR_RETURN(
      const auto masks,
      meeting.AllGather(
          "counting cores",
          std::string(reinterpret_cast<char*>(&cores), sizeof cores)));
  for (const std::string& mask : masks) {
    cpu_set_t theirs = {};
    mask.copy(reinterpret_cast<char*>(&theirs), sizeof theirs);
    CPU_OR(&cores, &cores, &theirs);
  }
  return std::chrono::microseconds(
      CPU_COUNT(&cores) >= meeting.num_ranks() ? 50 : 0);
}

class HostBackend final : public Backend {
 public:
  int num_devices() const override { return 1; }
  int max_ranks() const override { return host::kMaxRanks; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int /*device_ordinal*/) override {
    return HostStream::Create();
  }

  absl::StatusOr<std::unique_ptr<DeviceQueue>> CreateQueue(
      int /*device_ordinal*/, int num_marks) override {
    return host::CreateQueue(num_marks);
  }

  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(
      int /*device_ordinal*/, size_t size) override {
    return host::Allocate(size);
  }

  absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& setup) override {
    Meeting& meeting = setup.meeting;
    COTERIE_RETURN_IF_ERROR(meeting.CheckOnOneMachine("the backend host"));
    COTERIE_ASSIGN_OR_RETURN(
        const SharedMapping memory,
        meeting.ShareNewMemory("sharing buffers",
                               Segment::SizeFor(meeting.num_ranks())));

    COTERIE_ASSIGN_OR_RETURN(const Duration spin_time, ChooseSpinTime(meeting));

    std::vector<std::shared_ptr<Communicator>> communicators;
    for (const int rank : meeting.local_ranks()) {
      communicators.push_back(std::make_shared<HostCommunicator>(
          Endpoint{Segment(memory, meeting.num_ranks()),
                   rank,
                   {spin_time, setup.options.timeout, setup.token},
                   setup.board},
          setup.options, setup.thunk_names));
    }
    setup.paths.push_back(
        {"host", absl::StrCat("shared memory, ", InstructionSetName()), true});
    setup.has_peer_access = true;
    return communicators;
  }
};

}  // namespace

std::unique_ptr<Backend> CreateBackend() {
  return std::make_unique<HostBackend>();
}

}  // namespace coterie::host
