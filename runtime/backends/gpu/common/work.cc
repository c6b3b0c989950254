// Lists the outputs of a launch, so that a failure can poison them.
#include "runtime/backends/gpu/common/work.h"

#include "runtime/collective/collective_view.h"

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
  const auto add_receives = [&](absl::Span<const Transfer> list) {
    for (const Transfer& transfer : list) {
      if (!transfer.is_send) add({transfer.data, transfer.signature.bytes()});
    }
  };
  for (const Collective& call : collectives) {
    const CollectiveView view(call, lists, rank, num_ranks);
    if (Reduces(view.operation())) {
      add(view.Overwritten(rank));
    } else {
      for (int peer = 0; peer < num_ranks; ++peer) add(view.Overwritten(peer));
    }
    add_receives(view.transfers());
    add(view.FurtherOutput());
  }
  add_receives(transfers);
}

}  // namespace coterie::gpu
