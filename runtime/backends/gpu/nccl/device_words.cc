// Implements the pool of device words.
#include "runtime/backends/gpu/nccl/device_words.h"

#include <map>
#include <mutex>
#include <vector>

#include "runtime/base/per_process.h"
#include "runtime/base/status_macros.h"

namespace coterie::nccl {
namespace {

struct DeviceWordsPool {
  std::mutex mutex;
  std::map<const cuda::Device*, std::vector<std::byte*>> unused_by_device;
};

}  // namespace

absl::StatusOr<DeviceWords> TakeDeviceWords(const cuda::Device& device) {
  constexpr size_t kSlabSize = 64 << 10;
  DeviceWordsPool& pool = PerProcess<DeviceWordsPool>();
  const std::scoped_lock lock(pool.mutex);
  std::vector<std::byte*>& unused = pool.unused_by_device[&device];
  if (unused.empty()) {
    const cuda::DeviceScope scope(device);
    CUdeviceptr slab = 0;
    COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemAlloc, &slab, kSlabSize));
    for (size_t at = 0; at < kSlabSize; at += kDeviceWordsSize)
      unused.push_back(reinterpret_cast<std::byte*>(slab + at));
  }
  DeviceWords words(unused.back(), {&device});
  unused.pop_back();
  return words;
}

void DeviceWordsDeleter::operator()(std::byte* words) const {
  DeviceWordsPool& pool = PerProcess<DeviceWordsPool>();
  const std::scoped_lock lock(pool.mutex);
  pool.unused_by_device[device].push_back(words);
}

}  // namespace coterie::nccl
