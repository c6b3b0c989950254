// Connects the ranks of a host clique to one shared segment.
#include "runtime/backends/cpu/shm/shm_connector.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/shm/shm_transport.h"
#include "runtime/backends/cpu/shm/shm_wire.h"

namespace coterie::cpu::shm {

std::vector<ConnectedRank> Connect(CliqueSetup& setup,
                                   const SharedMapping& memory,
                                   Duration spin_time) {
  const BootstrapGroup& bootstrap = setup.bootstrap;
  const Segment segment(memory, bootstrap.num_ranks());
  const WaitLimits limits = {spin_time, setup.timeout().get(),
                             setup.faults->token()};
  std::vector<ConnectedRank> ranks;
  for (const int rank : bootstrap.local_ranks()) {
    ranks.push_back(
        {std::make_unique<ShmTransport>(
             Endpoint{segment, rank, limits, setup.faults, setup.on_wait},
             setup.options, bootstrap.CrossesProcesses()),
         std::make_unique<ShmWire>(segment, rank)});
  }
  setup.paths.push_back(
      {"host", absl::StrCat("shared memory, ", InstructionSetName()), true});
  setup.has_peer_access = true;
  return ranks;
}

}  // namespace coterie::cpu::shm
