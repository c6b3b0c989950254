#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "coterie/program_limits.h"
#include "tests/program/random_spec.h"
#include "tests/support/program_spec.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

ProgramSpec SpecOf(std::vector<Step> steps) {
  return {.num_replicas = 3,
          .sizes = {400, 400},
          .groupings = {Everyone(), {{{0, 1}, {2}}}, {}},
          .steps = std::move(steps)};
}

void ExpectRefused(std::vector<Step> steps,
                   const std::vector<std::string>& mentions,
                   Location location = Location::current()) {
  RequireError(
      COTERIE_CODE_INVALID_ARGUMENT, mentions,
      [&] { SpecOf(std::move(steps)).Build(); }, location);
}

Step Gather() {
  return Collective(COTERIE_THUNK_ALL_GATHER, Words(0, 0, 10), Words(1, 0, 30));
}
Step ValidSum() {
  return Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 50, 10),
                    Words(0, 50, 10));
}

Step Pairs(Coterie_ThunkKind kind, std::vector<int32_t> sources,
           std::vector<int32_t> targets) {
  Step step = Collective(kind, Words(0, 0, 10), Words(1, 0, 10));
  step.sources = std::move(sources);
  step.targets = std::move(targets);
  return step;
}

template <typename Change>
Step With(Step step, Change change) {
  change(step);
  return step;
}

TEST(Validation, ASliceLiesInItsAllocation) {
  const auto refuses = [](Coterie_Slice slice, const char* mention) {
    ExpectRefused(
        {ValidSum(), CallOf("f", {{slice}})},
        {"thunks[1], thunk 101 \"step 1\"", "uses[0].slice", mention});
  };
  refuses(Words(2, 0, 1), "allocation is 2");
  refuses(Words(0, 100, 1), "outside allocation 0");
  refuses({.offset = 8, .size = UINT64_MAX}, "outside allocation 0");
  refuses({.offset = UINT64_MAX, .size = 2}, "outside allocation 0");
  EXPECT_NO_THROW(
      SpecOf({CallOf("f", {{Words(0, 100, 0)}, {Words(1, 0, 100)}})}).Build());
}

TEST(Validation, AnOperandFitsItsSlicesInTheLargestGroup) {
  const auto refuses = [](const auto& change, const char* mention) {
    ExpectRefused(
        {With(Gather(), [&](Step& step) { change(step.operands[0]); })},
        {"operands[0]", mention});
  };
  refuses([](Coterie_Operand& operand) { operand.destination.size -= 1; },
          "too few for 3 blocks of 10 s32");
  refuses([](Coterie_Operand& operand) { operand.count = uint64_t{1} << 62; },
          "too few");
  refuses([](Coterie_Operand& operand) { operand.source.offset = 2; },
          "multiple of 4");
  refuses([](Coterie_Operand& operand) { operand.element_type = 99; },
          "element_type is 99");
  refuses(
      [](Coterie_Operand& operand) {
        operand.element_type = COTERIE_TYPE_F8E4M3FNUZ;
      },
      "f8e4m3fnuz, which programs can move only as u8");
  refuses([](Coterie_Operand& operand) { operand.source.memory_space = 2; },
          "memory_space is 2");
}

TEST(Validation, FieldsSuitTheOperation) {
  ExpectRefused({With(ValidSum(), [](Step& step) { step.operands.clear(); })},
                {"operands is empty"});
  ExpectRefused({With(ValidSum(), [](Step& step) { step.grouping = 3; })},
                {"grouping is 3"});
  ExpectRefused({With(ValidSum(), [](Step& step) { step.grouping = -1; })},
                {"grouping is -1"});
  ExpectRefused({Pairs(COTERIE_THUNK_PERMUTE, {0}, {-2})}, {"a target is -2"});
  ExpectRefused({With(ValidSum(), [](Step& step) { step.kind = 63; })},
                {"kind is 63"});
  ExpectRefused({With(ValidSum(), [](Step& step) { step.reduction = 8; })},
                {"reduction is 8"});
  ExpectRefused(
      {With(ValidSum(),
            [](Step& step) { step.reduction = COTERIE_REDUCTION_AND; })},
      {"reduction is and", "programs have no bitwise"});
  ExpectRefused({With(ValidSum(), [](Step& step) { step.root = 1; })},
                {"only a broadcast"});
  ExpectRefused(
      {With(ValidSum(), [](Step& step) { step.p2p_memcpy_enabled = true; })},
      {"only an all-gather"});
  ExpectRefused(
      {With(Gather(),
            [](Step& step) { step.reduction = COTERIE_REDUCTION_MAX; })},
      {"does not reduce"});
  ExpectRefused({With(ValidSum(),
                      [](Step& step) {
                        step.reduction = COTERIE_REDUCTION_AVERAGE;
                        step.operands[0].element_type = COTERIE_TYPE_BOOL;
                      })},
                {"average has no meaning for bool"});
  ExpectRefused({With(ValidSum(),
                      [](Step& step) {
                        step.kind = COTERIE_THUNK_BROADCAST;
                        step.grouping = 1;
                        step.root = 1;
                      })},
                {"root is 1", "smallest group"});
  ExpectRefused({CallOf("")}, {"name is empty"});
  ExpectRefused({CallOf(std::string(COTERIE_PROGRAM_MAX_NAME_BYTES + 1, 'f'))},
                {"name has 4097 bytes"});
}

