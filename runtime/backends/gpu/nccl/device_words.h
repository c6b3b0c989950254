// A few words of device memory, from a pool that a process's cliques share. An
// allocation of their own would cost each clique 2 MiB. Thread-safe.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_WORDS_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_WORDS_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/cuda/device.h"

namespace coterie::nccl {

inline constexpr size_t kDeviceWordsSize = 256;

// Returns the words to the pool.
struct DeviceWordsDeleter {
  void operator()(std::byte* words) const;
  const cuda::Device* device;
};

// Owns kDeviceWordsSize bytes. Keep it until no kernel uses them.
using DeviceWords = std::unique_ptr<std::byte, DeviceWordsDeleter>;

// The words are not zeroed. The pool never shrinks, since cuMemFree waits for
// the whole device.
absl::StatusOr<DeviceWords> TakeDeviceWords(const cuda::Device& device);

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_DEVICE_WORDS_H_
