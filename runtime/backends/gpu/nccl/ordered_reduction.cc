// Runs an ordered reduction in steps that fit the scratch memory.
#include "runtime/backends/gpu/nccl/ordered_reduction.h"

#include <algorithm>

#include "runtime/backends/gpu/common/gpu_queue.h"
#include "runtime/backends/gpu/nccl/fatbin.h"
#include "runtime/base/blame.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::nccl {
namespace {

// Scratch memory has two halves of up to this size, outgoing and incoming.
constexpr size_t kStepSize = size_t{16} << 20;
constexpr size_t kPieceAlignment = cuda::kVectorSize;

}  // namespace

absl::StatusOr<OrderedReduction> OrderedReduction::Create(cuda::Device& device,
                                                          int rank,
                                                          int num_ranks) {
  OrderedReduction reduction;
  reduction.device_ = &device;
  reduction.rank_ = rank;
  reduction.num_ranks_ = num_ranks;
  reduction.largest_piece_ = RoundDown(kStepSize / num_ranks, kPieceAlignment);
  COTERIE_RETURN_IF_ERROR(
      reduction.reduce_.Load(device, coterie_nccl_fatbin, "reduce_pieces"));
  COTERIE_RETURN_IF_ERROR(
      reduction.stage_.Load(device, coterie_nccl_fatbin, "stage_pieces"));
  COTERIE_RETURN_IF_ERROR(reduction.normalize_.Load(
      device, coterie_nccl_fatbin, "normalize", RmsNorm::Takes));
  return reduction;
}

absl::Status OrderedReduction::ReserveAllScratch() {
  return ReserveScratch(largest_piece_);
}

// Small calls get the least memory that the driver allocates. The first call
// that needs more gets enough for any call.
absl::Status OrderedReduction::ReserveScratch(size_t size) {
  // A lone rank exchanges no pieces.
  if (size <= spacing_ || num_ranks_ == 1) return absl::OkStatus();
  COTERIE_ASSIGN_OR_RETURN(const size_t granule,
                           cuda::VirtualMemory::RoundUpSize(*device_, 1));
  const size_t num_pieces = 2 * num_ranks_;
  size_t spacing = RoundDown(granule / num_pieces, kPieceAlignment);
  if (spacing < size) spacing = largest_piece_;
  auto scratch = cuda::VirtualMemory::Allocate(
      *device_, RoundUp(num_pieces * spacing, granule), {&device_, 1});
  COTERIE_RETURN_IF_ERROR(Annotate(
      scratch.status(), "allocating memory for a reduction in rank order"));
  scratch_.push_back(*std::move(scratch));
  spacing_ = static_cast<uint32_t>(spacing);
  return absl::OkStatus();
}

absl::Status OrderedReduction::Enqueue(Comm& comm, const CollectiveView& view,
                                       CUstream stream) {
  COTERIE_RETURN_IF_ERROR(
      ReserveScratch(std::min<size_t>(view.longest(), largest_piece_)));
  if (Normalizes(view.operation())) return EnqueueWithNorm(comm, view, stream);
  if (HasRoot(view.operation()) || HasBlockList(view.operation())) {
    return EnqueueUneven(comm, view, stream);
  }
  const Collective& call = view.call();
  const size_t total = call.signature.bytes();
  if (Scatters(view.operation())) {
    for (size_t start = 0; start < total; start += largest_piece_) {
      const auto size = static_cast<uint32_t>(
          ClippedLength<size_t>(start, largest_piece_, total));
      COTERIE_RETURN_IF_ERROR(
          ReduceOwnPiece(comm, call, {start, total, total * num_ranks_, size},
                         call.recv + start, stream));
    }
    return absl::OkStatus();
  }

  const size_t size = std::min<size_t>(
      largest_piece_,
      RoundUp(CeilDiv<size_t>(total, num_ranks_), kPieceAlignment));
  for (size_t start = 0; start < total; start += size * num_ranks_) {
    const Pieces pieces = {start, size, total, static_cast<uint32_t>(size)};
    COTERIE_RETURN_IF_ERROR(
        AllReducePieces(comm, call, pieces, call.recv + start, stream));
  }
  return absl::OkStatus();
}

absl::Status OrderedReduction::AllReducePieces(Comm& comm,
                                               const Collective& call,
                                               const Pieces& pieces,
                                               std::byte* output,
                                               CUstream stream) const {
  std::byte* own = output + rank_ * pieces.stride;
  COTERIE_RETURN_IF_ERROR(ReduceOwnPiece(comm, call, pieces, own, stream));
  return Exchange(comm, stream, [&](NativeCalls& calls, int peer) {
    calls.Send(own, pieces.size(rank_), peer);
    calls.Recv(output + peer * pieces.stride, pieces.size(peer), peer);
  });
}

