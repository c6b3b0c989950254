// One rank's share of a CUDA multicast object.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BINDING_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BINDING_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backends/gpu/common/mapping.h"
#include "runtime/base/posix.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::gpu {

// Binds a user's range to a multicast object, with one granule of scratch
// memory after it, and maps the object. The destructor unbinds at once.
//
// Call the methods in the order of their declarations, with the device current.
// None involves another rank, but BindAndMap blocks with no deadline until
// every rank has called AddDevice.
class MulticastBinding {
 public:
  explicit MulticastBinding(cuda::Device& device) : device_(device) {}
  ~MulticastBinding();
  MulticastBinding(const MulticastBinding&) = delete;
  MulticastBinding& operator=(const MulticastBinding&) = delete;

  // Finds the granules that hold `range`, or says why they cannot be bound.
  absl::Status Plan(const MemoryRange& range, int num_ranks);
  size_t granule() const { return granule_; }
  // The driver binds whole granules, so this must be equal on all ranks.
  size_t offset_in_granule() const { return backing_.offset % granule_; }

  // One rank creates the object, and the others import the result.
  absl::StatusOr<UniqueFd> Create();
  absl::Status Import(const UniqueFd& descriptor);

  absl::Status AddDevice() const;
  absl::Status BindAndMap(const cuda::PhysicalMemory& scratch);

  // The multicast addresses of the range and of the scratch memory.
  std::byte* range() const { return mapping_->data() + offset_in_granule(); }
  std::byte* scratch() const {
    return mapping_->data() + properties_.size - granule_;
  }

 private:
  // The driver unbinds memory whose last handle is released, so each part keeps
  // a handle.
  struct Part {
    size_t offset;
    size_t size;
    cuda::PhysicalMemory memory;
    size_t memory_offset;
  };

  cuda::Device& device_;
  Backing backing_ = {};
  CUmulticastObjectProp properties_ = {};
  size_t granule_ = 0;
  std::vector<Part> bound_;
  cuda::PhysicalMemory object_;
  std::unique_ptr<cuda::VirtualMemory> mapping_;
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_BINDING_H_
