#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_CALL_CHECKER_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_CALL_CHECKER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/nccl/comm.h"
#include "runtime/backends/nccl/kernels/signatures.h"
#include "runtime/core/batch.h"
#include "runtime/core/thunk_label.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/pinned.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::nccl {

// Compares the ranks' calls, which NCCL does not. NCCL carries their signatures
// and a kernel compares them, so graph replays are checked too.
class CallChecker {
 public:
  static constexpr size_t kMaxTransfers = 16384;  // In one group.

  static absl::StatusOr<std::unique_ptr<CallChecker>> Create(
      cuda::Device& device, int rank, int num_ranks);

  // Goes before the collective.
  absl::Status EnqueueCheck(Comm& comm, const Signature& signature,
                            uint64_t thunk_tag, CUstream stream);

  // Enqueues the transfers too. A signature travels just ahead of its data,
  // since the other side may group its transfers differently.
  absl::Status EnqueueChecked(Comm& comm, absl::Span<const Transfer> transfers,
                              uint64_t thunk_tag, CUstream stream) const;

  // Thread-safe.
  absl::Status FindMismatch(const ThunkNames& thunk_names) const;

 private:
  CallChecker() = default;

  Signature* own() const {
    return reinterpret_cast<Signature*>(scratch_->data());
  }
  Signature* received() const { return own() + kMaxTransfers; }

  int rank_ = 0;
  int num_ranks_ = 0;
  uint64_t num_collectives_ = 0;
  std::unique_ptr<cuda::VirtualMemory> scratch_;
  cuda::Pinned<MismatchReport> report_;
  cuda::Kernel<PostParams> post_;
  cuda::Kernel<CompareParams> compare_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_CALL_CHECKER_H_
