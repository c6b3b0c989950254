// A graph of the fake driver. It runs its nodes one by one, each as soon as its
// parents have run, and otherwise in the order of their capture.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_GRAPHS_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_GRAPHS_H_

#include <cuda.h>

#include <deque>
#include <memory>
#include <vector>

#include "tests/support/fakes/fake_cuda.h"

struct CUgraphNode_st {
  coterie::fake::Task task;
  std::vector<CUgraphNode> parents;
  // In place of a task. CUDA resolves both when the graph is launched.
  CUevent awaited_event = nullptr;
  CUevent recorded_event = nullptr;
};

namespace coterie::fake {

// The payload of a CUuserObject, which graphs and their replays share.
class UserObject {
 public:
  UserObject(void* pointer, CUhostFn destroy)
      : pointer_(pointer), destroy_(destroy) {}
  UserObject(const UserObject&) = delete;
  ~UserObject() { destroy_(pointer_); }

 private:
  void* const pointer_;
  const CUhostFn destroy_;
};

}  // namespace coterie::fake

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<coterie::fake::UserObject>> user_objects;
};

namespace coterie::fake {

// The task that waits for the event's latest record, as of now.
Task AwaitTask(CUevent event);
// Records the event anew, and gives the task that completes it.
Task RecordTask(CUevent event);

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_GRAPHS_H_
