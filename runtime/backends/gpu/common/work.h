// What a GPU transport is asked to run.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_WORK_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_WORK_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "runtime/collective/batch.h"

namespace coterie::gpu {

// The collectives and transfers of a Batch, or some of them. It points into the
// batch, and owns nothing.
struct Work {
  // Replaces `outputs` with the memory that the work overwrites on `rank`.
  // Adjoining blocks are merged.
  void ListOutputs(int rank, int num_ranks,
                   std::vector<ByteSpan>& outputs) const;

  absl::Span<const Collective> collectives;
  // The collectives' lists of blocks and transfers. It may be null if no
  // collective has a list.
  const Lists* lists;
  absl::Span<const Transfer> transfers;
  uint64_t thunk_tag = 0;       // Names a program's step. See ThunkLabel.
  bool is_captured = false;     // Whether a CUDA graph is capturing the work.
  Duration timeout = kForever;  // See Batch::timeout.
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_WORK_H_
