// Device code that copies byte ranges of any size and alignment, in 16-byte
// vectors where it can.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_
#define COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace coterie::cuda {

COTERIE_DEVICE bool IsAligned(const void* address, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

// The slow paths of LoadVector and StoreVector, for a vector that is partial or
// not aligned.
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

// Loads a vector from any address. If `size` is less than a vector, it reads
// only `size` bytes, and the rest of the result is zero.
COTERIE_DEVICE Vector LoadVector(const std::byte* from, uint32_t size) {
  if (size >= kVectorSize && IsAligned(from, kVectorSize)) {
    return *reinterpret_cast<const Vector*>(from);
  }
  return LoadPiecewise(from, size);
}

// Stores a vector to any address, but writes no more than `size` bytes.
COTERIE_DEVICE void StoreVector(std::byte* to, uint32_t size, Vector value) {
  if (size >= kVectorSize && IsAligned(to, kVectorSize)) {
    *reinterpret_cast<Vector*>(to) = value;
  } else {
    StorePiecewise(to, size, value);
  }
}

// A group of threads within a block that work on the same range.
struct Team {
  uint32_t member;  // This thread's index in the team.
  uint32_t size;
};

template <typename Gpu>
COTERIE_DEVICE Team WholeBlock() {
  return {Gpu::Thread(), Gpu::NumThreads()};
}

// Splits the block into teams, and calls `visit(part, team)` for each part. The
// teams run at the same time, so the parts' memory latencies overlap.
template <typename Gpu, typename Visitor>
COTERIE_DEVICE void ForEachPart(int num_parts, const Visitor& visit) {
  uint32_t size = Gpu::NumThreads();
  int num_teams = 1;
  auto part = static_cast<int>(Gpu::Thread());
  COTERIE_NO_UNROLL
  for (; num_teams < num_parts && size > 1; size /= 2) num_teams *= 2;
  const Team team = {Gpu::Thread() & (size - 1), size};
  COTERIE_NO_UNROLL
  for (part = part * num_teams / Gpu::NumThreads(); part < num_parts;
       part += num_teams) {
    visit(part, team);
  }
}

// Calls `visit(offset)` for each vector of the bytes [begin, end). The team's
// threads take the vectors in turn.
template <typename Visitor>
COTERIE_DEVICE void ForEachVector(Team team, uint32_t begin, uint32_t end,
                                  const Visitor& visit) {
  COTERIE_NO_UNROLL
  for (uint32_t at = begin + team.member * kVectorSize; at < end;
       at += team.size * kVectorSize) {
    visit(at);
  }
}

// Bit masks of the inputs and outputs that a copy or a reduction touches only
// once. They are accessed with the streaming hint, so that they do not evict
// the staging buffers from the cache.
struct StreamingMask {
  uint32_t inputs = 0;
  uint32_t outputs = 0;
};

// The number of loads that a thread issues together, to hide memory latency.
// More would make the widest kernels spill registers.
inline constexpr uint32_t kLoadsInFlight = 4;

// Copies `size` bytes from `from` to `output_of(index)`, for each index below
// `num_outputs`. Pass `is_aligned` only if all these addresses are aligned to a
// Vector. A thread has up to `kDepth` loads in flight.
template <typename Gpu, uint32_t kDepth = kLoadsInFlight, typename Outputs>
COTERIE_DEVICE void SpreadRange(Team team, const std::byte* from, uint32_t size,
                                int num_outputs, const Outputs& output_of,
                                bool is_aligned, StreamingMask streaming = {}) {
  const uint32_t whole = is_aligned ? size & ~(kVectorSize - 1) : 0;
  const uint32_t stride = team.size * kVectorSize;
  COTERIE_NO_UNROLL
  for (uint32_t at = team.member * kVectorSize; at < whole;
       at += kDepth * stride) {
    Vector values[kDepth];
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kDepth; ++i) {
      values[i] = Gpu::LoadIf(at + i * stride < whole, from + at, i * stride,
                              streaming.inputs);
    }
    COTERIE_NO_UNROLL
    for (int output = 0; output < num_outputs; ++output) {
      std::byte* to = output_of(output) + at;
      COTERIE_UNROLL
      for (uint32_t i = 0; i < kDepth; ++i) {
        Gpu::StoreIf(at + i * stride < whole, to, i * stride,
                     streaming.outputs >> output & 1, values[i]);
      }
    }
  }
  ForEachVector(team, whole, size, [&](uint32_t at) {
    const Vector value = LoadVector(from + at, size - at);
    COTERIE_NO_UNROLL
    for (int output = 0; output < num_outputs; ++output)
      StoreVector(output_of(output) + at, size - at, value);
  });
}

template <typename Gpu, uint32_t kDepth = kLoadsInFlight>
COTERIE_DEVICE void CopyRange(Team team, std::byte* to, const std::byte* from,
                              uint32_t size, StreamingMask streaming = {}) {
  SpreadRange<Gpu, kDepth>(
      team, from, size, 1, [&](int) { return to; },
      IsAligned(to, kVectorSize) && IsAligned(from, kVectorSize), streaming);
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_VECTORS_H_
