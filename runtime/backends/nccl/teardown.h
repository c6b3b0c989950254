// Ending an NCCL communicator can wait for the other ranks, for the device, and
// for every graph that holds its work. So it is done on a thread of its own.
#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_TEARDOWN_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_TEARDOWN_H_

#include <functional>

namespace coterie::nccl {

void StartTeardown(std::function<void()> teardown);

// Gives the teardowns under way a few seconds to end. It also runs at exit,
// where they would otherwise race with NCCL's and CUDA's own clean-up.
void AwaitTeardowns();

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_TEARDOWN_H_
