// Arithmetic on a Vector of f32, f16 or bf16. A GPU converts and adds 16-bit
// floats two at a time, and gets the same bits as base/arithmetic.h.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_FLOAT_VECTOR_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_FLOAT_VECTOR_H_

#include <cstdint>
#include <type_traits>

#include "runtime/base/arithmetic.h"
#include "runtime/collective/rms_norm.h"
#include "runtime/cuda/kernels/kernel.h"

namespace coterie::gpu {

// The elements of a Vector of T, widened to f32.
template <typename T>
struct FloatVector {
  static constexpr int kCount = cuda::kVectorSize / sizeof(T);

  COTERIE_DEVICE static FloatVector Unpack(cuda::Vector packed) {
    const auto words = BitCast<Words>(packed);
    FloatVector floats;
    COTERIE_UNROLL
    for (int i = 0; i < kNumWords; ++i) {
      const uint32_t word = words.at[i];
      if constexpr (std::is_same_v<T, float>) {
        floats.at[i] = BitCast<float>(word);
      } else {
        floats.at[2 * i] = Widen(T{static_cast<uint16_t>(word)});
        floats.at[2 * i + 1] = Widen(T{static_cast<uint16_t>(word >> 16)});
      }
    }
    return floats;
  }

  // Rounds each element to T.
  COTERIE_DEVICE cuda::Vector Pack() const {
    Words words;
    COTERIE_UNROLL
    for (int i = 0; i < kNumWords; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        words.at[i] = BitCast<uint32_t>(at[i]);
      } else {
        words.at[i] = PackPair(at[2 * i], at[2 * i + 1]);
      }
    }
    return BitCast<cuda::Vector>(words);
  }

  // Applies Saturate to each element, and returns the kCount bytes.
  COTERIE_DEVICE uint64_t PackSaturated() const {
    uint64_t bytes = 0;
    COTERIE_UNROLL
    for (int i = 0; i < kCount; i += 2) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
      uint16_t pair;
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
          : "=h"(pair)
          : "f"(at[i + 1]), "f"(at[i]));
#else
      const uint32_t pair =
          Saturate(at[i]).bits | uint32_t{Saturate(at[i + 1]).bits} << 8;
#endif
      bytes |= uint64_t{pair} << (8 * i);
    }
    return bytes;
  }

  // Adds in f32, and rounds to T. A GPU rounds only once. The result is the
  // same, because f32 has more than twice the precision of a 16-bit float.
  COTERIE_DEVICE static cuda::Vector Add(cuda::Vector a, cuda::Vector b) {
#ifdef __CUDA_ARCH__
    if constexpr (!std::is_same_v<T, float>) {
      auto sums = BitCast<Words>(a);
      const auto words = BitCast<Words>(b);
      COTERIE_UNROLL
      for (int i = 0; i < kNumWords; ++i) {
        if constexpr (std::is_same_v<T, F16>) {
          asm("add.rn.f16x2 %0, %0, %1;" : "+r"(sums.at[i]) : "r"(words.at[i]));
        } else {
          // Before sm_90, bf16 has no addition, so this multiplies by one.
          asm("fma.rn.bf16x2 %0, %0, %2, %1;"
              : "+r"(sums.at[i])
              : "r"(words.at[i]), "r"(0x3f803f80));
        }
      }
      return BitCast<cuda::Vector>(sums);
    }
#endif
    FloatVector sums = Unpack(a);
    const FloatVector floats = Unpack(b);
    COTERIE_UNROLL
    for (int i = 0; i < kCount; ++i) sums.at[i] += floats.at[i];
    return sums.Pack();
  }

  // Sums the squares of neighbours, then neighbouring sums, and so on.
  template <int kFirst = 0, int kLength = kCount>
  COTERIE_DEVICE float SumSquares() const {
    if constexpr (kLength == 1) {
      return at[kFirst] * at[kFirst];
    } else {
      return SumSquares<kFirst, kLength / 2>() +
             SumSquares<kFirst + kLength / 2, kLength / 2>();
    }
  }

  float at[kCount];

 private:
  static constexpr int kNumWords = cuda::kVectorSize / sizeof(uint32_t);
  struct Words {
    uint32_t at[kNumWords];
  };

  COTERIE_DEVICE static uint32_t PackPair(float low, float high) {
#ifdef __CUDA_ARCH__
    uint32_t word;
    if constexpr (std::is_same_v<T, F16>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    }
    return word;
#else
    return Narrow<T>(low).bits | uint32_t{Narrow<T>(high).bits} << 16;
#endif
  }
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_FLOAT_VECTOR_H_
