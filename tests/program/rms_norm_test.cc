// Thunks of the all-reduce with an RMSNorm: their format, checks and results.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/program/runner.h"
#include "tests/support/checked_norm.h"
#include "tests/support/rank_test.h"
#include "tests/support/wire_bytes.h"

namespace coterie::test {
namespace {

enum NormAllocation : uint32_t {
  kRows,
  kResiduals,
  kWeights,
  kScales,
  kNormeds
};

// The residual is updated in place. Each slice has an allocation of its own.
Step NormStep(const NormCall& call,
              Coterie_MemorySpace space = COTERIE_MEMORY_DEFAULT) {
  const uint64_t size = call.tokens * call.row_size();
  const Coterie_Slice residual = {.allocation = kResiduals, .size = size};
  Step step = {.kind = COTERIE_THUNK_ALL_REDUCE_RMS_NORM,
               .operands = {{{kRows, space, 0, size},
                             residual,
                             call.tokens * call.hidden,
                             call.type}},
               .use_symmetric_buffer = space == COTERIE_MEMORY_COLLECTIVE};
  NormSpec norm = {.weight = {.allocation = kWeights, .size = call.row_size()},
                   .normed = {.allocation = kNormeds, .size = size},
                   .hidden_size = call.hidden,
                   .eps = NormData::kEps,
                   .weight_bias = call.weight_bias};
  if (call.has_residual) norm.residual = residual;
  if (call.is_scaled) norm.output_scale = Words(kScales, 0, 1);
  step.norm = norm;
  return step;
}

ProgramSpec NormSpecOf(int num_devices, std::vector<Step> steps) {
  return {.num_replicas = static_cast<uint32_t>(num_devices),
          .sizes = std::vector<uint64_t>(kNormeds + 1, kPage),
          .steps = std::move(steps)};
}

constexpr NormCall kThreeRows = {.tokens = 3, .hidden = 100};

TEST(NormThunk, OnlyItRaisesTheFormatVersion) {
  const Step sum =
      Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 0, 4), Words(0, 0, 4));
  const std::string plain = client::SaveProgram(NormSpecOf(2, {sum}).Build());
  EXPECT_TRUE(plain.ends_with(IntegerField(15, 1)));

  std::string saved =
      client::SaveProgram(NormSpecOf(2, {NormStep(kThreeRows), sum}).Build());
  ASSERT_TRUE(saved.ends_with(IntegerField(15, 2)));
  EXPECT_EQ(client::SaveProgram(client::LoadProgram(saved)), saved);
  saved.back() = 1;
  RequireError(COTERIE_CODE_INVALID_ARGUMENT,
               {"thunks[0]", "needs format_version 2"},
               [&] { client::LoadProgram(saved); });
}

TEST(NormThunk, MistakesAreRefused) {
  const auto refuses = [](const std::string& mention,
                          const std::function<void(Step&, NormSpec&)>& spoil) {
    Step step = NormStep(kThreeRows);
    NormSpec norm = step.norm.value_or(NormSpec{});
    spoil(step, norm);
    if (step.norm) step.norm = norm;
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {mention},
                 [&] { NormSpecOf(2, {step}).Build(); });
  };
  refuses("rms_norm is missing", [](Step& s, NormSpec&) { s.norm.reset(); });
  refuses("has no norm",
          [](Step& s, NormSpec&) { s.kind = COTERIE_THUNK_ALL_REDUCE; });
  refuses("always sums",
          [](Step& s, NormSpec&) { s.reduction = COTERIE_REDUCTION_MAX; });
  refuses("takes one",
          [](Step& s, NormSpec&) { s.operands.push_back(s.operands[0]); });
  refuses("s16", [](Step& s, NormSpec&) {
    s.operands[0].element_type = COTERIE_TYPE_S16;
  });
  refuses("hidden_size is 0", [](Step&, NormSpec& n) { n.hidden_size = 0; });
  refuses("does not divide", [](Step&, NormSpec& n) { n.hidden_size = 99; });
  refuses("eps", [](Step&, NormSpec& n) { n.eps = -1; });
  refuses("weight has 198 bytes",
          [](Step&, NormSpec& n) { n.weight.size = 198; });
  refuses("normed has 300 bytes",
          [](Step&, NormSpec& n) { n.normed.size = 300; });
  refuses("residual has 8 bytes",
          [](Step&, NormSpec& n) { n.residual = Words(kScales, 0, 2); });
  refuses("output_scale has 0 bytes",
          [](Step&, NormSpec& n) { n.output_scale = Words(kScales, 0, 0); });
  refuses("rms_norm.normed: allocation is 9",
          [](Step&, NormSpec& n) { n.normed.allocation = 9; });
  refuses("rms_norm.normed overlaps operands[0].destination",
          [](Step&, NormSpec& n) { n.normed.allocation = kResiduals; });
  refuses("rms_norm.normed overlaps rms_norm.weight",
          [](Step&, NormSpec& n) { n.normed.allocation = kWeights; });
  refuses("rms_norm.normed overlaps operands[0].source",
          [](Step&, NormSpec& n) {
            n.normed.allocation = kRows;
            n.output_scale = Words(kScales, 0, 1);
          });
}

