#include "runtime/backends/nccl/transfer_staging.h"

#include <algorithm>

#include "runtime/base/blame.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"
#include "runtime/cuda/backend/gpu_queue.h"
#include "runtime/cuda/backend/teardown.h"

namespace coterie::nccl {
namespace {

constexpr size_t kStagingAlignment = 256;

}  // namespace

// NCCL asks the same question in the same way.
bool IsVirtualMemory(const std::byte* data) {
  CUmemGenericAllocationHandle handle = 0;
  if (cuda::TheDriver().cuMemRetainAllocationHandle(
          &handle, const_cast<std::byte*>(data)) != CUDA_SUCCESS) {
    return false;
  }
  cuda::TheDriver().cuMemRelease(handle);
  return true;
}

// Freeing waits for the whole device.
TransferStaging::~TransferStaging() {
  if (allocations_.empty()) return;
  cuda::StartTeardown([&device = device_, allocations = allocations_] {
    const cuda::DeviceScope scope(device);
    for (const Block& allocation : allocations)
      cuda::TheDriver().cuMemFree(cuda::AddressOf(allocation.data));
  });
}

absl::StatusOr<cuda::Work> TransferStaging::Begin(const cuda::Work& work,
                                                  CUstream stream) {
  ListBuffers(work);
  if (buffers_.empty()) return work;
  size_t size = 0;
  for (const StagedBuffer& buffer : buffers_)
    size += RoundUp(buffer.original.size, kStagingAlignment);
  COTERIE_RETURN_IF_ERROR(Annotate(Reserve(size), "staging transfers"));

  std::byte* next = allocations_.back().data;
  for (const auto& [in_work, original, is_send] : buffers_) {
    *in_work = next;
    next += RoundUp(original.size, kStagingAlignment);
    if (!is_send) continue;
    COTERIE_RETURN_IF_ERROR(
        cuda::EnqueueCopy({original.data, *in_work, original.size}, stream));
  }
  return cuda::Work{work.collectives, &lists_, transfers_, work.thunk_tag,
                    work.is_captured};
}

absl::Status TransferStaging::End(CUstream stream) const {
  for (const auto& [in_work, original, is_send] : buffers_) {
    if (is_send) continue;
    COTERIE_RETURN_IF_ERROR(
        cuda::EnqueueCopy({*in_work, original.data, original.size}, stream));
  }
  return absl::OkStatus();
}

void TransferStaging::ListBuffers(const cuda::Work& work) {
  buffers_.clear();
  if (work.lists != nullptr) lists_ = *work.lists;
  transfers_.assign(work.transfers.begin(), work.transfers.end());
  const auto add = [&](std::byte*& data, size_t size, bool is_send) {
    if (size != 0 && IsVirtualMemory(data))
      buffers_.push_back({&data, {data, size}, is_send});
  };
  const auto add_transfers = [&](absl::Span<Transfer> transfers) {
    for (Transfer& transfer : transfers)
      add(transfer.data, transfer.signature.bytes(), transfer.is_send);
  };
  for (const Collective& call : work.collectives) {
    if (call.signature.operation == Operation::kAllToAllV) {
      add_transfers(absl::MakeSpan(lists_.transfers)
                        .subspan(call.first_entry, 2 * (num_ranks_ - 1)));
    } else if (call.signature.operation == Operation::kAllToAll) {
      for (auto& [send, recv] : absl::MakeSpan(lists_.blocks)
                                    .subspan(call.first_entry, num_ranks_)) {
        add(send.data, send.size, true);
        add(recv.data, recv.size, false);
      }
    }
  }
  add_transfers(absl::MakeSpan(transfers_));
}

// It at least doubles, so the older allocations together are smaller than it.
absl::Status TransferStaging::Reserve(size_t size) {
  const size_t capacity = allocations_.empty() ? 0 : allocations_.back().size;
  if (size <= capacity) return absl::OkStatus();
  size = std::max(size, 2 * capacity);
  CUdeviceptr address = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemAlloc, &address, size));
  allocations_.push_back({reinterpret_cast<std::byte*>(address), size});
  return absl::OkStatus();
}

}  // namespace coterie::nccl
