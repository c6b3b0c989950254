#ifndef COTERIE_RUNTIME_CUDA_PINNED_H_
#define COTERIE_RUNTIME_CUDA_PINNED_H_

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

#include "absl/status/statusor.h"
#include "runtime/base/status_macros.h"
#include "runtime/cuda/device.h"

namespace coterie::cuda {

inline constexpr size_t kPinnedCellSize = 1024;

// Cells come from a pool that never shrinks, since cuMemFreeHost waits for the
// whole device.
absl::StatusOr<void*> TakePinnedCell(const Device& device);
void ReturnPinnedCell(void* cell);

struct PinnedDeleter {
  void operator()(void* cell) const { ReturnPinnedCell(cell); }
};

// A small object in host memory that every GPU reaches at the same address: how
// the host and a running kernel talk.
template <typename T>
using Pinned = std::unique_ptr<T, PinnedDeleter>;

template <typename T>
absl::StatusOr<Pinned<T>> MakePinned(const Device& device) {
  static_assert(sizeof(T) <= kPinnedCellSize &&
                std::is_trivially_destructible_v<T>);
  COTERIE_ASSIGN_OR_RETURN(void* cell, TakePinnedCell(device));
  return Pinned<T>(new (cell) T{});
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_PINNED_H_
