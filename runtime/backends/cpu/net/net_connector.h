// Connects the CPU ranks of a clique that spans machines.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_CONNECTOR_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_CONNECTOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/cpu/common/connected_rank.h"

namespace coterie::cpu::net {

// A step of Backend::Connect, which every member must take. `setup.topology`
// must be set already. `memory` has MachineMemory::SizeFor bytes, and
// `spin_time` is as in WaitLimits.
absl::StatusOr<std::vector<ConnectedRank>> Connect(CliqueSetup& setup,
                                                   const SharedMapping& memory,
                                                   Duration spin_time);

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_CONNECTOR_H_
