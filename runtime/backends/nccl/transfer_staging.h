#ifndef COTERIE_RUNTIME_BACKENDS_NCCL_TRANSFER_STAGING_H_
#define COTERIE_RUNTIME_BACKENDS_NCCL_TRANSFER_STAGING_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/core/batch.h"
#include "runtime/cuda/backend/work.h"
#include "runtime/cuda/device.h"

namespace coterie::nccl {

// Whether CUDA's virtual memory management has mapped `data`. NCCL registers
// such a buffer by itself in a graph, and anywhere if it lies in a window.
// Needs the device to be current.
bool IsVirtualMemory(const std::byte* data);

// Keeps NCCL from registering one end of a transfer. It decides that for each
// end alone, and loses the data or hangs if the two ends differ. So a buffer
// that it could register goes through plain device memory, which it leaves as
// it is. One thread at a time, with the device current.
class TransferStaging {
 public:
  TransferStaging(const cuda::Device& device, int num_ranks)
      : device_(device), num_ranks_(num_ranks) {}
  TransferStaging(const TransferStaging&) = delete;
  ~TransferStaging();

  // Gives `work` with such buffers replaced, in its transfers and all-to-alls,
  // and enqueues the copies of what it sends. The result is valid until the
  // next call.
  absl::StatusOr<cuda::Work> Begin(const cuda::Work& work, CUstream stream);
  // Enqueues the copies of what that work has received.
  absl::Status End(CUstream stream) const;

 private:
  struct StagedBuffer {
    std::byte** in_work;  // The pointer that NCCL will get.
    Block original;
    bool is_send;
  };

  void ListBuffers(const cuda::Work& work);
  absl::Status Reserve(size_t size);

  const cuda::Device& device_;
  const int num_ranks_;
  // The last is the largest. Graphs and launches may still use the others.
  std::vector<Block> allocations_;

  // The latest work. They are reused, so as not to allocate.
  Lists lists_;
  std::vector<Transfer> transfers_;
  std::vector<StagedBuffer> buffers_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_NCCL_TRANSFER_STAGING_H_
