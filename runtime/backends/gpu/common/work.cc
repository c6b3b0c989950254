// Lists the outputs of a launch, so that a failure can poison them.
#include "runtime/backends/gpu/common/work.h"

#include "runtime/collective/outputs.h"

namespace coterie::gpu {

void Work::ListOutputs(int rank, int num_ranks,
                       std::vector<ByteSpan>& outputs) const {
  outputs.clear();
  const auto add = [&](ByteSpan block) {
    if (block.size == 0) return;
    if (!outputs.empty() &&
        outputs.back().data + outputs.back().size == block.data) {
      outputs.back().size += block.size;
    } else {
      outputs.push_back(block);
    }
  };
  for (const Collective& call : collectives)
    ForEachOutput(CollectiveView(call, lists, rank, num_ranks), add);
  ForEachOutput(transfers, add);
}

}  // namespace coterie::gpu
