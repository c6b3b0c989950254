// Runs puts, signals and waits for signals among CPU ranks.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_ONE_SIDED_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_ONE_SIDED_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/backends/cpu/shm/segment.h"
#include "runtime/collective/one_sided.h"

namespace coterie::cpu::shm {

// Runs the calls in their order, and stops at a wait that fails.
absl::Status RunOneSided(const Endpoint& endpoint,
                         absl::Span<const OneSided> calls);

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_ONE_SIDED_H_
