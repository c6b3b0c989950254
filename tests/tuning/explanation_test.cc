// The reasons that AlgorithmTable gives for its choices.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/tuning/algorithm_table.h"

namespace coterie {
namespace {

// Explains a sum of floats on eight GPUs of an NVSwitch, without NCCL.
std::string ExplainSum(uint64_t bytes, const TuningOptions& options = {},
                       const SymmetricMemory* window = nullptr) {
  const AlgorithmTable table({"peer"}, TopologyClass::kSeparateGpus, 8, options,
                             LinkKind::kNvSwitch);
  const CallDescription sum = {Operation::kAllReduce, ElementType::kF32,
                               Reduction::kSum, bytes, window};
  const Route route = table.Explain(
      sum.ToCollective(8), [](const Algorithm&) { return true; },
      [](const Algorithm&) { return std::string("it is gone"); });
  return route.algorithm + (": " + route.reason);
}

TEST(Explanation, NamesTheDefaultRuleAndWhatIsMissing) {
  EXPECT_EQ(ExplainSum(4),
            "peer/packets: The default for GPUs linked by NVSwitch is packets "
            "up to 32 KiB.");
  EXPECT_EQ(ExplainSum(2 << 20),
            "peer/two_shot: The default for GPUs linked by NVSwitch is "
            "two_shot above 1 MiB and up to 8 MiB.");
  EXPECT_EQ(ExplainSum(9 << 20),
            "peer/two_shot: The default for GPUs linked by NVSwitch is "
            "two_shot above 8 MiB. It is not nccl, because it is gone.");
}

TEST(Explanation, NamesTheOptionAndTheRuleOfTheFile) {
  const TuningRule rule = {TopologyClass::kSeparateGpus,
                           8,
                           Operation::kAllReduce,
                           Buffers::kAny,
                           100,
                           "one_shot"};
  TuningRule for_four = rule;
  for_four.num_ranks = 4;
  EXPECT_EQ(ExplainSum(4, {.algorithm = "two_shot", .tuning = {rule}}),
            "peer/two_shot: The option algorithm=two_shot forces two_shot.");
  EXPECT_EQ(ExplainSum(4, {.algorithm = "direct", .tuning = {for_four, rule}}),
            "peer/one_shot: Rule 2 of the tuning file chooses one_shot up to "
            "100 bytes. It is not direct, because that does not serve such a "
            "call here.");
}

TEST(Explanation, DependsOnWhetherTheWindowHasMulticast) {
  alignas(16) std::byte memory[16] = {};
  SymmetricMemory window = {0, sizeof memory,
                            std::vector<std::byte*>(8, memory)};
  EXPECT_THAT(ExplainSum(1 << 20, {}, &window),
              testing::AllOf(testing::StartsWith("peer/direct: "),
                             testing::HasSubstr("It is not multimem, because "
                                                "that needs a window with")));
  window.multicast = memory;
  EXPECT_THAT(ExplainSum(1 << 20, {}, &window),
              testing::StartsWith("peer/multimem: "));
}

}  // namespace
}  // namespace coterie
