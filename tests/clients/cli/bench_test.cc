// What `coterie bench` measures, prints and catches.
#include <cstddef>
#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"

namespace coterie::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Ne;
using ::testing::SizeIs;

Outcome Bench(const std::string& flags, const Variables& variables = {}) {
  return RunCoterie("bench --backend host -n 2 -w 1 " + flags, variables);
}

TEST(Bench, WithoutFlagsPrintsACheckedTable) {
  const Outcome outcome = RunCoterie("bench");
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(
      outcome.out,
      AllOf(ContainsRegex("size +count +type +redop +time +algbw +busbw"),
            ContainsRegex("\n +1024 +256 +f32 +sum( +[0-9.]+){3} +0 +[a-z]"),
            testing::EndsWith("# Wrong elements: 0 OK\n")));
}

TEST(Bench, ChecksPutsWithSignals) {
  const Outcome outcome = Bench(
      "--launch processes --ranks 3 --op put_signal -b 8 -e 512K -f 256 -n 5 "
      "--symmetric=no --json");
  ASSERT_THAT(outcome, Succeeded());
  EXPECT_THAT(Column<std::string>(outcome, "buffers"),
              testing::Each("symmetric"));
  EXPECT_THAT(Column<std::string>(outcome, "algorithm"),
              testing::ElementsAre("host/one_sided", "host/one_sided",
                                   "host/one_sided"));
  EXPECT_THAT(Column<int>(outcome, "wrong"), testing::Each(0));
}

TEST(Bench, JsonHasTheBandwidthsOfNcclTests) {
  const Outcome outcome = Bench("--ranks 4 --op all -b 64K -e 64K --json");
  ASSERT_THAT(outcome, Succeeded());
  const std::map<std::string, double> bus_factors = {{"all_reduce", 1.5},
                                                     {"broadcast", 1},
                                                     {"reduce_scatter", 0.75},
                                                     {"all_gather", 0.75},
                                                     {"all_to_all", 0.75},
                                                     {"permute", 1},
                                                     {"send_recv", 1},
                                                     {"reduce", 1},
                                                     {"barrier", 0},
                                                     {"all_gather_v", 0.75},
                                                     {"reduce_scatter_v", 0.75},
                                                     {"all_to_all_v", 0.75},
                                                     {"gather", 0.75},
                                                     {"scatter", 0.75}};
  EXPECT_THAT(outcome.JsonLines(), SizeIs(bus_factors.size()));
  for (const auto& row : outcome.JsonLines()) {
    const double gbps = 65536 / row.at("time_us").get<double>() / 1e3;
    EXPECT_EQ(row.at("bytes"), row.at("op") == "barrier" ? 0 : 65536) << row;
    EXPECT_DOUBLE_EQ(row.at("bus_gbps"), gbps * bus_factors.at(row.at("op")));
    EXPECT_THAT(row.at("algorithm").get<std::string>(), HasSubstr("host/"));
    EXPECT_EQ(row.at("wrong"), 0) << row;
  }
}

TEST(Bench, AcceptsThePluginsResultForEveryTypeAndReduction) {
  // Of 17 types and 5 arithmetic reductions, 5 pairs have no meaning. The 3
  // bitwise reductions take 9 of the types.
  constexpr size_t kRows = (4 * ((17 * 5) - 5 + (9 * 3))) + (10 * 17);
  for (const std::string flags :
       {"--ranks 1", "--ranks 3", "--ranks 3 --in-place", "--ranks 9"}) {
    const Outcome outcome = Bench(
        flags + " --op all --dtype all --reduction all -b 5K -e 5K --json");
    EXPECT_THAT(outcome, Succeeded()) << flags;
    EXPECT_THAT(Column<int>(outcome, "wrong"), AllOf(SizeIs(kRows), Each(0)));
  }
}

TEST(Bench, RoundsSizesToWholeBlocksWithoutRepeats) {
  const Outcome outcome = Bench("--ranks 3 --op all_gather -b 0 -e 64 --json");
  EXPECT_THAT(Column<int>(outcome, "bytes"), ElementsAre(0, 12, 24, 60));
}

TEST(Bench, SaysThatAGraphHasNoEffectOnACpu) {
  const Outcome outcome = Bench("--graph -e 8 --json --launch processes");
  EXPECT_EQ(outcome.err, "coterie: --graph has no effect on a CPU\n");
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(Column<bool>(outcome, "graph"), ElementsAre(false));
}

TEST(Bench, OneBoundMovesTheOthersDefault) {
  EXPECT_THAT(Column<int>(Bench("-b 17M --json"), "bytes"),
              ElementsAre(17 * 1024 * 1024));
  EXPECT_THAT(Column<int>(Bench("-e 4 --json"), "bytes"), ElementsAre(4));
}

