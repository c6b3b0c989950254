// The CPU's RMSNorm gives the reference's bits with every instruction set.
#include "runtime/backends/cpu/common/normalize.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>

#include "absl/cleanup/cleanup.h"
#include "hwy/targets.h"
#include "tests/support/checked_norm.h"

namespace coterie::cpu {
namespace {

void CheckNormalizeRows(const test::NormCall& call) {
  test::NormData data(call, /*seed=*/call.hidden, /*rank=*/0, /*num_ranks=*/1);
  test::Bytes normed(data.normed.size());
  test::Bytes residual_out(data.residual_out.size());
  const auto start = [](test::Bytes& bytes) {
    return reinterpret_cast<std::byte*>(bytes.data());
  };
  NormalizeRows(static_cast<ElementType>(call.type),
                {.residual = start(data.residual),
                 .weight = start(data.weight),
                 .output_scale = call.is_scaled ? &data.output_scale : nullptr,
                 .residual_out = start(residual_out),
                 .normed = start(normed),
                 .hidden_size = static_cast<uint32_t>(call.hidden),
                 .row_size = static_cast<uint32_t>(call.row_size()),
                 .eps = test::NormData::kEps,
                 .weight_bias = call.weight_bias},
                start(data.send), call.tokens);
  test::RequireSameFloats("residual_out", call.type, residual_out,
                          data.residual_out);
  test::RequireSameFloats("normed",
                          call.is_scaled ? COTERIE_TYPE_F8E4M3FN : call.type,
                          normed, data.normed);
}

TEST(NormalizeRows, GivesTheSameBitsWithEveryInstructionSet) {
  const absl::Cleanup restore = [] { hwy::SetSupportedTargetsForTest(0); };
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for (const Coterie_ElementType type :
         {COTERIE_TYPE_F32, COTERIE_TYPE_F16, COTERIE_TYPE_BF16}) {
      CheckNormalizeRows({.type = type, .tokens = 14, .hidden = 1100});
      CheckNormalizeRows({.type = type,
                          .tokens = 3,
                          .hidden = 777,
                          .is_scaled = true,
                          .weight_bias = 1});
    }
  }
}

}  // namespace
}  // namespace coterie::cpu
