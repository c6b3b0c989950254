// Element types and reductions. Their enumerators have the same values as in
// the C ABI.
#ifndef COTERIE_RUNTIME_BASE_ELEMENT_TYPE_H_
#define COTERIE_RUNTIME_BASE_ELEMENT_TYPE_H_

#include <cstddef>
#include <cstdint>

namespace coterie {

// The next three structs store the element types that C++ lacks.
struct Bool {
  uint8_t bits;
};

// A float narrower than f32. In a format without infinities, a value is NaN
// only if all its exponent and mantissa bits are set.
template <typename Bits, int kExponentBits, bool kHasInfinity>
struct NarrowFloat {
  Bits bits;
};
using F8E4M3FN = NarrowFloat<uint8_t, 4, false>;
using F8E5M2 = NarrowFloat<uint8_t, 5, true>;
using F16 = NarrowFloat<uint16_t, 5, true>;
using BF16 = NarrowFloat<uint16_t, 8, true>;

template <typename Real>
struct Complex {
  Real real;
  Real imag;
};

// Applies X(enumerator, storage type, name) to every type that has arithmetic.
#define COTERIE_FOR_EACH_REDUCIBLE_TYPE(X) \
  X(kBool, Bool, bool)                     \
  X(kS8, int8_t, s8)                       \
  X(kS16, int16_t, s16)                    \
  X(kS32, int32_t, s32)                    \
  X(kS64, int64_t, s64)                    \
  X(kU8, uint8_t, u8)                      \
  X(kU16, uint16_t, u16)                   \
  X(kU32, uint32_t, u32)                   \
  X(kU64, uint64_t, u64)                   \
  X(kF8E4M3FN, F8E4M3FN, f8e4m3fn)         \
  X(kF8E5M2, F8E5M2, f8e5m2)               \
  X(kF16, F16, f16)                        \
  X(kBF16, BF16, bf16)                     \
  X(kF32, float, f32)                      \
  X(kF64, double, f64)                     \
  X(kC64, Complex<float>, c64)             \
  X(kC128, Complex<double>, c128)

// The same for the types that are only moved, and so have no kernels.
#define COTERIE_FOR_EACH_MOVED_TYPE(X)  \
  X(kF8E4M3FNUZ, std::byte, f8e4m3fnuz) \
  X(kF8E5M2FNUZ, std::byte, f8e5m2fnuz) \
  X(kF8E8M0FNU, std::byte, f8e8m0fnu)   \
  X(kF4E2M1FNX2, std::byte, f4e2m1fnx2) \
  X(kF8E5M3FNU, std::byte, f8e5m3fnu)   \
  X(kS1, std::byte, s1)                 \
  X(kS2, std::byte, s2)                 \
  X(kS3, std::byte, s3)                 \
  X(kS4, std::byte, s4)                 \
  X(kS5, std::byte, s5)                 \
  X(kS6, std::byte, s6)                 \
  X(kS7, std::byte, s7)                 \
  X(kU1, std::byte, u1)                 \
  X(kU2, std::byte, u2)                 \
  X(kU3, std::byte, u3)                 \
  X(kU4, std::byte, u4)                 \
  X(kU5, std::byte, u5)                 \
  X(kU6, std::byte, u6)                 \
  X(kU7, std::byte, u7)                 \
  X(kBits1x8, std::byte, bits1x8)       \
  X(kBits2x4, std::byte, bits2x4)       \
  X(kBits4x2, std::byte, bits4x2)       \
  X(kBits8, std::byte, bits8)           \
  X(kBits16, uint16_t, bits16)          \
  X(kC32, Complex<uint16_t>, c32)       \
  X(kBC32, Complex<uint16_t>, bc32)

#define COTERIE_FOR_EACH_ELEMENT_TYPE(X) \
  COTERIE_FOR_EACH_REDUCIBLE_TYPE(X) COTERIE_FOR_EACH_MOVED_TYPE(X)

enum class ElementType : uint8_t {
  kInvalid = 0,
#define COTERIE_ENUMERATOR(enumerator, Storage, name) enumerator,
  COTERIE_FOR_EACH_ELEMENT_TYPE(COTERIE_ENUMERATOR)
#undef COTERIE_ENUMERATOR
};
inline constexpr int kLastReducibleType = static_cast<int>(ElementType::kC128);
inline constexpr int kLastElementType = static_cast<int>(ElementType::kBC32);

enum class Reduction : uint8_t {
  kSum,
  kProduct,
  kMin,
  kMax,
  kAverage,
  kAnd,
  kOr,
  kXor
};
inline constexpr int kLastReduction = static_cast<int>(Reduction::kXor);

struct ElementInfo {
  const char* name;
  size_t size;
  size_t alignment;
};

inline constexpr ElementInfo kElementInfos[] = {
    {"invalid", 1, 1},
#define COTERIE_INFO(enumerator, Storage, name) \
  {#name, sizeof(Storage), alignof(Storage)},
    COTERIE_FOR_EACH_ELEMENT_TYPE(COTERIE_INFO)
#undef COTERIE_INFO
};

// Any value of `type` is safe to pass, since another process may have written
// it.
constexpr const ElementInfo& InfoOf(ElementType type) {
  const int index = static_cast<int>(type);
  return kElementInfos[index <= kLastElementType ? index : 0];
}

constexpr size_t SizeOf(ElementType type) { return InfoOf(type).size; }
constexpr const char* NameOf(ElementType type) { return InfoOf(type).name; }

constexpr const char* NameOf(Reduction reduction) {
  constexpr const char* kNames[] = {"sum",     "product", "min", "max",
                                    "average", "and",     "or",  "xor"};
  const int index = static_cast<int>(reduction);
  return index <= kLastReduction ? kNames[index] : "invalid";
}

constexpr bool IsComplex(ElementType type) {
  return type == ElementType::kC64 || type == ElementType::kC128;
}

constexpr bool IsReducible(ElementType type) {
  return static_cast<int>(type) <= kLastReducibleType;
}

constexpr bool IsBitwise(Reduction reduction) {
  return reduction >= Reduction::kAnd;
}

// The type whose code computes a reduction of `type`. A bitwise reduction does
// not depend on an element's width, so only bytes have code for it.
constexpr ElementType ReducedAs(ElementType type, Reduction reduction) {
  return IsBitwise(reduction) ? ElementType::kU8 : type;
}

// Whether `reduction` is defined for `type`. Complex numbers have no order,
// booleans have no average, and floats have no bitwise reductions.
constexpr bool HasMeaning(ElementType type, Reduction reduction) {
  if (!IsReducible(type)) return false;
  if (IsBitwise(reduction)) return type <= ElementType::kU64;
  if (reduction == Reduction::kMin || reduction == Reduction::kMax) {
    return !IsComplex(type);
  }
  return reduction != Reduction::kAverage || type != ElementType::kBool;
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_ELEMENT_TYPE_H_
