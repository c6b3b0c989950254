// Tests a new multicast object with a real store and a real reduction.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_PROOF_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_PROOF_H_

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backends/gpu/common/kernels/multicast_proof.h"
#include "runtime/cuda/cuda_event.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/pinned.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::gpu {

using MulticastProofKernel = cuda::Kernel<MulticastProofParams>;

absl::StatusOr<MulticastProofKernel> LoadMulticastProof(cuda::Device& device);

// One rank's part in the test. It uses scratch memory of its own, which the
// caller binds to the object beside the user's range. The caller calls Prepare,
// Transfer and Check in that order, with the device current, and with a barrier
// among the ranks between them. One thread at a time.
class MulticastProof {
 public:
  // Waits until `has_ended` returns true, or else returns why it has given up.
  using Wait = absl::FunctionRef<absl::Status(absl::FunctionRef<bool()>)>;

  MulticastProof(cuda::Device& device, int rank, int num_ranks)
      : device_(device), rank_(rank), num_ranks_(num_ranks) {}

  // Allocates and fills at least `size` bytes of scratch memory.
  absl::Status Prepare(size_t size, Wait wait);
  // `multicast` is the multicast address of the scratch memory.
  absl::Status Transfer(const MulticastProofKernel& kernel,
                        std::byte* multicast, Wait wait);
  // Returns DataLoss if the transfer has left wrong results on this rank.
  absl::Status Check(Wait wait);

  const cuda::PhysicalMemory& scratch() const { return scratch_->physical(); }

  // Whether a step that gave up waiting has left work on the GPU. Until that
  // work ends, this object and the multicast object must stay.
  bool IsRunning() const;

 private:
  // Runs what `enqueue` puts on a stream, and waits for it.
  absl::Status Run(absl::FunctionRef<absl::Status(CUstream)> enqueue,
                   Wait wait);

  cuda::Device& device_;
  const int rank_;
  const int num_ranks_;
  std::unique_ptr<cuda::VirtualMemory> scratch_;
  // It is pinned, because a copy to or from pageable memory has no deadline.
  cuda::Pinned<MulticastProofData> host_copy_;
  std::optional<cuda::CudaEvent> end_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_PROOF_H_
