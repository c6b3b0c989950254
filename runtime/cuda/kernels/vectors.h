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
  COTERIE_UNROLL
  for (uint32_t i = 0; i < kVectorSize; ++i) {
    const uint64_t byte = i < size ? static_cast<uint8_t>(from[i]) : 0;
    (i < 8 ? value.low : value.high) |= byte << (i % 8 * 8);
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
  COTERIE_UNROLL
  for (uint32_t i = 0; i < kVectorSize; ++i) {
    if (i < size) {
      to[i] = static_cast<std::byte>((i < 8 ? value.low : value.high) >>
                                     (i % 8 * 8));
    }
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

// Shares out the vectors of `size` bytes among a block's threads. A thread gets
// the same offsets in every such loop.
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
  // Loads issued together, to cover the memory's latency.
  constexpr uint32_t kDepth = 4;
  const uint32_t stride = Gpu::NumThreads() * kVectorSize;
  COTERIE_NO_UNROLL
  for (uint32_t first = Gpu::Thread() * kVectorSize; first < size;
       first += kDepth * stride) {
    Vector values[kDepth] = {};
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kDepth; ++i) {
      const uint32_t at = first + i * stride;
      if (at < size) values[i] = LoadVector(from + at, size - at);
    }
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kDepth; ++i) {
      const uint32_t at = first + i * stride;
      if (at >= size) break;
      StoreVector(to + at, size - at, values[i]);
      if (also_to != nullptr) StoreVector(also_to + at, size - at, values[i]);
    }
  }
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_
