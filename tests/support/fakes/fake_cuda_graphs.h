// A graph of the fake driver. It runs its nodes in the order of their capture,
// which is one that its edges allow.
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
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<void>> user_objects;
};

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_GRAPHS_H_
