#include "tests/support/element_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace coterie::test {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr auto kTypes = std::to_array<ElementType>({
    {COTERIE_TYPE_BOOL, "bool", ElementType::kBool, 1},
    {COTERIE_TYPE_S8, "s8", ElementType::kSigned, 1},
    {COTERIE_TYPE_S16, "s16", ElementType::kSigned, 2},
    {COTERIE_TYPE_S32, "s32", ElementType::kSigned, 4},
    {COTERIE_TYPE_S64, "s64", ElementType::kSigned, 8},
    {COTERIE_TYPE_U8, "u8", ElementType::kUnsigned, 1},
    {COTERIE_TYPE_U16, "u16", ElementType::kUnsigned, 2},
    {COTERIE_TYPE_U32, "u32", ElementType::kUnsigned, 4},
    {COTERIE_TYPE_U64, "u64", ElementType::kUnsigned, 8},
    {COTERIE_TYPE_F8E4M3FN, "f8e4m3fn", ElementType::kReal, 1, 3},
    {COTERIE_TYPE_F8E5M2, "f8e5m2", ElementType::kReal, 1, 2},
    {COTERIE_TYPE_F16, "f16", ElementType::kReal, 2, 10},
    {COTERIE_TYPE_BF16, "bf16", ElementType::kReal, 2, 7},
    {COTERIE_TYPE_F32, "f32", ElementType::kReal, 4, 23},
    {COTERIE_TYPE_F64, "f64", ElementType::kReal, 8, 52},
    {COTERIE_TYPE_C64, "c64", ElementType::kComplex, 4, 23},
    {COTERIE_TYPE_C128, "c128", ElementType::kComplex, 8, 52},
    {COTERIE_TYPE_F8E4M3FNUZ, "f8e4m3fnuz", ElementType::kMovedOnly, 1},
    {COTERIE_TYPE_F8E5M2FNUZ, "f8e5m2fnuz", ElementType::kMovedOnly, 1},
    {COTERIE_TYPE_F8E8M0FNU, "f8e8m0fnu", ElementType::kMovedOnly, 1},
    {COTERIE_TYPE_F4E2M1FNX2, "f4e2m1fnx2", ElementType::kMovedOnly, 1},
    // These stand for PyTorch's other types, with one for each further size.
    {COTERIE_TYPE_BITS16, "bits16", ElementType::kMovedOnly, 2},
    {COTERIE_TYPE_BC32, "bc32", ElementType::kMovedOnly, 4},
});

bool HasInfinity(const ElementType& type) {
  return type.id != COTERIE_TYPE_F8E4M3FN;
}

// The exponent of the smallest normal number, which subnormals share.
int MinExponent(const ElementType& type) {
  return 2 - static_cast<int>(type.sign_bit() >> (type.mantissa_bits + 1));
}

}  // namespace

bool ElementType::Has(Coterie_Reduction reduction) const {
  if (kind == kMovedOnly) return false;
  if (reduction >= COTERIE_REDUCTION_AND) return !is_float();
  if (reduction == COTERIE_REDUCTION_AVERAGE) return kind != kBool;
  return kind != kComplex || reduction == COTERIE_REDUCTION_SUM ||
         reduction == COTERIE_REDUCTION_PRODUCT;
}

uint64_t ElementType::Load(const Bytes& bytes, size_t scalar_index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[scalar_index * scalar_size], scalar_size);
  return bits;
}

void ElementType::Store(uint64_t bits, Bytes& bytes,
                        size_t scalar_index) const {
  std::memcpy(&bytes[scalar_index * scalar_size], &bits, scalar_size);
}

uint64_t ElementType::LargestFinite() const {
  const uint64_t not_finite =
      HasInfinity(*this) ? uint64_t{1} << mantissa_bits : 1;
  return sign_bit() - not_finite - 1;
}

double ElementType::Decode(uint64_t bits) const {
  const double sign = (bits & sign_bit()) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & (sign_bit() - 1);
  if (magnitude > LargestFinite()) {
    return HasInfinity(*this) && magnitude == LargestFinite() + 1
               ? sign * std::numeric_limits<double>::infinity()
               : std::numeric_limits<double>::quiet_NaN();
  }
  // Leaving one unit of the exponent field in place supplies the implicit bit.
  const uint64_t binade = std::max<uint64_t>(magnitude >> mantissa_bits, 1) - 1;
  const uint64_t significand = magnitude - (binade << mantissa_bits);
  return sign * std::ldexp(static_cast<double>(significand),
                           MinExponent(*this) + static_cast<int>(binade) -
                               mantissa_bits);
}

uint64_t ElementType::Encode(double value) const {
  if (std::isnan(value)) return sign_bit() - 1;
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  // Infinity, or NaN in a format that has none.
  const uint64_t overflow = LargestFinite() + 1;
  if (std::isinf(value)) return sign | overflow;

  const int exponent = std::max(std::ilogb(value), MinExponent(*this));
  const auto binade = static_cast<uint64_t>(exponent - MinExponent(*this));
  const auto significand = static_cast<uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent)));
  return sign | std::min((binade << mantissa_bits) + significand, overflow);
}

std::span<const ElementType> AllTypes() { return kTypes; }

const ElementType& TypeOf(Coterie_ElementType id) {
  return kTypes.at(std::ranges::find(kTypes, id, &ElementType::id) -
                   kTypes.begin());
}

}  // namespace coterie::test
