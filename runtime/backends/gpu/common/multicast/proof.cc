// Fills the scratch memory, launches the test's kernel, and checks its results.
#include "runtime/backends/gpu/common/multicast/proof.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/common/fatbin.h"
#include "runtime/backends/gpu/common/stream_pool.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {
namespace {

// Small whole numbers have the same sum in any order.
MulticastProofData::Floats MultiplesOf(int number) {
  const auto unit = static_cast<float>(number);
  return {{unit, 2 * unit, 3 * unit, 4 * unit}};
}

}  // namespace

absl::StatusOr<MulticastProofKernel> LoadMulticastProof(cuda::Device& device) {
  MulticastProofKernel kernel;
  COTERIE_RETURN_IF_ERROR(
      kernel.Load(device, coterie_common_fatbin, "prove_multicast"));
  return kernel;
}

absl::Status MulticastProof::Prepare(size_t size, Wait wait) {
  COTERIE_ASSIGN_OR_RETURN(size,
                           cuda::VirtualMemory::RoundUpSize(device_, size));
  COTERIE_ASSIGN_OR_RETURN(
      scratch_, cuda::VirtualMemory::Allocate(device_, size, {&device_}));
  COTERIE_ASSIGN_OR_RETURN(host_copy_,
                           cuda::MakePinned<MulticastProofData>(device_));
  COTERIE_ASSIGN_OR_RETURN(end_, cuda::CudaEvent::Create(device_));
  host_copy_->addend = MultiplesOf(rank_ + 1);
  return Run(
      [&](CUstream stream) {
        return COTERIE_CUDA(cuMemcpyHtoDAsync,
                            cuda::AddressOf(scratch_->data()), host_copy_.get(),
                            sizeof *host_copy_, stream);
      },
      wait);
}

absl::Status MulticastProof::Transfer(const MulticastProofKernel& kernel,
                                      std::byte* multicast, Wait wait) {
  const MulticastProofParams params = {
      reinterpret_cast<MulticastProofData*>(scratch_->data()), multicast,
      rank_};
  return Run([&](CUstream stream) { return kernel.Launch(params, 1, stream); },
             wait);
}

absl::Status MulticastProof::Check(Wait wait) {
  COTERIE_RETURN_IF_ERROR(Run(
      [&](CUstream stream) {
        return COTERIE_CUDA(cuMemcpyDtoHAsync, host_copy_.get(),
                            cuda::AddressOf(scratch_->data()),
                            sizeof *host_copy_, stream);
      },
      wait));
  if (!std::ranges::equal(host_copy_->sum.at,
                          MultiplesOf(num_ranks_ * (num_ranks_ + 1) / 2).at)) {
    return absl::DataLossError("a multimem reduction gave a wrong sum");
  }
  for (int source = 0; source < num_ranks_; ++source) {
    if (!std::ranges::equal(host_copy_->stored[source].at,
                            MultiplesOf(source + 1).at)) {
      return absl::DataLossError(absl::StrCat("the multimem store of rank ",
                                              source, " did not arrive"));
    }
  }
  return absl::OkStatus();
}

bool MulticastProof::IsRunning() const {
  return end_.has_value() && !end_->Await(Duration::zero()).has_value();
}

absl::Status MulticastProof::Run(
    absl::FunctionRef<absl::Status(CUstream)> enqueue, Wait wait) {
  COTERIE_ASSIGN_OR_RETURN(const BorrowedStream stream, BorrowStream(device_));
  COTERIE_RETURN_IF_ERROR(enqueue(stream->get()));
  COTERIE_RETURN_IF_ERROR(end_->Record(stream->get()));
  std::optional<absl::Status> outcome;
  COTERIE_RETURN_IF_ERROR(wait([&] {
    outcome = end_->Await(Duration::zero());
    return outcome.has_value();
  }));
  return *outcome;
}

}  // namespace coterie::gpu
