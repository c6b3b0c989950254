// The trial transfer that proves the mappings through which puts write.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_PUT_TRIAL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_PUT_TRIAL_H_

#include <cstddef>

#include "absl/status/status.h"
#include "runtime/base/deadline.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/symmetric_memory.h"
#include "runtime/cuda/device.h"

namespace coterie::gpu {

// Collective, with `device` current. Each rank writes a byte to every rank that
// its puts can reach, and all ranks get an error unless every byte arrives.
// From `offset` on, `memory` must have a zero byte for each rank.
absl::Status ProvePuts(BootstrapGroup& bootstrap, cuda::Device& device,
                       const SymmetricMemory& memory, size_t offset,
                       Duration timeout);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_PUT_TRIAL_H_