// Each step takes whole rows. Their sums replace the outgoing pieces, which
// have been sent by then. So NCCL never sees the caller's buffers.
absl::Status OrderedReduction::EnqueueWithNorm(Comm& comm,
                                               const CollectiveView& view,
                                               CUstream stream) const {
  // A block gets about as many bytes as its threads load at once.
  constexpr uint32_t kBlockSize =
      cuda::kThreadsPerBlock * sizeof(gpu::Tile::at);
  const uint32_t row_size = view.norm().row_size;
  const uint64_t rows_per_step =
      uint64_t{largest_piece_} * num_ranks_ / row_size;
  for (uint64_t row = 0; row < view.num_rows(); row += rows_per_step) {
    const auto num_rows = static_cast<uint32_t>(
        ClippedLength(row, rows_per_step, view.num_rows()));
    const size_t start = row * row_size;
    const size_t size = size_t{num_rows} * row_size;
    NormalizeParams params = {
        .norm = view.norm().From(row),
        .sums = view.call().send + start,
        .num_rows = num_rows,
        .rows_per_block = std::max(kBlockSize / row_size, 1U)};
    if (num_ranks_ > 1) {
      const size_t piece =
          RoundUp(CeilDiv<size_t>(size, num_ranks_), kPieceAlignment);
      std::byte* sums = scratch_.back()->data();
      COTERIE_RETURN_IF_ERROR(AllReducePieces(
          comm, view.call(),
          {start, piece, start + size, static_cast<uint32_t>(piece)}, sums,
          stream));
      params.sums = sums;
    }
    params.is_aligned = gpu::AreRowsAligned(params.norm, params.sums);
    COTERIE_RETURN_IF_ERROR(normalize_[view.signature().type].Launch(
        params, static_cast<int>(CeilDiv(num_rows, params.rows_per_block)),
        stream));
  }
  return absl::OkStatus();
}

// Sends each other rank its piece, and reduces the pieces that arrive. The
// pieces are sent from scratch memory, and not straight from the input, so that
// both ends of a transfer are the same kind of memory. In a graph, NCCL
// registers an end or not depending on how its memory was allocated, and loses
// the data if only one end is registered.
absl::Status OrderedReduction::ReduceOwnPiece(Comm& comm,
                                              const Collective& call,
                                              const Pieces& pieces,
                                              std::byte* output,
                                              CUstream stream) const {
  const PieceParams params =
      ParamsFor(pieces, call.send, output, call.signature.reduction);
  const int num_blocks = static_cast<int>(params.blocks_per_piece());
  COTERIE_RETURN_IF_ERROR(
      stage_.Launch(params, num_blocks * num_ranks_, stream));
  COTERIE_RETURN_IF_ERROR(
      Exchange(comm, stream, [&](NativeCalls& calls, int peer) {
        calls.Send(params.outgoing + peer * params.spacing, pieces.size(peer),
                   peer);
        calls.Recv(params.incoming + peer * params.spacing, pieces.size(rank_),
                   peer);
      }));
  return reduce_[call.signature.reduced_as()].Launch(params, num_blocks,
                                                     stream);
}

// Runs a reduction that has a root or a list of blocks. Its blocks need not be
// evenly spaced, as the staging kernel requires, so they are copied one by one.
absl::Status OrderedReduction::EnqueueUneven(Comm& comm,
                                             const CollectiveView& view,
                                             CUstream stream) const {
  for (size_t start = 0; start < view.longest(); start += largest_piece_) {
    const auto piece_for = [&](int rank) {
      return view.To(rank).Part(start, largest_piece_);
    };
    const ByteSpan own = piece_for(rank_);
    const PieceParams params =
        ParamsFor({0, 0, own.size, static_cast<uint32_t>(own.size)}, own.data,
                  view.From(rank_).Part(start, largest_piece_).data,
                  view.signature().reduction);
    for (int peer = 0; peer < num_ranks_; ++peer) {
      const ByteSpan piece = piece_for(peer);
      if (peer == rank_ || piece.size == 0) continue;
      COTERIE_RETURN_IF_ERROR(gpu::EnqueueCopy(
          {piece.data, params.outgoing + peer * params.spacing, piece.size},
          stream));
    }
    COTERIE_RETURN_IF_ERROR(
        Exchange(comm, stream, [&](NativeCalls& calls, int peer) {
          calls.Send(params.outgoing + peer * params.spacing,
                     piece_for(peer).size, peer);
          calls.Recv(params.incoming + peer * params.spacing, own.size, peer);
        }));
    if (own.size == 0) continue;
    COTERIE_RETURN_IF_ERROR(reduce_[view.signature().reduced_as()].Launch(
        params, static_cast<int>(params.blocks_per_piece()), stream));
  }
  return absl::OkStatus();
}

PieceParams OrderedReduction::ParamsFor(const Pieces& pieces,
                                        const std::byte* input,
                                        std::byte* output,
                                        Reduction reduction) const {
  std::byte* scratch = scratch_.empty() ? nullptr : scratch_.back()->data();
  return {.pieces = pieces,
          .input = input,
          .output = output,
          .outgoing = scratch,
          .incoming = scratch + size_t{spacing_} * num_ranks_,
          .spacing = spacing_,
          .rank = rank_,
          .num_ranks = num_ranks_,
          .reduction = reduction};
}

absl::Status OrderedReduction::Exchange(
    Comm& comm, CUstream stream,
    absl::FunctionRef<void(NativeCalls&, int peer)> add) const {
  return comm.Group("an ordered reduction",
                    [&](const Library& library, ncclComm_t handle) {
                      NativeCalls calls(library, handle, stream);
                      for (int peer = 0; peer < num_ranks_; ++peer) {
                        if (peer != rank_) add(calls, peer);
                      }
                      return calls.result();
                    });
}

}  // namespace coterie::nccl
