// The transport that hands each call to `peer` or to NCCL.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTED_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTED_TRANSPORT_H_

#include <memory>

#include "runtime/backends/gpu/common/transport.h"

namespace coterie::router {

// Puts one rank's two transports behind a single interface. Each call goes to
// the transport of the algorithm that the AlgorithmTable chooses for it.
std::unique_ptr<gpu::Transport> MakeRoutedTransport(
    std::unique_ptr<gpu::Transport> peer, std::unique_ptr<gpu::Transport> nccl,
    const CliqueSetup& setup);

}  // namespace coterie::router

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_ROUTER_ROUTED_TRANSPORT_H_
