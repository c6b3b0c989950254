// The host memory that the nccl backend shares within a machine.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_MACHINE_STATE_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_MACHINE_STATE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/bootstrap/shared_memory.h"
#include "runtime/cuda/device.h"

namespace coterie::nccl {

// Host memory that a clique's ranks on one machine share, and that their
// kernels can reach too. It holds the abort flag (see kernels/epilogue.h), and
// then room for the table in which the ranks record their calls (see
// kernels/checks.h). Thread-safe.
class MachineState {
 public:
  // The addresses of the two parts, for the host or for one device.
  struct View {
    uint32_t* abort_flag;
    std::byte* table;
  };

  static size_t SizeFor(size_t table_size);

  // Lets every GPU reach `memory`, which has `size` bytes.
  static absl::StatusOr<std::shared_ptr<MachineState>> Register(
      const cuda::Device& device, SharedMapping memory, size_t size);
  ~MachineState();

  View OnHost() const { return ViewAt(memory_.get()); }
  absl::StatusOr<View> On(const cuda::Device& device) const;

  void SetAbortFlag() const { std::atomic_ref(*OnHost().abort_flag) = 1; }
  // Returns a function that tells whether the flag is set. The function may
  // outlive this object.
  std::function<bool()> WatchAbortFlag() const {
    return [memory = memory_] {
      return std::atomic_ref(*ViewAt(memory.get()).abort_flag) != 0;
    };
  }

 private:
  MachineState(const cuda::Device& device, SharedMapping memory)
      : device_(device), memory_(std::move(memory)) {}

  static View ViewAt(std::byte* base);

  const cuda::Device& device_;
  const SharedMapping memory_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_MACHINE_STATE_H_
