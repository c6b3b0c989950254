// Registers GPU memory with the other ranks, directly or through NCCL.
#include "runtime/backends/gpu/common/gpu_memory.h"

#include <utility>

#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/backends/gpu/common/mapping.h"
#include "runtime/backends/gpu/common/put_trial.h"
#include "runtime/backends/gpu/common/stream_pool.h"
#include "runtime/base/blame.h"
#include "runtime/base/digest.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/one_sided.h"

namespace coterie::gpu {
namespace {

absl::StatusOr<std::shared_ptr<const Allocation>> AllocateZeroed(
    cuda::Device& device, size_t size, Duration timeout) {
  COTERIE_ASSIGN_OR_RETURN(auto allocation, Allocate(device, size));
  COTERIE_ASSIGN_OR_RETURN(const auto stream, BorrowStream(device));
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemsetD8Async,
                                       cuda::AddressOf(allocation->data), 0,
                                       size, stream->get()));
  COTERIE_RETURN_IF_ERROR(stream->Synchronize(timeout));
  return allocation;
}

}  // namespace

absl::StatusOr<SymmetricMemory> GpuMemory::Map(
    BootstrapGroup& bootstrap, const absl::StatusOr<MemoryRange>& range,
    bool wants_multicast) {
  COTERIE_RETURN_IF_ERROR(
      bootstrap.CheckOnOneMachine("mapping the ranks' memory"));
  const cuda::DeviceScope scope(device_);
  auto mapped = MapRanges(bootstrap, device_,
                          /*crosses_gpus=*/!topology_->HasOneGpu(), range);
  if (!mapped.ok() && topology_->WorstLink() == LinkKind::kHostMemory) {
    return Annotate(mapped.status(),
                    "symmetric memory and signals need peer access between all "
                    "the GPUs, and some have none");
  }
  COTERIE_ASSIGN_OR_RETURN(SymmetricMemory memory, std::move(mapped));
  memory.why_no_multicast = "none was asked for";
  if (wants_multicast)
    COTERIE_RETURN_IF_ERROR(multicast_.TryToBind(bootstrap, memory));
  memory.PackWindow();
  return memory;
}

// Collective. Checks that all ranks have freed the same NCCL windows and device
// communicators. NCCL places a new object in the first gap of each rank's
// address range, and its multicast assumes that the offsets are equal on all
// ranks.
absl::Status GpuMemory::AgreeOnNcclObjects(BootstrapGroup& bootstrap) {
  const Deadline deadline(timeout_.get());
  for (const Backoff backoff; !reclaimer_.SweepRetired(); backoff.Pause()) {
    if (token_->IsCancelled() || deadline.HasPassed()) break;
  }
  return bootstrap.Compare(
      "the NCCL windows and device communicators still alive",
      nccl_->DescribeLiveObjects());
}

absl::StatusOr<SymmetricMemory> GpuMemory::Register(BootstrapGroup& bootstrap,
                                                    const MemoryRange& range) {
  if (nccl_ == nullptr) return Map(bootstrap, range, /*wants_multicast=*/true);

  const cuda::DeviceScope scope(device_);
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("checking the range", nccl_->CheckRange(range)));
  COTERIE_RETURN_IF_ERROR(AgreeOnNcclObjects(bootstrap));
  const int rank = bootstrap.local_ranks()[0];
  SymmetricMemory memory = {rank, range.size,
                            std::vector<std::byte*>(bootstrap.num_ranks())};
  if (bootstrap.IsOnOneMachine()) {
    COTERIE_ASSIGN_OR_RETURN(memory,
                             Map(bootstrap, range, /*wants_multicast=*/false));
  } else {
    memory.peers[rank] = range.data;
    memory.resources.emplace_back(FindAllocation(range.data, range.size));
  }
  memory.why_no_multicast =
      "NCCL keeps its own; Multimem_Create makes one for kernels";
  COTERIE_RETURN_IF_ERROR(
      bootstrap.Agree("registering with NCCL", nccl_->Register(memory)));
  return memory;
}

absl::Status GpuMemory::CheckDeviceCommunicatorSupport() const {
  return nccl_ != nullptr ? nccl_->CheckSupport() : absl::OkStatus();
}

absl::StatusOr<DeviceCommunicator> GpuMemory::CreateDeviceCommunicator(
    BootstrapGroup& bootstrap, const DeviceRequirements& requirements) {
  const cuda::DeviceScope scope(device_);
  if (nccl_ != nullptr) {
    COTERIE_RETURN_IF_ERROR(AgreeOnNcclObjects(bootstrap));
    auto created = nccl_->CreateDeviceCommunicator(requirements);
    COTERIE_RETURN_IF_ERROR(
        bootstrap.Agree("NCCL's device API", created.status()));
    return created;
  }
  const size_t size = watch_.BarrierBytes(requirements);
  const auto barriers = AllocateZeroed(device_, size, timeout_.get());
  COTERIE_ASSIGN_OR_RETURN(
      SymmetricMemory mapped,
      Map(bootstrap, RangeOf(barriers, size), /*wants_multicast=*/false));
  return watch_.Pack(requirements, std::move(mapped));
}

absl::StatusOr<SymmetricMemory> GpuMemory::CreateSignals(
    BootstrapGroup& bootstrap, int count) {
  const cuda::DeviceScope scope(device_);
  const size_t trial_offset = Signals::BytesFor(count, bootstrap.num_ranks());
  const size_t size = trial_offset + bootstrap.num_ranks();
  const auto counts = AllocateZeroed(device_, size, timeout_.get());
  const absl::StatusOr<MemoryRange> range = RangeOf(counts, size);
  const bool needs_nccl = !bootstrap.IsOnOneMachine();
  if (needs_nccl)
    COTERIE_RETURN_IF_ERROR(
        bootstrap.Agree("allocating signals", range.status()));
  COTERIE_ASSIGN_OR_RETURN(
      SymmetricMemory mapped,
      needs_nccl ? Register(bootstrap, *range)
                 : Map(bootstrap, range, /*wants_multicast=*/false));
  // Any other clique has `peer`, whose own trial has proved the links.
  if (nccl_ != nullptr) {
    COTERIE_RETURN_IF_ERROR(
        ProvePuts(bootstrap, device_, mapped, trial_offset, timeout_.get()));
  }
  watch_.PackSignals(count, mapped);
  return mapped;
}

// CUDA never gives two allocations of a process the same buffer id. A range of
// virtual memory may span several allocations, so this combines the ids of its
// first and last bytes.
uint64_t GpuMemory::AllocationIdOf(const MemoryRange& range) const {
  if (range.size == 0) return 0;
  const cuda::DeviceScope scope(device_);
  Digest digest;
  for (const std::byte* end : {range.data, range.data + range.size - 1}) {
    unsigned long long id = 0;  // Stays 0 if the memory has been freed.
    cuda::TheDriver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                            cuda::AddressOf(end));
    digest.Add(id);
  }
  return digest.value();
}

absl::Status GpuMemory::Upload(std::byte* to, absl::string_view bytes,
                               const LaunchTarget& target) {
  const cuda::DeviceScope scope(device_);
  CUstream stream = StreamOf(target);
  // Wait here first, with a timeout. A copy from pageable memory may itself
  // wait for the stream, and that wait has no timeout.
  COTERIE_RETURN_IF_ERROR(AwaitStream(device_, stream, timeout_.get()));
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemcpyHtoDAsync, cuda::AddressOf(to),
                                       bytes.data(), bytes.size(), stream));
  return AwaitStream(device_, stream, timeout_.get());
}

}  // namespace coterie::gpu
