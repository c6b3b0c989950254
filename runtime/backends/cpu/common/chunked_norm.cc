// Implements ChunkedNorm.
#include "runtime/backends/cpu/common/chunked_norm.h"

#include <algorithm>
#include <cstdint>

#include "runtime/backends/cpu/common/normalize.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu {
namespace {

// A chunk holds the longest row, and fits in the second-level cache.
constexpr uint64_t kNormChunkSize = RmsNorm::kMaxRowSize;

}  // namespace

Collective ChunkedNorm::FirstChunkOf(const Collective& call) {
  const Signature& whole = call.signature;
  const uint64_t size =
      std::min(whole.bytes(), RoundDown(kNormChunkSize, whole.row_size()));
  return {{size / SizeOf(whole.type), Operation::kAllReduce, whole.type}};
}

Route ChunkedNorm::Explain(const Collective& call, Route route) {
  if (Normalizes(call.signature.operation))
    route.reason.insert(0, "CPUs sum the rows in chunks, as all-reduces. ");
  return route;
}

absl::Status ChunkedNorm::Run(const CollectiveView& view,
                              AllReduce all_reduce) {
  if (sums_.empty()) sums_.resize(kNormChunkSize);
  const RmsNorm& norm = view.norm();
  const uint64_t rows_per_chunk = kNormChunkSize / norm.row_size;
  Collective chunk = FirstChunkOf(view.call());
  chunk.recv = sums_.data();
  // Even an empty call has one chunk, in which the ranks compare signatures.
  uint64_t row = 0;
  do {
    const uint64_t num_rows = std::min(rows_per_chunk, view.num_rows() - row);
    chunk.signature.count = num_rows * norm.hidden_size;
    chunk.send = view.call().send + row * norm.row_size;
    COTERIE_RETURN_IF_ERROR(all_reduce(
        CollectiveView(chunk, nullptr, view.rank(), view.num_ranks())));
    NormalizeRows(chunk.signature.type, norm.From(row), sums_.data(), num_rows);
    row += num_rows;
  } while (row < view.num_rows());
  return absl::OkStatus();
}

}  // namespace coterie::cpu