TEST(Bench, FlagsOverrideVariables) {
  const Outcome outcome =
      Bench("--ranks 3 --in-place=no", {{"COTERIE_RANKS", "not even a number"},
                                        {"COTERIE_IN_PLACE", "yes"},
                                        {"COTERIE_DTYPE", " BFloat16\r"},
                                        {"COTERIE_MIN_BYTES", "1 kb"},
                                        {"COTERIE_MAX_BYTES", "1KiB"},
                                        {"COTERIE_OP", ""},
                                        {"COTERIE_JSON", "On"}});
  ASSERT_THAT(outcome, Succeeded());
  EXPECT_THAT(Column<int>(outcome, "ranks"), ElementsAre(3));
  EXPECT_THAT(Column<bool>(outcome, "in_place"), ElementsAre(false));
  EXPECT_THAT(Column<std::string>(outcome, "dtype"), ElementsAre("bf16"));
  EXPECT_THAT(Column<int>(outcome, "count"), ElementsAre(512));
}

TEST(Bench, PassesOptionsToThePlugin) {
  for (const std::string algorithm : {"one_shot", "two_shot"}) {
    const Outcome outcome =
        Bench("-b 4K -e 4K --json --option algorithm=" + algorithm);
    EXPECT_THAT(Column<std::string>(outcome, "algorithm"),
                ElementsAre("host/" + algorithm));
  }
}

TEST(Bench, OnlySymmetricBuffersSkipStaging) {
  for (const std::string launch : {"threads", "processes"}) {
    const std::string flags = "--ranks 3 -b 1M -e 1M --json --launch " + launch;
    const Outcome symmetric = Bench(flags, {{"COTERIE_SYMMETRIC", "1"}});
    EXPECT_THAT(symmetric, Succeeded());
    EXPECT_THAT(Column<std::string>(symmetric, "buffers"),
                ElementsAre("symmetric"));
    EXPECT_THAT(Column<std::string>(symmetric, "algorithm"),
                ElementsAre("host/direct"));

    const Outcome ordinary = Bench(flags);
    EXPECT_THAT(Column<std::string>(ordinary, "buffers"),
                ElementsAre("ordinary"));
    EXPECT_THAT(Column<std::string>(ordinary, "algorithm"),
                ElementsAre(Ne("host/direct")));
  }
}

TEST(Bench, SymmetricBuffersServeEveryOperationAndSize) {
  for (const std::string flags :
       {"-e 0", "-e 2M", "-e 2M --in-place", "-e 2M --launch processes"}) {
    const Outcome outcome =
        Bench("--symmetric --ranks 3 --op all -b 0 -f 128 " + flags);
    EXPECT_THAT(outcome, Succeeded()) << flags;
    EXPECT_THAT(outcome.out, HasSubstr(", symmetric buffers")) << flags;
  }
}

class FaultTest : public testing::TestWithParam<std::string> {
 protected:
  static Outcome BenchWithFault(const std::string& fault,
                                const std::string& flags) {
    return Bench(flags + " --ranks 3 --json --launch " + GetParam(),
                 WithFault(fault));
  }
};

TEST_P(FaultTest, OneWrongBitOnAnotherRankFailsTheRun) {
  for (const std::string place : {"", "--in-place"}) {
    const Outcome outcome =
        BenchWithFault("flip", place + " -b 5 -e 5M -f 1024");
    EXPECT_THAT(outcome, Exited(1, "3 elements were wrong"));
    EXPECT_THAT(Column<int>(outcome, "wrong"), ElementsAre(1, 1, 1));
  }
}

TEST_P(FaultTest, OneWrongBitOfABitwiseReductionFailsTheRun) {
  const Outcome outcome =
      BenchWithFault("flip", "-d u8 -o and,or,xor -b 64 -e 64");
  EXPECT_THAT(Column<int>(outcome, "wrong"), ElementsAre(1, 1, 1));
}

TEST_P(FaultTest, EveryUnwrittenElementIsWrong) {
  const Outcome outcome = BenchWithFault("skip", "--op all -b 120 -e 120");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      Column<int>(outcome, "wrong"),
      ElementsAre(90, 90, 30, 90, 90, 90, 90, 30, 0, 90, 30, 90, 30, 30));
}

TEST_P(FaultTest, AnEarlierCallsResultDoesNotPass) {
  const Outcome outcome = BenchWithFault("stale", "-b 40 -e 40");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(Column<int>(outcome, "wrong"), ElementsAre(30));
}

// The others would otherwise wait for ten minutes, far past the test's limit.
TEST_P(FaultTest, OneRanksErrorEndsTheRun) {
  EXPECT_THAT(BenchWithFault("fail", ""), Exited(1, "an injected fault"));
}

INSTANTIATE_TEST_SUITE_P(Launch, FaultTest,
                         testing::Values("threads", "processes"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace coterie::cli
