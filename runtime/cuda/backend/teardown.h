// Ending an NCCL communicator can wait for the other ranks, for the device, and
// for every graph that holds its work. So it is done on a thread of its own.
#ifndef COTERIE_RUNTIME_CUDA_BACKEND_TEARDOWN_H_
#define COTERIE_RUNTIME_CUDA_BACKEND_TEARDOWN_H_

#include <functional>

namespace coterie::cuda {

// Once IsTooLateForNccl this does nothing, unless it `ends_a_kernel`, for which
// exit would wait for ever.
void StartTeardown(std::function<void()> teardown, bool ends_a_kernel = false);

// Gives the teardowns under way a few seconds to end.
void AwaitTeardowns();

// Whether one is under way, and the latest began within those few seconds. A
// graph can hold one up for ever.
bool IsTeardownExpectedToEnd();

// Makes exit run the exit hooks, and await the teardowns that they start, ahead
// of the handlers that NCCL and CUDA have registered by now.
void PutTeardownsFirstAtExit();

// Whether exit is past the hooks, so that NCCL may be destroying its statics.
bool IsTooLateForNccl();

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_BACKEND_TEARDOWN_H_
