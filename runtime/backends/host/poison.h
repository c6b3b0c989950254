#ifndef COTERIE_RUNTIME_BACKENDS_HOST_POISON_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_POISON_H_

#include "runtime/core/batch.h"

namespace coterie::host {

// Fills the outputs of a failed batch with all-one bits, which are a NaN in
// every float type. An input that is already in its place in an output is
// spared, since it is the right result. The failure must have been posted.
void PoisonOutputs(const Batch& batch, int rank, int num_ranks);

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_POISON_H_
