// Connects the ranks of a host clique to one shared segment.
#include "runtime/backends/cpu/shm/shm_backend.h"

#include <sched.h>

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/cpu_communicator.h"
#include "runtime/backends/cpu/common/cpu_queue.h"
#include "runtime/backends/cpu/common/cpu_stream.h"
#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/shm/mapping.h"
#include "runtime/backends/cpu/shm/shm_memory.h"
#include "runtime/backends/cpu/shm/shm_transport.h"
#include "runtime/backends/cpu/shm/shm_wire.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::cpu::shm {
namespace {

// Returns how long a waiting rank spins before it yields. If every rank has a
// core, yielding could only hand the core to an unrelated thread for a whole
// time slice. Launchers often bind each rank to one core, so this counts the
// cores of all members together.
absl::StatusOr<Duration> ChooseSpinTime(BootstrapGroup& bootstrap) {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof cores, &cores);
  COTERIE_ASSIGN_OR_RETURN(
      const auto masks,
      bootstrap.AllGather(
          "counting cores",
          std::string(reinterpret_cast<char*>(&cores), sizeof cores)));
  for (const std::string& mask : masks) {
    cpu_set_t theirs = {};
    mask.copy(reinterpret_cast<char*>(&theirs), sizeof theirs);
    CPU_OR(&cores, &cores, &theirs);
  }
  return std::chrono::microseconds(
      CPU_COUNT(&cores) >= bootstrap.num_ranks() ? 50 : 0);
}

class ShmBackend final : public Backend {
 public:
  int num_devices() const override { return 1; }
  int max_ranks() const override { return shm::kMaxRanks; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int /*device_ordinal*/) override {
    return std::make_unique<CpuStream>();
  }

  absl::StatusOr<std::unique_ptr<DeviceQueue>> CreateQueue(
      int /*device_ordinal*/, int num_marks) override {
    return cpu::CreateQueue(num_marks);
  }

  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(
      int /*device_ordinal*/, size_t size) override {
    return shm::Allocate(size);
  }

  absl::StatusOr<std::vector<std::shared_ptr<Communicator>>> Connect(
      CliqueSetup& setup) override {
    BootstrapGroup& bootstrap = setup.bootstrap;
    COTERIE_RETURN_IF_ERROR(bootstrap.CheckOnOneMachine("the backend host"));
    COTERIE_ASSIGN_OR_RETURN(
        const SharedMapping memory,
        bootstrap.ShareNewMemory("sharing buffers",
                                 Segment::SizeFor(bootstrap.num_ranks())));

    COTERIE_ASSIGN_OR_RETURN(const Duration spin_time,
                             ChooseSpinTime(bootstrap));

    std::vector<std::shared_ptr<Communicator>> communicators;
    for (const int rank : bootstrap.local_ranks()) {
      const WaitLimits limits = {spin_time, setup.timeout().get(),
                                 setup.faults->token()};
      const Endpoint endpoint = {Segment(memory, bootstrap.num_ranks()), rank,
                                 limits, setup.faults, setup.on_wait};
      const auto watch = std::make_shared<const KernelWatch>(
          std::make_shared<Coterie_KernelStatus>(), rank, bootstrap.num_ranks(),
          setup.timeout(), limits.token);
      communicators.push_back(std::make_shared<CpuCommunicator>(
          setup, rank,
          std::make_unique<ShmTransport>(endpoint, setup.options,
                                         bootstrap.CrossesProcesses()),
          std::make_shared<ProgressEngine>(
              std::make_unique<ShmWire>(endpoint.segment, rank), rank,
              spin_time, setup.faults),
          watch, std::make_unique<ShmMemory>(watch, setup.timeout())));
    }
    setup.topology = std::make_shared<Topology>(Topology::OfCpus(bootstrap));
    setup.paths.push_back(
        {"host", absl::StrCat("shared memory, ", InstructionSetName()), true});
    setup.has_peer_access = true;
    return communicators;
  }
};

}  // namespace

std::unique_ptr<Backend> CreateBackend() {
  return std::make_unique<ShmBackend>();
}

}  // namespace coterie::cpu::shm
