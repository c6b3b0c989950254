#include "runtime/backends/nccl/ordered_reduction.h"

#include <algorithm>

#include "runtime/backends/nccl/native_calls.h"
#include "runtime/base/status_macros.h"

// The build makes this from kernels/kernels.cu.
extern "C" const unsigned char coterie_nccl_fatbin[];

namespace coterie::nccl {
namespace {

constexpr size_t kScratchSize = size_t{32} << 20;
constexpr size_t kPieceAlignment = cuda::kVectorSize;

}  // namespace

absl::StatusOr<OrderedReduction> OrderedReduction::Create(cuda::Device& device,
                                                          int rank,
                                                          int num_ranks) {
  OrderedReduction reduction;
  reduction.rank_ = rank;
  reduction.num_ranks_ = num_ranks;
  reduction.largest_piece_ =
      RoundDown(kScratchSize / num_ranks, kPieceAlignment);
  COTERIE_RETURN_IF_ERROR(
      reduction.kernels_.Load(device, coterie_nccl_fatbin, "reduce_pieces"));
  COTERIE_ASSIGN_OR_RETURN(const size_t size, cuda::VirtualMemory::RoundUpSize(
                                                  device, kScratchSize));
  COTERIE_ASSIGN_OR_RETURN(reduction.scratch_, cuda::VirtualMemory::Allocate(
                                                   device, size, {&device}));
  return reduction;
}

absl::Status OrderedReduction::Enqueue(Comm& comm, const Collective& call,
                                       CUstream stream) const {
  const size_t total = call.signature.bytes();
  if (call.signature.operation == Operation::kReduceScatter) {
    for (size_t start = 0; start < total; start += largest_piece_) {
      const auto piece_of = [&](int rank) {
        return Piece{rank * total + start,
                     ClippedLength(start, largest_piece_, total)};
      };
      COTERIE_RETURN_IF_ERROR(
          Scatter(comm, call, piece_of, call.recv + start, stream));
    }
    return absl::OkStatus();
  }

  const size_t piece =
      std::min(largest_piece_,
               RoundUp(CeilDiv<size_t>(total, num_ranks_), kPieceAlignment));
  for (size_t start = 0; start < total; start += piece * num_ranks_) {
    const auto piece_of = [&](int rank) {
      const size_t offset = std::min(start + rank * piece, total);
      return Piece{offset, ClippedLength(offset, piece, total)};
    };
    COTERIE_RETURN_IF_ERROR(Scatter(
        comm, call, piece_of, call.recv + piece_of(rank_).offset, stream));
    COTERIE_RETURN_IF_ERROR(Gather(comm, call, piece_of, stream));
  }
  return absl::OkStatus();
}

absl::Status OrderedReduction::Scatter(Comm& comm, const Collective& call,
                                       Pieces piece_of, std::byte* output,
                                       CUstream stream) const {
  const Piece own = piece_of(rank_);
  COTERIE_RETURN_IF_ERROR(comm.Group(
      "a reduction's scatter", [&](const Library& library, ncclComm_t handle) {
        NativeCalls calls(library, handle, stream);
        for (int peer = 0; peer < num_ranks_; ++peer) {
          if (peer == rank_) continue;
          calls.Send(call.send + piece_of(peer).offset, piece_of(peer).size,
                     peer);
          calls.Recv(scratch() + peer * largest_piece_, own.size, peer);
        }
        return calls.result();
      }));
  if (own.size == 0) return absl::OkStatus();

  const ReduceParams params = {.received = scratch(),
                               .own = call.send + own.offset,
                               .output = output,
                               .stride = static_cast<uint32_t>(largest_piece_),
                               .size = static_cast<uint32_t>(own.size),
                               .rank = rank_,
                               .num_ranks = num_ranks_,
                               .reduction = call.signature.reduction};
  return kernels_[call.signature.type].Launch(
      params, static_cast<int>(CeilDiv(params.size, kBytesPerBlock)), stream);
}

absl::Status OrderedReduction::Gather(Comm& comm, const Collective& call,
                                      Pieces piece_of, CUstream stream) const {
  const Piece own = piece_of(rank_);
  return comm.Group("a reduction's gather", [&](const Library& library,
                                                ncclComm_t handle) {
    NativeCalls calls(library, handle, stream);
    for (int peer = 0; peer < num_ranks_; ++peer) {
      if (peer == rank_) continue;
      calls.Send(call.recv + own.offset, own.size, peer);
      calls.Recv(call.recv + piece_of(peer).offset, piece_of(peer).size, peer);
    }
    return calls.result();
  });
}

}  // namespace coterie::nccl