TEST(NormThunk, NoThunkMayWriteItsWeightWhileItIsInFlight) {
  const Step write = CallOf("copy", {{Words(kWeights, 0, 1), true}});
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"rms_norm.weight"}, [&] {
    NormSpecOf(2, {Start(NormStep(kThreeRows)), write, Done(0)}).Build();
  });
}

TEST(NormThunk, IsImplementableOnContiguousRowsOfFloats) {
  const auto check = [](std::vector<int64_t> dimensions,
                        std::vector<int64_t> layout, Coterie_ElementType type) {
    const Coterie_Shape shape = {dimensions.data(), layout.data(),
                                 layout.size(), type};
    client::Collective_CheckImplementable(
        {.kind = COTERIE_THUNK_ALL_REDUCE_RMS_NORM,
         .operands = &shape,
         .num_operands = 1});
  };
  EXPECT_NO_THROW(check({4, 8}, {1, 0}, COTERIE_TYPE_F16));
  RequireError(COTERIE_CODE_ABORTED, {"most minor"},
               [&] { check({4, 8}, {0, 1}, COTERIE_TYPE_F16); });
  RequireError(COTERIE_CODE_ABORTED, {"f64"},
               [&] { check({4, 8}, {1, 0}, COTERIE_TYPE_F64); });
  RequireError(COTERIE_CODE_ABORTED, {"hidden_size is 65537"},
               [&] { check({65537}, {0}, COTERIE_TYPE_F16); });
}

// With `is_alone`, each device is a replica group of its own.
void CheckNormProgram(Rank& rank, const NormCall& call,
                      Coterie_MemorySpace space, bool is_alone) {
  ProgramSpec spec =
      NormSpecOf(rank.size(), {Start(NormStep(call, space)), Done(0)});
  for (uint32_t device = 0; is_alone && device < spec.num_replicas; ++device)
    spec.groupings[0].lists.push_back({device});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  const NormData data(call, rank.NextSeed(), is_alone ? 0 : rank.index(),
                      is_alone ? 1 : rank.size());
  const auto address = [&](NormAllocation number) {
    return buffers.list()[number].data;
  };
  const auto* scale = reinterpret_cast<const uint8_t*>(&data.output_scale);
  Write(rank, address(kRows), data.send);
  if (call.has_residual) Write(rank, address(kResiduals), data.residual);
  Write(rank, address(kWeights), data.weight);
  Write(rank, address(kScales), Bytes(scale, scale + sizeof(float)));
  runner.Finish(buffers);
  RequireSameFloats("the new residual", call.type,
                    Read(rank, address(kResiduals), data.residual_out.size()),
                    data.residual_out);
  RequireSameFloats(
      "normed", call.is_scaled ? COTERIE_TYPE_F8E4M3FN : call.type,
      Read(rank, address(kNormeds), data.normed.size()), data.normed);
}

RANK_TEST(AProgramNormalizesItsSum,
          HasThreeRanks(target) && !target.processes) {
  const NormCall scaled = {.type = COTERIE_TYPE_F32,
                           .tokens = 2,
                           .hidden = 77,
                           .has_residual = false,
                           .is_scaled = true,
                           .weight_bias = 1};
  CheckNormProgram(rank, kThreeRows, COTERIE_MEMORY_COLLECTIVE,
                   /*is_alone=*/false);
  CheckNormProgram(rank, scaled, COTERIE_MEMORY_DEFAULT, /*is_alone=*/false);
  CheckNormProgram(rank, kThreeRows, COTERIE_MEMORY_DEFAULT, /*is_alone=*/true);
}

}  // namespace
}  // namespace coterie::test
