#include "runtime/cuda/backend/work.h"

#include "runtime/core/shape.h"

namespace coterie::cuda {

void Work::ListOutputs(int rank, int num_ranks,
                       std::vector<Block>& outputs) const {
  outputs.clear();
  const auto add = [&](Block block) {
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
    const Shape shape(call, lists, rank, num_ranks);
    if (Reduces(shape.operation())) {
      add(shape.Overwritten(rank));
    } else {
      for (int peer = 0; peer < num_ranks; ++peer) add(shape.Overwritten(peer));
    }
    add_receives(shape.transfers());
  }
  add_receives(transfers);
}

}  // namespace coterie::cuda
