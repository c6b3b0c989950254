// Symmetric memory on GPUs: allocation, and the mapping of every rank's range.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MAPPING_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MAPPING_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/backend/allocation.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/symmetric_memory.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::gpu {

// Returns virtual memory that can be exported, and bound to a multicast object.
absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(cuda::Device& device,
                                                           size_t size);

// The allocation in which a range starts.
struct Backing {
  // Whether the range also ends in this allocation. A range from a pool that
  // grows may span several.
  bool holds_range;
  std::byte* base;
  size_t size;
  size_t offset;                  // Where the range starts.
  cuda::PhysicalMemory physical;  // Null unless it is virtual memory.
  bool is_exportable;             // As a file descriptor.
};

// Returns InvalidArgument unless the range is on `device`. The range must not
// be empty, and `device` must be current.
absl::StatusOr<Backing> FindBacking(const cuda::Device& device,
                                    const MemoryRange& range);

// Maps every rank's range into this rank, but sets up neither multicast nor the
// kernel argument. Every rank must call, with `device` current. Ranks of this
// process are reached at their own addresses. Other processes' virtual memory
// is imported by file descriptor, and their cudaMalloc memory by CUDA IPC.
//
// Only memory that leaves its GPU or its process has to be shareable. So if
// `crosses_gpus` is false, a lone rank can register memory from any allocator,
// as can threads that share a GPU.
absl::StatusOr<SymmetricMemory> MapRanges(
    BootstrapGroup& bootstrap, cuda::Device& device, bool crosses_gpus,
    const absl::StatusOr<MemoryRange>& range);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MAPPING_H_
