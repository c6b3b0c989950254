// Known answers for the reference, and proof that the inputs are hard.
#include "tests/support/reference.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <set>
#include <vector>

#include "coterie/coterie.h"
#include "tests/support/call.h"
#include "tests/support/element_type.h"
#include "tests/support/inputs.h"

namespace coterie::test {
namespace {

constexpr Coterie_Reduction kSum = COTERIE_REDUCTION_SUM;
constexpr Coterie_Reduction kProduct = COTERIE_REDUCTION_PRODUCT;
constexpr Coterie_Reduction kMin = COTERIE_REDUCTION_MIN;
constexpr Coterie_Reduction kMax = COTERIE_REDUCTION_MAX;
constexpr Coterie_Reduction kAverage = COTERIE_REDUCTION_AVERAGE;

// The bits of one element on each rank, and of the result. A c64 has its
// imaginary part in the high half.
struct KnownAnswer {
  const char* what;
  Coterie_ElementType type;
  Coterie_Reduction reduction;
  std::vector<uint64_t> inputs;
  uint64_t result;
};

std::vector<KnownAnswer> KnownAnswers() {
  // clang-format off
  return {
      {"bool sum is OR", COTERIE_TYPE_BOOL, kSum, {1, 1, 0}, 1},
      {"bool product is AND", COTERIE_TYPE_BOOL, kProduct, {1, 1, 0}, 0},
      {"integers wrap", COTERIE_TYPE_U8, kProduct, {16, 17}, 16},
      {"signed order", COTERIE_TYPE_S8, kMin, {1, 0xff}, 0xff},
      {"unsigned order", COTERIE_TYPE_U8, kMin, {1, 0xff}, 1},
      {"-7 / 2 is -3", COTERIE_TYPE_S16, kAverage, {0xfff9, 0}, 0xfffd},
      {"the sum wraps first", COTERIE_TYPE_S8, kAverage, {100, 100}, 0xe4},
      {"256 + 1 ties down", COTERIE_TYPE_BF16, kSum, {0x4380, 0x3f80}, 0x4380},
      {"258 + 1 ties up", COTERIE_TYPE_BF16, kSum, {0x4381, 0x3f80}, 0x4382},
      {"256 + 1 + 1 rounds once", COTERIE_TYPE_BF16, kSum,
       {0x4380, 0x3f80, 0x3f80}, 0x4381},
      {"overflow", COTERIE_TYPE_F16, kSum, {0x7bff, 0x4c00}, 0x7c00},
      {"dividing comes before rounding", COTERIE_TYPE_F16, kAverage,
       {0x7bff, 0x7bff}, 0x7bff},
      {"448 + 16 ties down", COTERIE_TYPE_F8E4M3FN, kSum, {0x7e, 0x58}, 0x7e},
      {"448 + 32 is NaN", COTERIE_TYPE_F8E4M3FN, kSum, {0x7e, 0x60}, 0x7f},
      {"subnormals add", COTERIE_TYPE_F8E5M2, kSum, {0x03, 0x01}, 0x04},
      {"2^24 + 1 + 1 goes left to right", COTERIE_TYPE_F32, kSum,
       {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000},
      {"-0 + -0 is -0", COTERIE_TYPE_F16, kSum, {0x8000, 0x8000}, 0x8000},
      {"-0 is below +0", COTERIE_TYPE_F16, kMin, {0, 0x8000, 0}, 0x8000},
      {"+0 is above -0", COTERIE_TYPE_F16, kMax, {0x8000, 0, 0x8000}, 0},
      {"NaN beats infinity", COTERIE_TYPE_F16, kMax, {0x7e00, 0x7c00}, 0x7fff},
      {"(1 + 2i)(3 + 4i) is -5 + 10i", COTERIE_TYPE_C64, kProduct,
       {0x40000000'3f800000, 0x40800000'40400000}, 0x41200000'c0a00000},
      {"products round before they are subtracted", COTERIE_TYPE_C64, kProduct,
       {0x3f800001'3f800001, 0x3f800001'3f800001}, 0x40000002'00000000},
      {"both parts are averaged", COTERIE_TYPE_C64, kAverage,
       {0x40000000'3f800000, 0x40800000'40400000}, 0x40400000'40000000},
  };
  // clang-format on
}

Bytes ToBytes(const ElementType& type, uint64_t bits) {
  Bytes bytes(type.size());
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = bits >> (8 * i);
  return bytes;
}

TEST(Reference, GivesKnownAnswers) {
  for (const KnownAnswer& known : KnownAnswers()) {
    const ElementType& type = TypeOf(known.type);
    std::vector<Bytes> inputs;
    inputs.reserve(known.inputs.size());
    for (const uint64_t bits : known.inputs) {
      inputs.push_back(ToBytes(type, bits));
    }
    EXPECT_EQ(Reduce(type, known.reduction, inputs),
              ToBytes(type, known.result))
        << known.what;
  }
}

// One routine converts all formats, so the hardware's two vouch for the rest.
TEST(Reference, ConvertsAsTheHardwareDoes) {
  for (uint64_t i = 0; i < 100'000; ++i) {
    const uint64_t bits = Hash(i, 0);
    const auto wide = std::bit_cast<double>(bits);
    if (std::isnan(wide)) continue;
    ASSERT_EQ(TypeOf(COTERIE_TYPE_F64).Decode(bits), wide);
    ASSERT_EQ(TypeOf(COTERIE_TYPE_F64).Encode(wide), bits);
    ASSERT_EQ(TypeOf(COTERIE_TYPE_F32).Encode(wide),
              std::bit_cast<uint32_t>(static_cast<float>(wide)));
  }
}

Bytes ReducedBackwards(const Inputs& inputs) {
  std::vector<Bytes> backwards;
  for (int rank = inputs.num_ranks - 1; rank >= 0; --rank) {
    backwards.push_back(inputs.Of(rank));
  }
  return Reduce(TypeOf(inputs.type), inputs.reduction, backwards);
}

TEST(Reference, InputsShowTheOrderUnlessAskedNotTo) {
  for (const Coterie_Reduction reduction : {kSum, kProduct}) {
    Inputs inputs = {.type = COTERIE_TYPE_F32,
                     .count = 2500,
                     .num_ranks = 3,
                     .reduction = reduction};
    EXPECT_NE(inputs.Reduced(), ReducedBackwards(inputs));
    inputs.any_order = true;
    EXPECT_EQ(inputs.Reduced(), ReducedBackwards(inputs));
  }
}

TEST(Reference, ResultsIncludeEveryClassOfFloat) {
  const ElementType& type = TypeOf(COTERIE_TYPE_F64);
  for (const Coterie_Reduction reduction : kArithmeticReductions) {
    const Inputs inputs = {
        .type = type.id, .count = 709, .num_ranks = 2, .reduction = reduction};
    const Bytes results = inputs.Reduced();
    std::set<int> classes;
    for (size_t i = 0; i < inputs.count; ++i) {
      classes.insert(std::fpclassify(type.Decode(type.Load(results, i))));
    }
    EXPECT_EQ(classes, (std::set<int>{FP_NAN, FP_INFINITE, FP_ZERO,
                                      FP_SUBNORMAL, FP_NORMAL}))
        << "reduction " << reduction;
  }
}

}  // namespace
}  // namespace coterie::test
