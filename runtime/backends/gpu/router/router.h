// The backend `cuda`, which routes each call to `peer` or to NCCL.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTER_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTER_H_

#include "runtime/backends/gpu/common/transport.h"

namespace coterie::router {

// Returns the Connector of the backend `cuda`. Each call goes to `peer` or to
// `nccl`, as the AlgorithmTable says. If either transport fails to connect on
// any rank, all ranks use only the other transport, unless the cause is a
// timeout. Over links that NCCL would not use for peer access, `peer` is tried
// only if the user names one of its algorithms, or if NCCL fails.
gpu::Connector Between(gpu::Connector peer, gpu::Connector nccl);

}  // namespace coterie::router

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTER_H_
