// Connects the CPU ranks of a clique that is on one machine.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_CONNECTOR_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_CONNECTOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/cpu/common/connected_rank.h"

namespace coterie::cpu::shm {

// A step of Backend::Connect, which every member must take. `memory` has
// Segment::SizeFor bytes, and `spin_time` is as in WaitLimits.
std::vector<ConnectedRank> Connect(CliqueSetup& setup,
                                   const SharedMapping& memory,
                                   Duration spin_time);

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_CONNECTOR_H_
