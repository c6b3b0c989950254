// Implements Reduce. Highway compiles this file once for each instruction set.
// Sums, averages and products of floats matter most to training and inference,
// so they are written with Highway's vectors. The other reductions use
// base/arithmetic.h, in loops that the compiler vectorizes.
#include "runtime/backends/cpu/common/reduce.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime/backends/cpu/common/float_mode.h"
#include "runtime/base/arithmetic.h"

// The x86 targets listed here would lengthen the build and gain little. SVE's
// vectors have no size at compile time, so they cannot be kept in arrays.
#define HWY_DISABLED_TARGETS                                               \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/common/reduce.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace coterie::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Inputs = absl::Span<const std::byte* const>;

// Vectors are used only on targets where Highway converts f16 in hardware,
// because only those conversions round as Coterie must.
constexpr bool kHasVectors =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) ||
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR);

template <typename T, Reduction kReduction>
constexpr bool kUsesVectors =
    kHasVectors && std::is_floating_point_v<Accumulator<T>> && sizeof(T) > 1 &&
    kReduction != Reduction::kMin&& kReduction != Reduction::kMax;

// Two vectors of elements, widened to the accumulator's type. For bf16, `first`
// has the even elements and `second` the odd elements, which avoids shuffles.
template <typename D>
struct Pair {
  hn::Vec<D> first;
  hn::Vec<D> second;
};

constexpr uint32_t kHighHalf = 0xffff0000;

template <typename T, typename D>
HWY_INLINE Pair<D> LoadWidened(D d, const T* from) {
  if constexpr (std::is_same_v<T, F16>) {
    const hn::Rebind<hwy::float16_t, D> half;
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    return {hn::PromoteTo(d, hn::LoadU(half, halves)),
            hn::PromoteTo(d, hn::LoadU(half, halves + hn::Lanes(d)))};
  } else if constexpr (std::is_same_v<T, BF16>) {
    const hn::Rebind<uint32_t, D> words;
    const auto both = hn::BitCast(
        words, hn::LoadU(hn::Repartition<uint16_t, D>(), &from->bits));
    return {hn::BitCast(d, hn::ShiftLeft<16>(both)),
            hn::BitCast(d, hn::And(both, hn::Set(words, kHighHalf)))};
  } else {
    return {hn::LoadU(d, from), hn::LoadU(d, from + hn::Lanes(d))};
  }
}

// Rounds each float to the nearest bf16, which it leaves in the word's high
// half. It does this by hand because some versions of Highway truncate. A NaN
// needs no special case: it comes from a bf16 input or is the default NaN, so
// its low half is zero, and rounding cannot carry.
template <typename D>
HWY_INLINE auto RoundToBf16(D /*d*/, hn::Vec<D> value) {
  const hn::Rebind<uint32_t, D> words;
  const auto bits = hn::BitCast(words, value);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  return hn::Add(bits, hn::Add(is_odd, hn::Set(words, 0x7fff)));
}

template <typename T, typename D>
HWY_INLINE void StoreNarrowed(const Pair<D>& pair, D d, T* to) {
  if constexpr (std::is_same_v<T, F16>) {
    const hn::Rebind<hwy::float16_t, D> half;
    auto* halves = reinterpret_cast<hwy::float16_t*>(to);
    hn::StoreU(hn::DemoteTo(half, pair.first), half, halves);
    hn::StoreU(hn::DemoteTo(half, pair.second), half, halves + hn::Lanes(d));
  } else if constexpr (std::is_same_v<T, BF16>) {
    const hn::Rebind<uint32_t, D> words;
    const hn::Repartition<uint16_t, D> halves;
    const auto both =
        hn::Or(hn::ShiftRight<16>(RoundToBf16(d, pair.first)),
               hn::And(RoundToBf16(d, pair.second), hn::Set(words, kHighHalf)));
    hn::StoreU(hn::BitCast(halves, both), halves, &to->bits);
  } else {
    hn::StoreU(pair.first, d, to);
    hn::StoreU(pair.second, d, to + hn::Lanes(d));
  }
}

// Reduces all but a tail that is too short for the unrolled loop. Returns the
// number of elements that it has reduced.
template <typename T, Reduction kReduction>
size_t ReduceVectors(Inputs inputs, T* output, size_t count) {
  constexpr size_t kUnroll = 2;
  using D = hn::ScalableTag<Accumulator<T>>;
  const D d;
  const size_t width = 2 * hn::Lanes(d);
  const auto num_inputs =
      hn::Set(d, static_cast<Accumulator<T>>(inputs.size()));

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
        totals[i] = {hn::Div(totals[i].first, num_inputs),
                     hn::Div(totals[i].second, num_inputs)};
      }
      StoreNarrowed(totals[i], d, output + at + i * width);
    }
  }
  return at;
}

template <typename T, Reduction kReduction>
void ReduceTiles(Inputs inputs, T* output, size_t begin, size_t end) {
  constexpr size_t kTile = 1024 / sizeof(Accumulator<T>);
  const int num_inputs = static_cast<int>(inputs.size());
  Accumulator<T> totals[kTile];
  for (size_t at = begin; at < end; at += kTile) {
    const size_t size = std::min(kTile, end - at);
    const T* first = reinterpret_cast<const T*>(inputs[0]) + at;
    for (size_t i = 0; i < size; ++i) totals[i] = Widen(first[i]);
    for (int rank = 1; rank < num_inputs; ++rank) {
      const T* input = reinterpret_cast<const T*>(inputs[rank]) + at;
      for (size_t i = 0; i < size; ++i) {
        totals[i] = Combine<kReduction>(totals[i], Widen(input[i]));
      }
    }
    for (size_t i = 0; i < size; ++i) {
      if constexpr (kReduction == Reduction::kAverage) {
        totals[i] = Divide(totals[i], num_inputs);
      }
      output[at + i] = Narrow<T>(totals[i]);
    }
  }
}

template <typename T, Reduction kReduction>
HWY_NOINLINE void ReduceWith(Inputs inputs, std::byte* output, size_t size) {
  T* elements = reinterpret_cast<T*>(output);
  const size_t count = size / sizeof(T);
  size_t done = 0;
  if constexpr (kUsesVectors<T, kReduction>) {
    done = ReduceVectors<T, kReduction>(inputs, elements, count);
  }
  ReduceTiles<T, kReduction>(inputs, elements, done, count);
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
              size_t size) {
  VisitReduction<T>(reduction, [&]<Reduction kReduction> {
    // Only a product mixes the parts of a complex number. The other reductions
    // treat it as two reals.
    using Lane = std::conditional_t<kReduction == Reduction::kProduct, T,
                                    typename PartOf<T>::Type>;
    ReduceWith<Lane, kReduction>(inputs, output, size);
  });
}

void ReduceAny(ElementType type, Reduction reduction, Inputs inputs,
               std::byte* output, size_t size) {
  switch (ReducedAs(type, reduction)) {
#define COTERIE_CASE(enumerator, Storage, name) \
  case ElementType::enumerator:                 \
    return ReduceAs<Storage>(reduction, inputs, output, size);
    COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_CASE)
#undef COTERIE_CASE
    default:  // Validation refuses to reduce any other type.
      return;
  }
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace coterie::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace coterie::cpu {

HWY_EXPORT(ReduceAny);
HWY_EXPORT(TargetName);

void Reduce(ElementType type, Reduction reduction,
            absl::Span<const std::byte* const> inputs, std::byte* output,
            size_t size) {
  const ScopedDefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(ReduceAny)(type, reduction, inputs, output, size);
}

const char* InstructionSetName() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace coterie::cpu
#endif  // HWY_ONCE
