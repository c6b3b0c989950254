// Implements ProvePuts.
#include "runtime/backends/gpu/common/put_trial.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/stream_pool.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {
namespace {

constexpr uint8_t kMark = 0xa5;

absl::Status WriteMarks(cuda::Device& device, const SymmetricMemory& memory,
                        size_t offset, int num_ranks, Duration timeout) {
  COTERIE_ASSIGN_OR_RETURN(const auto stream, BorrowStream(device));
  for (int peer = 0; peer < num_ranks; ++peer) {
    std::byte* target = memory.PutTarget(peer);
    if (target == nullptr) continue;
    COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(
        cuMemsetD8Async, cuda::AddressOf(target + offset + memory.rank), kMark,
        1, stream->get()));
  }
  return stream->Synchronize(timeout);
}

// A rank is reached by just the ranks that it reaches.
absl::Status CheckMarks(cuda::Device& device, const SymmetricMemory& memory,
                        size_t offset, int num_ranks) {
  COTERIE_ASSIGN_OR_RETURN(const auto stream, BorrowStream(device));
  std::vector<uint8_t> marks(num_ranks);
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemcpyDtoHAsync, marks.data(),
                                       cuda::AddressOf(memory.data() + offset),
                                       marks.size(), stream->get()));
  // The copy waits for no rank, and `marks` must outlive it.
  COTERIE_RETURN_IF_ERROR(stream->Synchronize(kForever));
  for (int peer = 0; peer < num_ranks; ++peer) {
    if (memory.PutTarget(peer) == nullptr || marks[peer] == kMark) continue;
    return Blame(
        absl::DataLossError(absl::StrCat(
            "a write of rank ", peer, " did not reach rank ", memory.rank,
            ", so puts between their GPUs would be lost")),
        {peer, memory.rank});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ProvePuts(BootstrapGroup& bootstrap, cuda::Device& device,
                       const SymmetricMemory& memory, size_t offset,
                       Duration timeout) {
  constexpr char kPhase[] = "the trial of puts";
  const int num_ranks = bootstrap.num_ranks();
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(
      kPhase, WriteMarks(device, memory, offset, num_ranks, timeout)));
  return bootstrap.Agree(kPhase, CheckMarks(device, memory, offset, num_ranks));
}

}  // namespace coterie::gpu
