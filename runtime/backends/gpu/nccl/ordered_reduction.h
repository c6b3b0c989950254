// Reproducible reductions over NCCL.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_ORDERED_REDUCTION_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_ORDERED_REDUCTION_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backends/gpu/nccl/comm.h"
#include "runtime/backends/gpu/nccl/kernels/normalize.h"
#include "runtime/backends/gpu/nccl/kernels/pieces.h"
#include "runtime/backends/gpu/nccl/native_calls.h"
#include "runtime/collective/collective_view.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::nccl {

// NCCL only moves the bytes, and Coterie's kernel reduces them in rank order.
// Each rank receives one piece from every other rank and reduces the pieces.
// For an all-reduce it then sends the result to the others. The traffic is the
// same as a ring's. A call that Normalizes gathers the result in scratch
// memory, from which one more kernel writes the call's outputs.
class OrderedReduction {
 public:
  static absl::StatusOr<OrderedReduction> Create(cuda::Device& device, int rank,
                                                 int num_ranks);

  // Allocates the scratch memory of the largest call now, so that no Enqueue
  // has to.
  absl::Status ReserveAllScratch();

  // Allocates scratch memory if the call needs more. That involves no other
  // rank, and works during a capture. The device must be current.
  absl::Status Enqueue(Comm& comm, const CollectiveView& view, CUstream stream);

 private:
  OrderedReduction() = default;

  // Makes room for an outgoing and an incoming piece of `size` bytes for each
  // rank.
  absl::Status ReserveScratch(size_t size);
  absl::Status ReduceOwnPiece(Comm& comm, const Collective& call,
                              const Pieces& pieces, std::byte* output,
                              CUstream stream) const;
  absl::Status EnqueueUneven(Comm& comm, const CollectiveView& view,
                             CUstream stream) const;
  absl::Status EnqueueWithNorm(Comm& comm, const CollectiveView& view,
                               CUstream stream) const;
  // Sums `pieces` over the ranks. Every rank gets all the sums, side by side
  // from `output` on.
  absl::Status AllReducePieces(Comm& comm, const Collective& call,
                               const Pieces& pieces, std::byte* output,
                               CUstream stream) const;
  PieceParams ParamsFor(const Pieces& pieces, const std::byte* input,
                        std::byte* output, Reduction reduction) const;
  // Calls `add` for each other rank, within one NCCL group.
  absl::Status Exchange(
      Comm& comm, CUstream stream,
      absl::FunctionRef<void(NativeCalls&, int peer)> add) const;

  cuda::Device* device_ = nullptr;
  int rank_ = 0;
  int num_ranks_ = 0;
  uint32_t largest_piece_ = 0;
  // Launches use the last allocation. Graphs and earlier launches may still use
  // a smaller one before it.
  std::vector<std::unique_ptr<cuda::VirtualMemory>> scratch_;
  uint32_t spacing_ = 0;  // The room for each piece in the last allocation.
  cuda::Kernel<PieceParams> stage_;
  cuda::KernelsByType<PieceParams> reduce_;
  cuda::KernelsByType<NormalizeParams> normalize_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_ORDERED_REDUCTION_H_
