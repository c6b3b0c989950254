#include "tests/support/fakes/fake_cuda_graphs.h"

#include <algorithm>

using coterie::fake::CpuGrid;
using coterie::fake::Enqueue;

struct CUuserObject_st {
  std::shared_ptr<coterie::fake::UserObject> object;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;  // Its nodes are in running order.
};

namespace {

// Only a node that records an event can get parents that are newer than itself.
// Nothing waits for such a node, so it moves to just behind its last parent.
std::deque<CUgraphNode_st> InRunningOrder(const CUgraph_st& graph) {
  std::vector<const CUgraphNode_st*> order;
  for (const CUgraphNode_st& node : graph.nodes) {
    if (node.recorded_event == nullptr) order.push_back(&node);
  }
  for (const CUgraphNode_st& node : graph.nodes) {
    if (node.recorded_event == nullptr) continue;
    const auto last_parent = std::find_first_of(
        order.rbegin(), order.rend(), node.parents.begin(), node.parents.end());
    order.insert(last_parent.base(), &node);
  }
  std::deque<CUgraphNode_st> nodes;
  for (const CUgraphNode_st* node : order) nodes.push_back(*node);
  return nodes;
}

}  // namespace

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph,
                                   const CUgraphNode* parents, size_t count,
                                   CUevent event) {
  *node = &graph->nodes.emplace_back(CUgraphNode_st{
      .parents = {parents, parents + count}, .recorded_event = event});
  return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph /*graph*/, const CUgraphNode* from,
                                const CUgraphNode* to,
                                const CUgraphEdgeData* /*edges*/,
                                size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (std::ranges::count(to[i]->parents, from[i]) != 0)
      return CUDA_ERROR_INVALID_VALUE;
    to[i]->parents.push_back(from[i]);
  }
  return CUDA_SUCCESS;
}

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
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(
      InRunningOrder(*graph), graph->user_objects)};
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
  std::vector<coterie::fake::Task> tasks;
  for (const CUgraphNode_st& node : executable->graph->nodes) {
    if (node.awaited_event != nullptr) {
      tasks.push_back(coterie::fake::AwaitTask(node.awaited_event));
    } else if (node.recorded_event != nullptr) {
      tasks.push_back(coterie::fake::RecordTask(node.recorded_event));
    } else {
      tasks.push_back(node.task);
    }
  }
  // A replay keeps the graph's user objects.
  return Enqueue(stream, [graph = executable->graph,
                          tasks = std::move(tasks)](CpuGrid& grid) {
    for (const coterie::fake::Task& task : tasks) task(grid);
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer,
                            CUhostFn destroy, unsigned num_references,
                            unsigned flags) {
  if (num_references != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *object = new CUuserObject_st{
      std::make_shared<coterie::fake::UserObject>(pointer, destroy)};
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
