// `coterie bench` on the GPU backends, over the fake driver and the fake NCCL.
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cli/matchers.h"
#include "tests/cli/process.h"

namespace coterie::cli {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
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

TEST(GpuBench, HasARankForEachGpu) {
  EXPECT_THAT(
      Column<int>(BenchOnFakeGpu("--json", {{"FAKE_CUDA_DEVICES", "3"}}),
                  "ranks"),
      ElementsAre(3));
}

TEST(GpuBench, GoesOnPastWhatPeerLacks) {
  const Outcome outcome = BenchOnFakeGpu("--backend peer --op all --json");
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(Column<std::string>(outcome, "op"),
              IsSupersetOf({"all_reduce", "all_gather"}));
}

TEST(GpuBench, ReplaysGraphsOfEveryOperation) {
  for (const std::string flags : {"", "--in-place", "--launch processes"}) {
    const Outcome outcome =
        BenchOnFakeGpu(flags + " --ranks 3 --op all --graph --json");
    EXPECT_THAT(outcome, Succeeded()) << flags;
    EXPECT_THAT(Column<bool>(outcome, "graph"), AllOf(SizeIs(7), Each(true)));
  }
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

TEST(GpuBench, AcceptsNcclsOwnOrderOfReduction) {
  EXPECT_THAT(BenchOnFakeGpu("--backend nccl --ranks 3 -d all -o all"),
              Succeeded());
}

}  // namespace
}  // namespace coterie::cli
