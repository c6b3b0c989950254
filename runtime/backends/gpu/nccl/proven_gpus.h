// Remembers between which GPUs NCCL has passed a trial transfer in this
// process, so that later cliques on those GPUs need not connect it at once.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_PROVEN_GPUS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_PROVEN_GPUS_H_

#include "runtime/backends/gpu/nccl/library.h"
#include "runtime/bootstrap/topology.h"

namespace coterie::nccl {

// Both functions are thread-safe.
void NoteProven(const Library& library, const Topology& topology);

// Whether one earlier trial of `library` covered all the GPUs of `topology`.
bool IsProven(const Library& library, const Topology& topology);

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_PROVEN_GPUS_H_
