// Keeps a captured graph a straight line. NCCL ties each of its kernels to its
// last one, past the nodes between them. Such an edge orders nothing new, but
// CUDA then replays the graph as branches. Where ranks share a context, one
// rank's branch can be stuck behind another's, which waits for it.
#ifndef COTERIE_RUNTIME_CUDA_BACKEND_GRAPH_SHORTCUTS_H_
#define COTERIE_RUNTIME_CUDA_BACKEND_GRAPH_SHORTCUTS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/cuda/backend/stream_order.h"

namespace coterie::cuda {

// Calls `enqueue`, which adds nodes to the stream's capture, and removes each
// edge into them that only skips along a line of nodes. It leaves off at a true
// branch, and where CUDA refuses, as it does for a graph that allocates memory.
absl::Status CaptureWithoutShortcuts(const StreamState& state,
                                     absl::FunctionRef<absl::Status()> enqueue);

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_BACKEND_GRAPH_SHORTCUTS_H_
