// Loads and stores floats of any width as Highway's vectors. Highway includes
// this file once for each instruction set, which is why its guard toggles.
#if defined(COTERIE_RUNTIME_BACKENDS_CPU_COMMON_FLOAT_VECTORS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_FLOAT_VECTORS_INL_H_
#undef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_FLOAT_VECTORS_INL_H_
#else
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_FLOAT_VECTORS_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "runtime/base/element_type.h"

HWY_BEFORE_NAMESPACE();
namespace coterie::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Vectors are used only on targets where Highway converts f16 in hardware,
// because only those conversions round as Coterie must.
constexpr bool kHasVectors =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) ||
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR);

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
    const auto both =
        hn::BitCast(words, hn::LoadU(hn::Repartition<uint16_t, D>(),
                                     reinterpret_cast<const uint16_t*>(from)));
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

}  // namespace coterie::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_FLOAT_VECTORS_INL_H_
