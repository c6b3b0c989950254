// Implements Reduce. Highway compiles this file once for each instruction set.
// Sums, averages and products of floats matter most to training and inference,
// so they are written with Highway's vectors. The other reductions use
// base/arithmetic.h, in loops that the compiler vectorizes.
#include "runtime/backends/cpu/common/reduce.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/backends/cpu/common/float_mode.h"
#include "runtime/backends/cpu/common/simd_targets.h"
#include "runtime/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/common/reduce.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.
#include "hwy/highway.h"
#include "runtime/backends/cpu/common/float_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace coterie::cpu::HWY_NAMESPACE {

using Inputs = absl::Span<const std::byte* const>;

template <typename T, Reduction kReduction>
constexpr bool kUsesVectors =
    kHasVectors && std::is_floating_point_v<Accumulator<T>> && sizeof(T) > 1 &&
    kReduction != Reduction::kMin&& kReduction != Reduction::kMax;

// Data from the network may be at any address.
template <typename T>
HWY_INLINE T ElementAt(const std::byte* data, size_t index) {
  T element;
  std::memcpy(&element, data + index * sizeof(T), sizeof(T));
  return element;
}

// Reduces all but a tail that is too short for the unrolled loop. Returns the
// number of elements that it has reduced.
template <typename T, Reduction kReduction>
size_t ReduceVectors(Inputs inputs, T* output, size_t count, int divisor) {
  constexpr size_t kUnroll = 2;
  using D = hn::ScalableTag<Accumulator<T>>;
  const D d;
  const size_t width = 2 * hn::Lanes(d);
  const auto divisors = hn::Set(d, static_cast<Accumulator<T>>(divisor));

  size_t at = 0;
  for (; at + kUnroll * width <= count; at += kUnroll * width) {
    Pair<D> totals[kUnroll];
    const T* first = reinterpret_cast<const T*>(inputs[0]) + at;
    for (size_t i = 0; i < kUnroll; ++i)
      totals[i] = LoadWidened(d, first + i * width);
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      const T* input = reinterpret_cast<const T*>(inputs[rank]) + at;
      for (size_t i = 0; i < kUnroll; ++i) {
        auto& [a, b] = totals[i];
        const auto [next_a, next_b] = LoadWidened(d, input + i * width);
        a = kReduction == Reduction::kProduct ? hn::Mul(a, next_a)
                                              : hn::Add(a, next_a);
        b = kReduction == Reduction::kProduct ? hn::Mul(b, next_b)
                                              : hn::Add(b, next_b);
      }
    }
    for (size_t i = 0; i < kUnroll; ++i) {
      if constexpr (kReduction == Reduction::kAverage) {
        totals[i] = {hn::Div(totals[i].first, divisors),
                     hn::Div(totals[i].second, divisors)};
      }
      StoreNarrowed(totals[i], d, output + at + i * width);
    }
  }
  return at;
}

template <typename T, Reduction kReduction>
void ReduceTiles(Inputs inputs, T* output, size_t begin, size_t end,
                 int divisor) {
  constexpr size_t kTile = 1024 / sizeof(Accumulator<T>);
  const int num_inputs = static_cast<int>(inputs.size());
  Accumulator<T> totals[kTile];
  for (size_t at = begin; at < end; at += kTile) {
    const size_t size = std::min(kTile, end - at);
    const std::byte* first = inputs[0] + at * sizeof(T);
    for (size_t i = 0; i < size; ++i) totals[i] = Widen(ElementAt<T>(first, i));
    for (int rank = 1; rank < num_inputs; ++rank) {
      const std::byte* input = inputs[rank] + at * sizeof(T);
      for (size_t i = 0; i < size; ++i) {
        totals[i] =
            Combine<kReduction>(totals[i], Widen(ElementAt<T>(input, i)));
      }
    }
    for (size_t i = 0; i < size; ++i) {
      if constexpr (kReduction == Reduction::kAverage) {
        totals[i] = Divide(totals[i], divisor);
      }
      output[at + i] = Narrow<T>(totals[i]);
    }
  }
}

template <typename T, Reduction kReduction>
HWY_NOINLINE void ReduceWith(Inputs inputs, std::byte* output, size_t size,
                             int divisor) {
  T* elements = reinterpret_cast<T*>(output);
  const size_t count = size / sizeof(T);
  size_t done = 0;
  if constexpr (kUsesVectors<T, kReduction>) {
    done = ReduceVectors<T, kReduction>(inputs, elements, count, divisor);
  }
  ReduceTiles<T, kReduction>(inputs, elements, done, count, divisor);
}

template <typename T>
struct PartOf {
  using Type = T;
};
template <IsComplexNumber T>
struct PartOf<T> {
  using Type = decltype(T::real);
};

template <typename T>
void ReduceAs(Reduction reduction, Inputs inputs, std::byte* output,
              size_t size, int divisor) {
  VisitReduction<T>(reduction, [&]<Reduction kReduction> {
    // Only a product mixes the parts of a complex number. The other reductions
    // treat it as two reals.
    using Lane = std::conditional_t<kReduction == Reduction::kProduct, T,
                                    typename PartOf<T>::Type>;
    ReduceWith<Lane, kReduction>(inputs, output, size, divisor);
  });
}

void ReduceAny(ElementType type, Reduction reduction, Inputs inputs,
               std::byte* output, size_t size, int divisor) {
  switch (ReducedAs(type, reduction)) {
#define COTERIE_CASE(enumerator, Storage, name) \
  case ElementType::enumerator:                 \
    return ReduceAs<Storage>(reduction, inputs, output, size, divisor);
    COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_CASE)
#undef COTERIE_CASE
    default:  // Validation refuses to reduce any other type.
      return;
  }
}

template <typename T>
void ConvertAs(bool widens, const std::byte* HWY_RESTRICT from,
               std::byte* HWY_RESTRICT to, size_t count) {
  if (widens) {
    for (size_t i = 0; i < count; ++i)
      reinterpret_cast<float*>(to)[i] = Widen(ElementAt<T>(from, i));
  } else {
    for (size_t i = 0; i < count; ++i)
      reinterpret_cast<T*>(to)[i] = Narrow<T>(ElementAt<float>(from, i));
  }
}

void ConvertAny(ElementType type, bool widens, const std::byte* from,
                std::byte* to, size_t count) {
  const auto convert = type == ElementType::kBF16     ? ConvertAs<BF16>
                       : type == ElementType::kF16    ? ConvertAs<F16>
                       : type == ElementType::kF8E5M2 ? ConvertAs<F8E5M2>
                                                      : ConvertAs<F8E4M3FN>;
  convert(widens, from, to, count);
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace coterie::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace coterie::cpu {

HWY_EXPORT(ReduceAny);
HWY_EXPORT(ConvertAny);
HWY_EXPORT(TargetName);

void Reduce(ElementType type, Reduction reduction,
            absl::Span<const std::byte* const> inputs, std::byte* output,
            size_t size, int divisor) {
  const ScopedDefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(ReduceAny)(
      type, reduction, inputs, output, size,
      divisor != 0 ? divisor : static_cast<int>(inputs.size()));
}

void WidenToF32(ElementType type, const std::byte* from, std::byte* to,
                size_t count) {
  const ScopedDefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(ConvertAny)(type, /*widens=*/true, from, to, count);
}

void NarrowFromF32(ElementType type, const std::byte* from, std::byte* to,
                   size_t count) {
  const ScopedDefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(ConvertAny)(type, /*widens=*/false, from, to, count);
}

const char* InstructionSetName() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace coterie::cpu
#endif  // HWY_ONCE
