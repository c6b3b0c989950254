#include "runtime/backends/host/host_backend.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/host/host_communicator.h"
#include "runtime/backends/host/host_stream.h"
#include "runtime/backends/host/reduce.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/meeting.h"

namespace coterie::host {
namespace {

class HostBackend final : public Backend {
 public:
  int num_devices() const override { return 1; }
  int max_ranks() const override { return host::kMaxRanks; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int /*device_ordinal*/) override {
    return HostStream::Create();
  }

  absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& setup) override {
    Meeting& meeting = setup.meeting;
    COTERIE_RETURN_IF_ERROR(meeting.CheckOnOneMachine("the backend host"));
    COTERIE_ASSIGN_OR_RETURN(
        const SharedMapping memory,
        meeting.ShareNewMemory("sharing buffers",
                               Segment::SizeFor(meeting.num_ranks())));

    std::vector<std::shared_ptr<Communicator>> communicators;
    for (const int rank : meeting.local_ranks()) {
      communicators.push_back(std::make_shared<HostCommunicator>(
          Endpoint{Segment(memory, meeting.num_ranks()), rank,
                   setup.options.timeout, setup.token},
          setup.options.algorithm));
    }
    setup.paths.push_back(
        {"host", absl::StrCat("shared memory, ", InstructionSetName()), true});
    return communicators;
  }
};

}  // namespace

std::unique_ptr<Backend> CreateBackend() {
  return std::make_unique<HostBackend>();
}

}  // namespace coterie::host
