// Chooses the transport of a host clique, and builds its communicators.
#include "runtime/backends/cpu/host/host_backend.h"

#include <sched.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/cpu_communicator.h"
#include "runtime/backends/cpu/common/cpu_queue.h"
#include "runtime/backends/cpu/common/cpu_stream.h"
#include "runtime/backends/cpu/net/machine_memory.h"
#include "runtime/backends/cpu/net/net_connector.h"
#include "runtime/backends/cpu/shm/mapping.h"
#include "runtime/backends/cpu/shm/shm_connector.h"
#include "runtime/backends/cpu/shm/shm_memory.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/bootstrap/identity.h"

namespace coterie::cpu {
namespace {

constexpr int kMaxHostRanks = 4096;

// Returns how long a waiting rank spins before it yields. If every rank has a
// core, yielding could only hand the core to an unrelated thread for a whole
// time slice. Launchers often bind each rank to one core, so this counts the
// cores of all members together that run on this kernel.
absl::StatusOr<Duration> ChooseSpinTime(BootstrapGroup& bootstrap) {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof cores, &cores);
  COTERIE_ASSIGN_OR_RETURN(
      const auto masks,
      bootstrap.AllGather(
          "counting cores",
          std::string(reinterpret_cast<char*>(&cores), sizeof cores)));
  const std::vector<Member>& members = bootstrap.members();
  const absl::string_view kernel = KernelOf(
      std::ranges::find(members, true, &Member::is_on_this_machine)->machine);
  size_t num_ranks = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (KernelOf(members[i].machine) != kernel) continue;
    cpu_set_t theirs = {};
    masks[i].copy(reinterpret_cast<char*>(&theirs), sizeof theirs);
    CPU_OR(&cores, &cores, &theirs);
    num_ranks += members[i].ranks.size();
  }
  return std::chrono::microseconds(
      std::cmp_greater_equal(CPU_COUNT(&cores), num_ranks) ? 50 : 0);
}

absl::Status CheckRanksOnEachMachine(const Topology& topology) {
  for (const Topology::Device& machine : topology.devices()) {
    if (machine.ranks.size() <= shm::kMaxRanks) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("the backend host takes at most ", shm::kMaxRanks,
                     " ranks on one machine, but one machine has ",
                     machine.ranks.size(), ": ", FormatRanks(machine.ranks),
                     "; the option machine_name can divide it"));
  }
  return absl::OkStatus();
}

class HostBackend final : public Backend {
 public:
  int num_devices() const override { return 1; }
  int max_ranks() const override { return kMaxHostRanks; }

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
    setup.topology = std::make_shared<Topology>(Topology::OfCpus(bootstrap));
    COTERIE_RETURN_IF_ERROR(CheckRanksOnEachMachine(*setup.topology));
    const bool is_on_one_machine = setup.topology->num_machines() == 1;
    const size_t num_here = setup.faults->node_state().ranks().size();
    COTERIE_ASSIGN_OR_RETURN(
        const SharedMapping memory,
        bootstrap.ShareNewMemory("sharing buffers",
                                 is_on_one_machine
                                     ? shm::Segment::SizeFor(num_here)
                                     : net::MachineMemory::SizeFor(num_here)));
    COTERIE_ASSIGN_OR_RETURN(const Duration spin_time,
                             ChooseSpinTime(bootstrap));
    COTERIE_ASSIGN_OR_RETURN(std::vector<ConnectedRank> ranks,
                             is_on_one_machine
                                 ? shm::Connect(setup, memory, spin_time)
                                 : net::Connect(setup, memory, spin_time));

    std::vector<std::shared_ptr<Communicator>> communicators;
    for (size_t i = 0; i < ranks.size(); ++i) {
      const int rank = bootstrap.local_ranks()[i];
      const auto watch = std::make_shared<const KernelWatch>(
          std::make_shared<Coterie_KernelStatus>(), rank, bootstrap.num_ranks(),
          setup.timeout(), setup.faults->token());
      communicators.push_back(std::make_shared<CpuCommunicator>(
          setup, rank, std::move(ranks[i].transport),
          std::make_shared<ProgressEngine>(std::move(ranks[i].wire), rank,
                                           spin_time, setup.faults),
          watch,
          std::make_unique<shm::ShmMemory>(watch, setup.timeout(),
                                           is_on_one_machine)));
    }
    return communicators;
  }
};

}  // namespace

std::unique_ptr<Backend> CreateHostBackend() {
  return std::make_unique<HostBackend>();
}

}  // namespace coterie::cpu
