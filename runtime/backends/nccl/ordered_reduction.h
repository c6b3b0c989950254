#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_ORDERED_REDUCTION_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_ORDERED_REDUCTION_H_

#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backends/nccl/comm.h"
#include "runtime/backends/nccl/kernels/reduce_pieces.h"
#include "runtime/core/batch.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::nccl {

// Reductions in which NCCL only moves bytes, and our kernel reduces them in
// rank order. Each rank receives one piece from every other, reduces, and for
// an all-reduce sends the result back: the same traffic as a ring.
class OrderedReduction {
 public:
  // Takes its scratch memory now, since a launch may be captured in a graph.
  static absl::StatusOr<OrderedReduction> Create(cuda::Device& device, int rank,
                                                 int num_ranks);

  // An all-reduce or a reduce-scatter.
  absl::Status Enqueue(Comm& comm, const Collective& call,
                       CUstream stream) const;

  // For creation to borrow.
  std::byte* scratch() const { return scratch_->data(); }

 private:
  // The part of the input that a rank reduces in one step.
  struct Piece {
    size_t offset;
    size_t size;
  };
  using Pieces = absl::FunctionRef<Piece(int rank)>;

  OrderedReduction() = default;

  absl::Status Scatter(Comm& comm, const Collective& call, Pieces piece_of,
                       std::byte* output, CUstream stream) const;
  absl::Status Gather(Comm& comm, const Collective& call, Pieces piece_of,
                      CUstream stream) const;

  int rank_ = 0;
  int num_ranks_ = 0;
  size_t largest_piece_ = 0;
  std::unique_ptr<cuda::VirtualMemory> scratch_;
  cuda::KernelsByType<ReduceParams> kernels_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_ORDERED_REDUCTION_H_
