// Lists the memory that calls overwrite, which a failure must poison.
#ifndef COTERIE_RUNTIME_COLLECTIVE_OUTPUTS_H_
#define COTERIE_RUNTIME_COLLECTIVE_OUTPUTS_H_

#include "absl/types/span.h"
#include "runtime/collective/batch.h"
#include "runtime/collective/collective_view.h"

namespace coterie {

// Each of these functions gives `visit` a ByteSpan for each block that its
// first argument overwrites on one rank. A block may be empty.

template <typename Visitor>
void ForEachOutput(absl::Span<const Transfer> transfers, const Visitor& visit) {
  for (const Transfer& transfer : transfers) {
    if (!transfer.is_send)
      visit(ByteSpan{transfer.data, transfer.signature.bytes()});
  }
}

template <typename Visitor>
void ForEachOutput(const CollectiveView& view, const Visitor& visit) {
  if (Reduces(view.operation())) {
    visit(view.Overwritten(view.rank()));
  } else {
    for (int peer = 0; peer < view.num_ranks(); ++peer)
      visit(view.Overwritten(peer));
  }
  ForEachOutput(view.transfers(), visit);
  visit(view.FurtherOutput());
}

template <typename Visitor>
void ForEachOutput(const Batch& batch, int rank, int num_ranks,
                   const Visitor& visit) {
  for (const Collective& call : batch.collectives)
    ForEachOutput(CollectiveView(call, &batch.lists, rank, num_ranks), visit);
  ForEachOutput(batch.transfers, visit);
  for (const LocalCopy& copy : batch.copies)
    visit(ByteSpan{copy.to, copy.size});
  for (const OneSided& call : batch.one_sided) {
    if (call.is_wait()) visit(ByteSpan{call.to, call.size});
  }
  for (const ByteSpan& output : batch.dependent_outputs) visit(output);
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_OUTPUTS_H_
