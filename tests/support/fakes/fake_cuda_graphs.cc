#include "tests/support/fakes/fake_cuda_graphs.h"

#include <algorithm>

using coterie::fake::CpuGrid;
using coterie::fake::Enqueue;

struct CUuserObject_st {
  std::shared_ptr<void> object;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* parents,
                                    CUgraphEdgeData* edges, size_t* count) {
  std::fill_n(parents, *count, nullptr);
  *count = std::min(*count, node->parents.size());
  std::copy_n(node->parents.begin(), *count, parents);
  if (edges != nullptr) std::fill_n(edges, *count, CUgraphEdgeData{});
  return CUDA_SUCCESS;
}

CUresult cuGraphRemoveDependencies(CUgraph /*graph*/, const CUgraphNode* from,
                                   const CUgraphNode* to,
                                   const CUgraphEdgeData* /*edges*/,
                                   size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (std::erase(to[i]->parents, from[i]) == 0)
      return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec /*executable*/, CUstream /*stream*/) {
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return Enqueue(stream, [graph = executable->graph](CpuGrid& grid) {
    for (const CUgraphNode_st& node : graph->nodes) node.task(grid);
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer,
                            CUhostFn destroy, unsigned num_references,
                            unsigned flags) {
  if (num_references != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *object = new CUuserObject_st{{pointer, destroy}};
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned /*count*/) {
  delete object;
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object,
                                 unsigned /*count*/, unsigned /*flags*/) {
  graph->user_objects.push_back(object->object);
  return CUDA_SUCCESS;
}
