#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

struct Operand {
  std::vector<int64_t> dimensions;
  std::vector<int64_t> minor_to_major;
  Coterie_ElementType type = COTERIE_TYPE_F32;
  Coterie_ShapeKind kind = COTERIE_SHAPE_DENSE;
};

// An operand that suits every collective goes first.
void Check(Coterie_ThunkKind kind, const Operand& operand, int64_t dimension,
           Coterie_Reduction reduction = COTERIE_REDUCTION_SUM) {
  const int64_t ones[] = {1, 1, 1};
  const Coterie_Shape shapes[] = {
      {ones, nullptr, std::size(ones), COTERIE_TYPE_S8},
      {operand.dimensions.data(),
       operand.minor_to_major.empty() ? nullptr : operand.minor_to_major.data(),
       operand.dimensions.size(), operand.type, operand.kind}};
  client::Collective_CheckImplementable({.kind = kind,
                                         .reduction = reduction,
                                         .operands = shapes,
                                         .num_operands = 2,
                                         .dimension = dimension});
}

TEST(Implementable, TheDimensionMustBeEffectivelyMostMajor) {
  for (const Coterie_ThunkKind kind :
       {COTERIE_THUNK_ALL_GATHER, COTERIE_THUNK_REDUCE_SCATTER,
        COTERIE_THUNK_ALL_TO_ALL}) {
    EXPECT_NO_THROW(Check(kind, {{4, 8}}, 0));
    EXPECT_NO_THROW(Check(kind, {{4, 8}, {0, 1}}, 1));
    EXPECT_NO_THROW(Check(kind, {{1, 1, 8}}, 2));
    EXPECT_NO_THROW(Check(kind, {{4, 0}}, 1));
    RequireError(COTERIE_CODE_ABORTED,
                 {"operands[1]", "[4,8]{1,0}", "dimension 0 is more major",
                  "layout {0,1}"},
                 [&] { Check(kind, {{4, 8}}, 1); });
    RequireError(COTERIE_CODE_ABORTED,
                 {"dimension 2 is more major", "layout {1,2,0}"},
                 [&] { Check(kind, {{4, 1, 8}, {0, 1, 2}}, 0); });
  }
  EXPECT_NO_THROW(Check(COTERIE_THUNK_ALL_REDUCE, {{4, 8}}, 1));
}

TEST(Implementable, OperandsAreDenseArraysOfAKnownType) {
  const auto refuses = [](const Operand& operand, const char* advice) {
    RequireError(COTERIE_CODE_ABORTED, {"operands[1]", advice}, [&] {
      Check(COTERIE_THUNK_ALL_REDUCE, operand, 0, COTERIE_REDUCTION_MAX);
    });
  };
  refuses({.kind = COTERIE_SHAPE_SPARSE}, "convert it to a dense array");
  refuses({.kind = COTERIE_SHAPE_TUPLE}, "each of its arrays");
  refuses({.kind = COTERIE_SHAPE_TOKEN}, "leave it out");
  refuses({.type = 99}, "bitcast");
  refuses({.type = COTERIE_TYPE_F8E8M0FNU}, "f8e8m0fnu, which programs can");
  refuses({.type = COTERIE_TYPE_C64}, "max has no meaning for c64");
}

TEST(Implementable, NonsenseIsAnInvalidArgument) {
  const auto refuses = [](const Operand& operand, int64_t dimension,
                          const char* field) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {field},
                 [&] { Check(COTERIE_THUNK_ALL_GATHER, operand, dimension); });
  };
  refuses({{4, 8}}, 2, "dimension is 2");
  refuses({{4, 8}}, -1, "dimension is -1");
  refuses({{4, 8}, {1, 1}}, 0, "minor_to_major");
  refuses({{-4}}, 0, "negative");
  refuses({.kind = 9}, 0, "kind is 9");
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"kind"},
               [] { Check(COTERIE_THUNK_DONE, {}, 0); });
}

}  // namespace

}  // namespace coterie::test
