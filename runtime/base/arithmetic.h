// What a reduction computes for one element, on CPUs and GPUs alike:
//
//   auto total = Widen(input[0]);
//   for (rank = 1; rank < n; ++rank)
//     total = Combine<kReduction>(total, Widen(input[rank]));
//   if (kReduction == Reduction::kAverage) total = Divide(total, n);
//   output = Narrow<T>(total);
//
// docs/numbers.md states the rules. The build turns off fused multiply-add.
#ifndef COTERIE_RUNTIME_BASE_ARITHMETIC_H_
#define COTERIE_RUNTIME_BASE_ARITHMETIC_H_

#include <cstdint>
#include <type_traits>

#include "runtime/base/element_type.h"
#include "runtime/base/host_device.h"
#include "runtime/base/narrow_float.h"

namespace coterie {

template <typename T>
concept IsNarrowFloat = requires { FloatFormat<T>::kMantissaBits; };

template <typename T>
concept IsComplexNumber = requires(T value) { value.imag; };

// Whether the storage type T has code for the reduction. This is the
// compile-time form of HasMeaning and ReducedAs.
template <typename T, Reduction kReduction>
concept Reducible =
    (kReduction < Reduction::kAnd || std::is_same_v<T, uint8_t>) &&
    !(std::is_same_v<T, Bool> && kReduction == Reduction::kAverage) &&
    !(IsComplexNumber<T> &&
      (kReduction == Reduction::kMin || kReduction == Reduction::kMax));

// The type in which elements of T are reduced.
template <typename T>
using Accumulator = std::conditional_t<IsNarrowFloat<T>, float, T>;

template <typename T>
COTERIE_HOST_DEVICE Accumulator<T> Widen(T value) {
  if constexpr (IsNarrowFloat<T>) {
    return FloatFormat<T>::Widen(value);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return {static_cast<uint8_t>(value.bits != 0)};
  } else {
    return value;
  }
}

template <Reduction kReduction>
COTERIE_HOST_DEVICE Bool Combine(Bool a, Bool b) {
  constexpr bool kAny =
      kReduction == Reduction::kSum || kReduction == Reduction::kMax;
  return {static_cast<uint8_t>(kAny ? a.bits | b.bits : a.bits & b.bits)};
}

template <Reduction kReduction, typename T>
  requires std::is_integral_v<T>
COTERIE_HOST_DEVICE T Combine(T a, T b) {
  // Unsigned and at least as wide as int, so that overflow wraps.
  using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  if constexpr (kReduction == Reduction::kMin) {
    return b < a ? b : a;
  } else if constexpr (kReduction == Reduction::kMax) {
    return b > a ? b : a;
  } else if constexpr (kReduction == Reduction::kAnd) {
    return a & b;
  } else if constexpr (kReduction == Reduction::kOr) {
    return a | b;
  } else if constexpr (kReduction == Reduction::kXor) {
    return a ^ b;
  } else if constexpr (kReduction == Reduction::kProduct) {
    return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  } else {
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  }
}

template <Reduction kReduction, typename T>
  requires std::is_floating_point_v<T>
COTERIE_HOST_DEVICE T Combine(T a, T b) {
  if constexpr (kReduction == Reduction::kMin ||
                kReduction == Reduction::kMax) {
    constexpr bool kMin = kReduction == Reduction::kMin;
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    // Values that compare equal differ at most in the sign of zero: min picks
    // -0, and max picks +0. If either value is NaN, no comparison holds, and
    // the result is their sum, which is NaN.
    const T tie = BitCast<T>(kMin ? BitCast<Bits>(a) | BitCast<Bits>(b)
                                  : BitCast<Bits>(a) & BitCast<Bits>(b));
    T result = a == b ? tie : a + b;
    result = a < b ? (kMin ? a : b) : result;
    return b < a ? (kMin ? b : a) : result;
  } else if constexpr (kReduction == Reduction::kProduct) {
    return a * b;
  } else {
    return a + b;
  }
}

// Forces `product` to be rounded before it is added to anything. GCC's
// vectorizer recognizes complex multiplication, and turns it into fused
// multiply-adds even under -ffp-contract=off.
template <typename Real>
COTERIE_HOST_DEVICE Real Unfused(Real product) {
#ifndef __CUDA_ARCH__
  asm("" : "+r"(product));
#endif
  return product;
}

template <Reduction kReduction, typename Real>
COTERIE_HOST_DEVICE Complex<Real> Combine(Complex<Real> a, Complex<Real> b) {
  if constexpr (kReduction == Reduction::kProduct) {
    return {Unfused(a.real * b.real) - Unfused(a.imag * b.imag),
            Unfused(a.real * b.imag) + Unfused(a.imag * b.real)};
  } else {
    return {a.real + b.real, a.imag + b.imag};
  }
}

template <typename T>
COTERIE_HOST_DEVICE T Divide(T total, int num_ranks) {
  if constexpr (IsComplexNumber<T>) {
    return {Divide(total.real, num_ranks), Divide(total.imag, num_ranks)};
  } else {
    using Promoted = std::common_type_t<T, int>;
    return static_cast<T>(total / static_cast<Promoted>(num_ranks));
  }
}

template <typename T>
COTERIE_HOST_DEVICE T Narrow(Accumulator<T> total) {
  if constexpr (IsNarrowFloat<T>) {
    return FloatFormat<T>::Narrow(total);
  } else {
    return total;
  }
}

// Turns `reduction` into a template argument, by calling
// `visit.operator()<reduction>()`. Does nothing if T has no code for the
// reduction.
template <typename T, int kCandidate = 0, typename Visitor>
COTERIE_HOST_DEVICE void VisitReduction(Reduction reduction,
                                        const Visitor& visit) {
  constexpr auto kReduction = static_cast<Reduction>(kCandidate);
  if constexpr (Reducible<T, kReduction>) {
    if (reduction == kReduction) return visit.template operator()<kReduction>();
  }
  if constexpr (kCandidate < kLastReduction) {
    VisitReduction<T, kCandidate + 1>(reduction, visit);
  }
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_ARITHMETIC_H_
