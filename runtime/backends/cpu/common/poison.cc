// Finds every output of a failed batch, and fills it with poison.
#include "runtime/backends/cpu/common/poison.h"

#include <atomic>
#include <cstring>

#include "runtime/collective/collective_view.h"

namespace coterie::cpu {
namespace {

void FillWithPoison(ByteSpan block) {
  if (block.size != 0) std::memset(block.data, 0xff, block.size);
}

}  // namespace

void PoisonOutputs(const Batch& batch, int rank, int num_ranks) {
  // Pairs with the fence in RunDirectly (shm/algorithms/direct.cc): a rank that
  // reads this poison then sees the failure.
  std::atomic_thread_fence(std::memory_order_release);
  for (const Collective& call : batch.collectives) {
    const CollectiveView view(call, &batch.lists, rank, num_ranks);
    for (int peer = 0; peer < num_ranks; ++peer)
      FillWithPoison(view.Overwritten(peer));
    FillWithPoison(view.FurtherOutput());
  }
  for (const auto* transfers : {&batch.lists.transfers, &batch.transfers}) {
    for (const Transfer& transfer : *transfers) {
      if (!transfer.is_send)
        FillWithPoison({transfer.data, transfer.signature.bytes()});
    }
  }
  for (const OneSided& call : batch.one_sided) {
    if (call.is_wait()) FillWithPoison({call.to, call.size});
  }
  for (const LocalCopy& copy : batch.copies)
    FillWithPoison({copy.to, copy.size});
  for (const ByteSpan& output : batch.dependent_outputs) FillWithPoison(output);
}

}  // namespace coterie::cpu
