// Reads and edits the edges of a graph while it is being captured.
#ifndef COTERIE_RUNTIME_CUDA_GRAPH_NODES_H_
#define COTERIE_RUNTIME_CUDA_GRAPH_NODES_H_

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "runtime/cuda/driver.h"

namespace coterie::cuda {

using GraphNodes = absl::InlinedVector<CUgraphNode, 4>;

// The nodes that the capturing stream's next node will wait for.
absl::StatusOr<GraphNodes> LastNodes(CUstream stream);

// Makes the capturing stream's next node wait for `nodes` too.
absl::Status MakeCaptureFollow(CUstream stream, GraphNodes nodes);

// Makes `node`, which waits for `old_parents`, wait for `new_parents`. Those
// must come after the old ones.
absl::Status MoveBehind(CUgraph graph, CUgraphNode node,
                        const GraphNodes& old_parents,
                        const GraphNodes& new_parents);

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_GRAPH_NODES_H_
