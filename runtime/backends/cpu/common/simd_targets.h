// The instruction sets that Highway compiles for. Include this before any of
// Highway's headers.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIMD_TARGETS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIMD_TARGETS_H_

// The x86 targets listed here would lengthen the build and gain little. SVE's
// vectors have no size at compile time, so they cannot be kept in arrays.
#define HWY_DISABLED_TARGETS                                               \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128)

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_SIMD_TARGETS_H_
