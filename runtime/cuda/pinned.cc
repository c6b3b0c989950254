#include "runtime/cuda/pinned.h"

#include <mutex>
#include <vector>

namespace coterie::cuda {
namespace {

struct Pool {
  std::mutex mutex;
  std::vector<void*> free_cells;
};

Pool& ThePool() {
  static Pool& pool = *new Pool;
  return pool;
}

}  // namespace

absl::StatusOr<void*> TakePinnedCell(const Device& device) {
  constexpr size_t kSlabSize = size_t{64} << 10;
  Pool& pool = ThePool();
  const std::scoped_lock lock(pool.mutex);
  if (pool.free_cells.empty()) {
    const DeviceScope scope(device);
    void* slab = nullptr;
    COTERIE_RETURN_IF_ERROR(
        COTERIE_CUDA(cuMemHostAlloc, &slab, kSlabSize,
                     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    for (size_t at = 0; at < kSlabSize; at += kPinnedCellSize) {
      pool.free_cells.push_back(static_cast<std::byte*>(slab) + at);
    }
  }
  void* cell = pool.free_cells.back();
  pool.free_cells.pop_back();
  return cell;
}

void ReturnPinnedCell(void* cell) {
  Pool& pool = ThePool();
  const std::scoped_lock lock(pool.mutex);
  pool.free_cells.push_back(cell);
}

}  // namespace coterie::cuda
