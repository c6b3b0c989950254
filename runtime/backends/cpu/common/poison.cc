// Fills every output of a failed batch with poison.
#include "runtime/backends/cpu/common/poison.h"

#include <atomic>
#include <cstring>

#include "runtime/collective/outputs.h"

namespace coterie::cpu {

void PoisonOutputs(const Batch& batch, int rank, int num_ranks) {
  // Pairs with the fence in RunDirectly (shm/algorithms/direct.cc): a rank that
  // reads this poison then sees the failure.
  std::atomic_thread_fence(std::memory_order_release);
  ForEachOutput(batch, rank, num_ranks, [](ByteSpan block) {
    if (block.size != 0) std::memset(block.data, 0xff, block.size);
  });
}

}  // namespace coterie::cpu