TEST(Validation, OperandsOverlapOnlyInPlace) {
  ExpectRefused(
      {Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 0, 10), Words(0, 9, 10))},
      {"overlaps"});
  ExpectRefused(
      {Collective(COTERIE_THUNK_ALL_GATHER, Words(0, 0, 10), Words(0, 0, 30))},
      {"overlaps"});
  ExpectRefused(
      {With(ValidSum(),
            [](Step& step) {
              step.operands.push_back(
                  {Words(0, 59, 1), Words(1, 0, 1), 1, COTERIE_TYPE_S32});
            })},
      {"operands[1].source overlaps operands[0].destination"});
}

TEST(Validation, PairsAreRanksAndSendsCannotDeadlock) {
  const auto both = [](const std::vector<int32_t>& sources,
                       const std::vector<int32_t>& targets) {
    return std::vector{Pairs(COTERIE_THUNK_SEND, sources, targets),
                       Pairs(COTERIE_THUNK_RECV, sources, targets)};
  };
  ExpectRefused({Pairs(COTERIE_THUNK_PERMUTE, {0}, {3})}, {"targets lists 3"});
  ExpectRefused({Pairs(COTERIE_THUNK_PERMUTE, {0, 1}, {2, 2})}, {"2 twice"});
  ExpectRefused(both({1, 2, 1}, {0, 1, 2}), {"cycle", "use a permute"});
  ExpectRefused(both({1}, {1}), {"cycle"});
  const std::vector<Step> chain = both({2, 0}, {0, 1});
  EXPECT_NO_THROW(
      SpecOf({chain[0], CallOf("f"), chain[1], chain[1], chain[0]}).Build());
  ExpectRefused({chain[0]}, {"thunks[0]", "must be its receive"});
  ExpectRefused({chain[1], ValidSum(), chain[0]},
                {"thunks[0]", "must be its send"});
  ExpectRefused({chain[0], both({2}, {0})[1]}, {"the same grouping, pairs"});
}

TEST(Validation, MetadataHasItsExactSizeAndMode) {
  const Step metadata = {.kind = COTERIE_THUNK_METADATA,
                         .parameters = {Words(0, 0, 1)},
                         .result = Words(1, 0, 12)};
  EXPECT_NO_THROW(SpecOf({metadata}).Build());
  ExpectRefused({With(metadata, [](Step& step) { step.result.size += 8; })},
                {"take exactly 48"});
  ExpectRefused({With(metadata, [](Step& step) { step.result.offset = 4; })},
                {"multiple of 8"});
  ExpectRefused({With(metadata, [](Step& step) { step.grouping = 2; })},
                {"CROSS_REPLICA_AND_PARTITION"});
  ExpectRefused(
      {With(metadata, [](Step& step) { step.parameters[0].offset = 400; })},
      {"parameters[0]", "outside"});
}

TEST(Validation, EachStartHasOneDone) {
  ExpectRefused({Gather(), Done(0)}, {"thunks[1]", "a done with no start"});
  ExpectRefused({Done(0), Start(Gather())},
                {"thunks[0]", "a done with no start"});
  ExpectRefused({Start(Gather()), Done(0), Done(0)},
                {"thunks[2]", "a done with no start"});
  ExpectRefused({Start(Gather()), Start(ValidSum()), Done(1)},
                {"thunks[0]", "never finished"});
}

TEST(Validation, NothingDisturbsACollectiveInFlight) {
  const auto around = [](Coterie_BufferUse use) {
    return std::vector{Start(Gather()), CallOf("f", {use}), Done(0)};
  };
  ExpectRefused(
      around({Words(0, 9, 5), true}),
      {"thunk 101", "is written while", "thunk 100", "operands[0].source"});
  ExpectRefused(around({Words(1, 29, 1), false}),
                {"is read while", "operands[0].destination"});
  EXPECT_NO_THROW(SpecOf(around({Words(0, 0, 10), false})).Build());
  EXPECT_NO_THROW(SpecOf(around({Words(1, 30, 1), true})).Build());
  EXPECT_NO_THROW(SpecOf(around({Words(1, 5, 0), true})).Build());
}

TEST(Validation, FindsTheFirstHazardOfRandomPrograms) {
  constexpr int kNumPrograms = 400;
  int num_refused = 0;
  for (uint64_t seed = 0; seed < kNumPrograms; ++seed) {
    SCOPED_TRACE(seed);
    const RandomSpec made = MakeRandomSpec({.seed = seed,
                                            .num_devices = 8,
                                            .num_steps = 20,
                                            .may_have_hazards = true});
    if (!made.first_hazard.has_value()) {
      EXPECT_NO_THROW(made.spec.Build());
      continue;
    }
    ++num_refused;
    const client::Error error =
        RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"put the done first"},
                     [&] { made.spec.Build(); });
    EXPECT_TRUE(std::string(error.what())
                    .starts_with(Cat("thunks[", *made.first_hazard, "]")))
        << error.what();
  }
  EXPECT_GT(num_refused, kNumPrograms / 10);
  EXPECT_LT(num_refused, kNumPrograms - kNumPrograms / 10);
}

TEST(Validation, ARefusedThunkChangesNothing) {
  const ProgramSpec spec = SpecOf({Start(Gather()), Done(0)});
  const client::ProgramBuilder builder = spec.Begin();
  EXPECT_THROW(
      AddStep(builder,
              With(Start(ValidSum()), [](Step& step) { step.grouping = 9; }),
              0),
      client::Error);
  AddStep(builder, spec.steps[0], 0);
  EXPECT_THROW(client::BuildProgram(builder), client::Error);
  AddStep(builder, spec.steps[1], 1);
  EXPECT_EQ(client::SaveProgram(client::BuildProgram(builder)),
            client::SaveProgram(spec.Build()));
}

}  // namespace

}  // namespace coterie::test
