// Finds the buffers that NCCL would register, and stages them.
#include "runtime/backends/gpu/nccl/buffer_staging.h"

#include <algorithm>

#include "runtime/backends/gpu/common/gpu_queue.h"
#include "runtime/backends/gpu/common/teardown.h"
#include "runtime/backends/gpu/nccl/native_calls.h"
#include "runtime/base/blame.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/collective_view.h"

namespace coterie::nccl {
namespace {

constexpr size_t kStagingAlignment = 256;

// Whether cuMemMap has mapped `data`. NCCL finds that out in the same way.
bool IsVirtualMemory(const std::byte* data) {
  CUmemGenericAllocationHandle handle = 0;
  if (cuda::TheDriver().cuMemRetainAllocationHandle(
          &handle, const_cast<std::byte*>(data)) != CUDA_SUCCESS) {
    return false;
  }
  cuda::TheDriver().cuMemRelease(handle);
  return true;
}

}  // namespace

// cuMemFree waits for the whole device, so it runs on a teardown thread.
BufferStaging::~BufferStaging() {
  if (allocations_.empty()) return;
  gpu::StartTeardown([&device = device_, allocations = allocations_] {
    const cuda::DeviceScope scope(device);
    for (const ByteSpan& allocation : allocations)
      cuda::TheDriver().cuMemFree(cuda::AddressOf(allocation.data));
  });
}

absl::StatusOr<gpu::Work> BufferStaging::Begin(const gpu::Work& work,
                                               WindowSpan windows,
                                               CUstream stream) {
  buffers_.clear();
  is_graph_registered_ = work.is_captured && registers_in_graphs_;
  windows_ = windows;
  if (is_graph_registered_ || !windows.is_empty()) ListBuffers(work);
  if (buffers_.empty()) return work;
  size_t size = 0;
  for (const StagedBuffer& buffer : buffers_)
    size += RoundUp(buffer.original.size, kStagingAlignment);
  COTERIE_RETURN_IF_ERROR(Annotate(Reserve(size), "staging buffers for NCCL"));

  std::byte* next = allocations_.back().data;
  for (const auto& [in_work, original, is_send, kept] : buffers_) {
    *in_work = next;
    next += RoundUp(original.size, kStagingAlignment);
    if (!is_send) continue;
    COTERIE_RETURN_IF_ERROR(
        gpu::EnqueueCopy({original.data, *in_work, original.size}, stream));
  }
  gpu::Work staged = work;
  staged.collectives = collectives_;
  staged.lists = &lists_;
  staged.transfers = transfers_;
  return staged;
}

absl::Status BufferStaging::End(CUstream stream) const {
  for (const auto& [in_work, original, is_send, kept] : buffers_) {
    if (is_send) continue;
    const size_t before = kept.size == 0 ? 0 : kept.data - original.data;
    for (const ByteSpan part : {original.Part(0, before),
                                original.Part(before + kept.size, SIZE_MAX)}) {
      if (part.size == 0) continue;
      COTERIE_RETURN_IF_ERROR(gpu::EnqueueCopy(
          {*in_work + (part.data - original.data), part.data, part.size},
          stream));
    }
  }
  return absl::OkStatus();
}

// Copies `work`, so that its pointers can be replaced, and lists in `buffers_`
// the buffers that NCCL might register.
void BufferStaging::ListBuffers(const gpu::Work& work) {
  collectives_.assign(work.collectives.begin(), work.collectives.end());
  if (work.lists != nullptr) lists_ = *work.lists;
  transfers_.assign(work.transfers.begin(), work.transfers.end());
  for (Collective& call : collectives_) ListBuffers(call);
  ListBuffers(absl::MakeSpan(transfers_));
}

void BufferStaging::ListBuffers(Collective& call) {
  const Operation operation = call.signature.operation;
  // NCCL moves only scratch memory for such a call.
  if (Normalizes(operation)) return;
  if (IsPairwise(operation)) {
    return ListBuffers(absl::MakeSpan(lists_.transfers)
                           .subspan(call.first_entry, 2 * (num_ranks_ - 1)));
  }
  if (IsMadeOfSends(operation)) {
    for (auto& [send, recv] :
         absl::MakeSpan(lists_.blocks).subspan(call.first_entry, num_ranks_)) {
      AddIfRegistered({&send.data, send, /*is_send=*/true});
      AddIfRegistered({&recv.data, recv, /*is_send=*/false});
    }
    return;
  }
  // A buffer with a placement in the signature needs no staging. All ranks have
  // it in a window, and have agreed to let their peers reach it.
  const Signature& signature = call.signature;
  const bool is_output_symmetric = signature.recv.bits != 0;
  // Apart from sends and receives, NCCL lets peers write straight into an
  // output only if it is replicated, as an all-gather's is.
  if (ReplicatesOutput(operation) && !is_output_symmetric) ListOutputs(call);

  // NCCL has special kernels for windows only for the remaining operations.
  if (HasRoot(operation) || HasBlockList(operation)) return;
  if (Scatters(operation) && !is_output_symmetric)
    AddIfInWindow(
        {&call.recv, {call.recv, signature.bytes()}, /*is_send=*/false});
  if (signature.send.bits != 0) return;
  auto** send = const_cast<std::byte**>(&call.send);
  const size_t send_size =
      signature.bytes() * (Scatters(operation) ? num_ranks_ : 1);
  AddIfInWindow({send, {*send, send_size}, /*is_send=*/true});
}

void BufferStaging::ListOutputs(Collective& call) {
  const CollectiveView view(call, &lists_, rank_, num_ranks_);
  const ByteSpan kept =
      view.Overwritten(rank_).size == 0 ? view.From(rank_) : ByteSpan{};
  if (!HasBlockList(call.signature.operation)) {
    return AddIfRegistered(
        {&call.recv,
         {call.recv, MessageSize(call.signature, num_ranks_)},
         /*is_send=*/false,
         kept});
  }
  for (int peer = 0; peer < num_ranks_; ++peer) {
    ByteSpan& recv = lists_.blocks[call.first_entry + peer].recv;
    AddIfRegistered({&recv.data, recv, /*is_send=*/false,
                     peer == rank_ ? kept : ByteSpan{}});
  }
}

void BufferStaging::ListBuffers(absl::Span<Transfer> transfers) {
  for (Transfer& transfer : transfers) {
    AddIfRegistered({&transfer.data,
                     {transfer.data, transfer.signature.bytes()},
                     transfer.is_send});
  }
}

void BufferStaging::AddIfRegistered(const StagedBuffer& buffer) {
  if (buffer.original.size != 0 &&
      (is_graph_registered_ || MayBeInWindow(buffer.original.data)) &&
      IsVirtualMemory(buffer.original.data))
    buffers_.push_back(buffer);
}

void BufferStaging::AddIfInWindow(const StagedBuffer& buffer) {
  if (MayBeInWindow(buffer.original.data)) AddIfRegistered(buffer);
}

bool BufferStaging::MayBeInWindow(const std::byte* data) const {
  const auto address = reinterpret_cast<uintptr_t>(data);
  return address >= windows_.begin && address < windows_.end;
}

// Each allocation is at least twice the previous one, so all earlier
// allocations together are smaller than the last.
absl::Status BufferStaging::Reserve(size_t size) {
  const size_t capacity = allocations_.empty() ? 0 : allocations_.back().size;
  if (size <= capacity) return absl::OkStatus();
  size = std::max(size, 2 * capacity);
  CUdeviceptr address = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemAlloc, &address, size));
  allocations_.push_back({reinterpret_cast<std::byte*>(address), size});
  return absl::OkStatus();
}

}  // namespace coterie::nccl
