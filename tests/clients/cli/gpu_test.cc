// `coterie bench` on the GPU backends, over the fake driver and the fake NCCL.
#include <fstream>
#include <string>

#include "clients/cli/support/json_line.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"

namespace coterie::cli {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

Outcome BenchOnFakeGpu(const std::string& flags, Variables variables = {}) {
  variables["LD_LIBRARY_PATH"] = FAKES_PATH;
  return RunCoterie("bench -n 2 -w 1 -b 1K -e 1K " + flags, variables);
}

TEST(GpuBench, RunsOnOneGpuThatNcclWillNotShare) {
  const Outcome outcome = BenchOnFakeGpu("", {{"FAKE_NCCL_REFUSE", "1"}});
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("backend cuda, 2 ranks"),
                    HasSubstr("# Not using nccl: "), HasSubstr("peer/")));
}

TEST(GpuInfo, SaysWhichNcclItFound) {
  const Outcome outcome = RunCoterie("info", {{"LD_LIBRARY_PATH", FAKES_PATH},
                                              {"FAKE_NCCL_VERSION", "22705"}});
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(outcome.out,
              HasSubstr("NCCL 2.27.5 from " FAKES_PATH "/libnccl.so.2"));
}

TEST(GpuBench, DoesWithoutTheSymbolsThatAnOldNcclLacks) {
  const std::string flags =
      "--backend nccl --option nccl_library=" FAKES_PATH "/libold_nccl.so";
  EXPECT_THAT(BenchOnFakeGpu(flags), Succeeded());
  EXPECT_THAT(BenchOnFakeGpu(flags + " --symmetric"),
              Exited(1, "has no windows"));
}

TEST(GpuBench, HasARankForEachGpu) {
  EXPECT_THAT(
      Column<int>(BenchOnFakeGpu("--json", {{"FAKE_CUDA_DEVICES", "3"}}),
                  "ranks"),
      ElementsAre(3));
}

TEST(GpuBench, ReplaysGraphsOfEveryOperation) {
  for (const std::string flags : {"", "--in-place", "--launch processes"}) {
    const Outcome outcome =
        BenchOnFakeGpu(flags + " --ranks 3 --op all --graph --json");
    EXPECT_THAT(outcome, Succeeded()) << flags;
    EXPECT_THAT(Column<bool>(outcome, "graph"), AllOf(SizeIs(14), Each(true)));
  }
}

TEST(GpuBench, ChecksPutsWithSignalsInAGraph) {
  for (const std::string backend : {"peer", "nccl"}) {
    const Outcome outcome =
        BenchOnFakeGpu("--op put_signal --graph --json --backend " + backend,
                       {{"FAKE_CUDA_DEVICES", "3"}});
    EXPECT_THAT(outcome, Succeeded()) << backend;
    EXPECT_THAT(Column<std::string>(outcome, "algorithm"),
                ElementsAre("gpu/one_sided"));
  }
}

TEST(GpuBench, SaysThatPutsNeedPeerAccess) {
  EXPECT_THAT(
      BenchOnFakeGpu("--op put_signal --backend nccl",
                     {{"FAKE_CUDA_DEVICES", "2"}, {"FAKE_CUDA_LINKS", "none"}}),
      Exited(1, "need peer access between all the GPUs"));
}

TEST(GpuBench, PeerReadsSymmetricBuffersDirectly) {
  for (const std::string flags : {"", "--graph", "--launch processes"}) {
    const Outcome outcome = BenchOnFakeGpu(
        "--backend peer --symmetric --option algorithm=direct --json " + flags);
    EXPECT_THAT(outcome, Succeeded()) << flags;
    EXPECT_THAT(Column<std::string>(outcome, "algorithm"),
                ElementsAre("peer/direct"));
  }
}

TEST(GpuTune, WritesRulesThatTheRouterFollows) {
  const client::TemporaryDirectory folder;
  const std::string file = folder.path() + "/tuning.json";
  const Variables two_gpus = {{"LD_LIBRARY_PATH", FAKES_PATH},
                              {"FAKE_CUDA_DEVICES", "2"}};
  const Outcome tuned =
      RunCoterie("tune -n 1 -e 64 --op all_reduce,send_recv " + file, two_gpus);
  ASSERT_THAT(tuned, Succeeded());
  EXPECT_THAT(tuned.err, AllOf(HasSubstr("measuring nccl"),
                               HasSubstr("measuring multimem")));
  EXPECT_THAT(tuned.out, AllOf(HasSubstr("send_recv"),
                               HasSubstr("topology separate_gpus")));
  EXPECT_THAT(BenchOnFakeGpu("--op all --option tuning_file=" + file, two_gpus),
              Succeeded());
  EXPECT_THAT(RunCoterie("tune --backend nccl " + file, two_gpus),
              Exited(2, "nothing to tune"));

  // The winner may be the default too, which at this size is never NCCL.
  Json table = Json::parse(std::ifstream(file));
  for (Json& rule : table.at("rules")) rule["algorithm"] = "nccl";
  std::ofstream(file) << table;
  EXPECT_THAT(
      Column<std::string>(
          RunCoterie(
              "bench -n 1 -b 64 -e 64 --json --option tuning_file=" + file,
              two_gpus),
          "algorithm"),
      ElementsAre("nccl/native"));
}

TEST(GpuBench, AcceptsNcclsOwnOrderOfReduction) {
  EXPECT_THAT(BenchOnFakeGpu("--backend nccl --ranks 3 -d all -o all"),
              Succeeded());
}

}  // namespace
}  // namespace coterie::cli
