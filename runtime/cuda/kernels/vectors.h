// Moves bytes a Vector at a time, whatever their alignment and number.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_
#define COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace coterie::cuda {

COTERIE_DEVICE bool IsAligned(const void* address, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

COTERIE_DEVICE_COLD Vector LoadPiecewise(const std::byte* from, uint32_t size) {
  if (size >= kVectorSize && IsAligned(from, sizeof(uint32_t))) {
    const auto* words = reinterpret_cast<const uint32_t*>(from);
    return {words[0] | uint64_t{words[1]} << 32,
            words[2] | uint64_t{words[3]} << 32};
  }
  Vector value = {};
  COTERIE_NO_UNROLL
  for (uint32_t i = size < kVectorSize ? size : kVectorSize; i-- > 0;) {
    value = {value.low << 8 | static_cast<uint8_t>(from[i]),
             value.high << 8 | value.low >> 56};
  }
  return value;
}

COTERIE_DEVICE_COLD void StorePiecewise(std::byte* to, uint32_t size,
                                        Vector value) {
  if (size >= kVectorSize && IsAligned(to, sizeof(uint32_t))) {
    COTERIE_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      reinterpret_cast<uint32_t*>(to)[i] = static_cast<uint32_t>(
          (i < 2 ? value.low : value.high) >> (i % 2 * 32));
    }
    return;
  }
  COTERIE_NO_UNROLL
  for (uint32_t i = 0; i < size && i < kVectorSize; ++i) {
    to[i] = static_cast<std::byte>(value.low);
    value = {value.low >> 8 | value.high << 56, value.high >> 8};
  }
}

// Touches no more than `size` bytes, and gives zeros in place of the rest.
COTERIE_DEVICE Vector LoadVector(const std::byte* from, uint32_t size) {
  if (size >= kVectorSize && IsAligned(from, kVectorSize)) {
    return *reinterpret_cast<const Vector*>(from);
  }
  return LoadPiecewise(from, size);
}

COTERIE_DEVICE void StoreVector(std::byte* to, uint32_t size, Vector value) {
  if (size >= kVectorSize && IsAligned(to, kVectorSize)) {
    *reinterpret_cast<Vector*>(to) = value;
  } else {
    StorePiecewise(to, size, value);
  }
}

// Shares out the vectors of `size` bytes among a block's threads. A thread
// gets the same offsets whenever the size is the same.
template <typename Gpu, typename Visitor>
COTERIE_DEVICE void ForEachVector(uint32_t size, const Visitor& visit) {
  COTERIE_NO_UNROLL
  for (uint32_t at = Gpu::Thread() * kVectorSize; at < size;
       at += Gpu::NumThreads() * kVectorSize) {
    visit(at);
  }
}

// Copies `size` bytes with a whole block, and to `also_to` too unless it is
// null.
template <typename Gpu>
COTERIE_DEVICE void CopyRange(std::byte* to, const std::byte* from,
                              uint32_t size, std::byte* also_to = nullptr) {
  const bool is_aligned = IsAligned(to, kVectorSize) &&
                          IsAligned(from, kVectorSize) &&
                          IsAligned(also_to, kVectorSize);
  const uint32_t num_vectors = is_aligned ? size / kVectorSize : 0;

  // Loads issued together, to cover the memory's latency.
  constexpr uint32_t kDepth = 4;
  const uint32_t stride = Gpu::NumThreads();
  COTERIE_NO_UNROLL
  for (uint32_t first = Gpu::Thread(); first < num_vectors;
       first += kDepth * stride) {
    Vector values[kDepth] = {};
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kDepth; ++i) {
      const uint32_t index = first + i * stride;
      if (index < num_vectors)
        values[i] = reinterpret_cast<const Vector*>(from)[index];
    }
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kDepth; ++i) {
      const uint32_t index = first + i * stride;
      if (index >= num_vectors) continue;
      reinterpret_cast<Vector*>(to)[index] = values[i];
      if (also_to != nullptr)
        reinterpret_cast<Vector*>(also_to)[index] = values[i];
    }
  }

  const uint32_t done = num_vectors * kVectorSize;
  ForEachVector<Gpu>(size - done, [&](uint32_t at) {
    at += done;
    const Vector value = LoadPiecewise(from + at, size - at);
    StorePiecewise(to + at, size - at, value);
    if (also_to != nullptr) StorePiecewise(also_to + at, size - at, value);
  });
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_
