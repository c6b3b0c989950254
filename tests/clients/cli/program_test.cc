#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/support/input_file.h"
#include "clients/common/temporary_directory.h"
#include "coterie/program_limits.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"
#include "tests/support/wire_bytes.h"

namespace coterie::cli {
namespace {

using ::coterie::test::BytesField;
using ::coterie::test::IntegerField;
using ::coterie::test::Repeat;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ProgramCommand : public testing::Test {
 protected:
  std::string Path() const { return folder_.path() + "/a program"; }

  Outcome RunOnPath(const std::string& line,
                    const Variables& variables = {}) const {
    std::vector<std::string> arguments = CoterieArguments("program " + line);
    arguments.push_back(Path());
    return Process(arguments, variables).Wait();
  }

  Outcome Run(const std::string& line, const std::string& contents,
              const Variables& variables = {}) const {
    std::ofstream(Path(), std::ios::binary) << contents;
    return RunOnPath(line, variables);
  }

  std::string SavedExample() const {
    EXPECT_THAT(Process({PROGRAM_EXAMPLE_PATH, Path()},
                        {{"COTERIE_PLUGIN", PLUGIN_PATH}})
                    .Wait(),
                Succeeded());
    return cli::ReadInputFile(Path(), 4096);
  }

  std::string LayerWith(const std::string& old_text,
                        const std::string& new_text) const {
    return absl::StrReplaceAll(layer_, {{old_text, new_text}});
  }

  const client::TemporaryDirectory folder_;
  const std::string layer_ = cli::ReadInputFile(LAYER_PATH, 4096);
};

TEST_F(ProgramCommand, ShowsEachThunkWithItsDeviceGroups) {
  const Outcome outcome = Run("show", layer_);
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(
      outcome.out,
      AllOf(
          HasSubstr("4 thunks on 4 devices (2 replicas of 2 partitions)"),
          HasSubstr("thunk 1 \"gather weights\": all_gather start, async_id 0\n"
                    "  cross_partition: [0,1] [2,3]\n"
                    "  32768 bf16 from a0[0:65536] to a1[0:131072]\n"),
          HasSubstr("call \"matmul\"\n  writes a2[0:65536]\n"),
          HasSubstr("all_reduce, sum\n  cross_replica: [0,2] [1,3]\n")));
}

TEST_F(ProgramCommand, ASavedProgramAndItsTextAreTheSame) {
  const std::string saved = SavedExample();
  const Outcome listing = Run("show", saved);
  EXPECT_THAT(
      listing.out,
      HasSubstr("metadata\n  cross_replica_and_partition: [0,1,2,3]\n"));
  EXPECT_EQ(Run("show", Run("show --text", saved).out).out, listing.out);
  EXPECT_THAT(Run("check", saved).out, HasSubstr("valid: 5 thunks"));
}

TEST_F(ProgramCommand, ReadsTextAsPeopleSaveIt) {
  const std::string expected = Run("show", layer_).out;
  std::string utf16 = "\xFF\xFE";
  for (const char letter : LayerWith("\n", "\r\n")) utf16 += {letter, '\0'};
  std::string big_endian = "\xFE\xFF";
  for (const char letter : layer_) big_endian += {'\0', letter};
  for (const std::string& text :
       {LayerWith("\n", "\r\n"), LayerWith("\n", "\r"), "\xEF\xBB\xBF" + layer_,
        utf16, big_endian, LayerWith("\n", " \t# {\"é\n"),
        LayerWith("\n", " # Latin-1: \xE9\n"),
        LayerWith("format_version: 1", ""),
        absl::StrReplaceAll(layer_, {{"BF16", "bf16"},
                                     {"ALL_GATHER", "All_Gather"},
                                     {"true", "TRUE"},
                                     {"thunks", "Thunks"}})}) {
    const Outcome outcome = Run("show", text);
    EXPECT_EQ(outcome.out, expected) << outcome.err;
  }
  utf16.pop_back();
  EXPECT_THAT(Run("check", utf16), Exited(1, "truncated or damaged UTF-16"));
}

TEST_F(ProgramCommand, ReportsMistakesByLine) {
  const auto check = [&](const char* old_text, const char* new_text) {
    return Run("check", absl::StrReplaceAll(
                            layer_, {{old_text, new_text}, {"\n", "\r\n"}}));
  };
  EXPECT_THAT(check("count: 32768", "cuont: 32768"),
              AllOf(Exited(1, "a program: line 16"), Exited(1, "cuont")));
  EXPECT_THAT(check("\"sum gradients\"", "\"sum gradients"),
              AllOf(Exited(1, "line 34"), Exited(1, "String literals")));
  EXPECT_THAT(check("id: 4", "id: four"), Exited(1, "line 33"));
  EXPECT_THAT(check("done { async_id: 0", "done { async_id: 5"),
              Exited(1, "line 31: thunks[2], thunk 3: a done with no start"));
  EXPECT_THAT(check("mode: CROSS_REPLICA", "mode: FLATTENED"),
              Exited(1, "line 7: groupings[1]"));
  EXPECT_THAT(check("num_replicas: 2", "num_replicas: 0"),
              Exited(1, "line 3: num_replicas"));
  EXPECT_THAT(Run("check", layer_.substr(0, layer_.size() - 2)),
              Exited(1, "the text ends here, and may be truncated"));
  EXPECT_THAT(Run("check", "\ndevices: [1,\n2"),
              Exited(1, "line 3, column 2: the text ends here"));
  EXPECT_THAT(Run("check", "thunks: [\n{ call { name: 'f' } },\n{}]"),
              Exited(1, "line 3: thunks[1]"));
  EXPECT_THAT(check("id: 4", "id: \x01 4"), Exited(1, "line 33"));
}

TEST_F(ProgramCommand, RefusesANewerFormatByItsVersion) {
  const std::string message =
      "format_version is 3, but this release reads up to 2";
  EXPECT_THAT(Run("check", "novelty { x: 1 }\nformat_version: 3"),
              Exited(1, message));
  EXPECT_THAT(Run("check", IntegerField(1, 1) + IntegerField(9, 1) +
                               IntegerField(15, 3)),
              Exited(1, message));
}

TEST_F(ProgramCommand, NamesWhatIsWrongWithAFile) {
  EXPECT_THAT(RunOnPath("check"), Exited(1, "No such file"));
  ASSERT_EQ(mkfifo(Path().c_str(), 0600), 0);
  EXPECT_THAT(RunOnPath("show"), Exited(1, "not a regular file"));
  std::filesystem::remove(Path());
  EXPECT_THAT(Run("run", ""), Exited(1, "it is empty"));
  EXPECT_THAT(Run("check", "# nothing\n"), Exited(1, "nothing but comments"));
  std::filesystem::resize_file(Path(), uint64_t{8} << 30);
  EXPECT_THAT(RunOnPath("check"), Exited(1, "larger than the limit, 64 MiB"));
  EXPECT_THAT(Run("check", SavedExample().substr(0, 100)),
              Exited(1, "truncated"));
  EXPECT_THAT(Run("check", Repeat("thunks {\n", 100'000)),
              AllOf(Exited(1, "line 2"), Exited(1, "no field named")));
  EXPECT_THAT(Run("check", IntegerField(1, 1) + Repeat("\x0b", 100'000)),
              Exited(1, "nested"));
  EXPECT_THAT(RunCoterie("program check"), Exited(2, "FILE"));
}

TEST_F(ProgramCommand, NamesTheLimitThatAFileIsPast) {
  constexpr size_t kTooMany = COTERIE_PROGRAM_MAX_THUNKS + 1;
  EXPECT_THAT(Run("check", Repeat("thunks{}", kTooMany)),
              Exited(1, "more thunks than the limit, 1048576"));
  EXPECT_THAT(
      Run("check", Repeat(BytesField(6, ""), kTooMany) + IntegerField(15, 1)),
      Exited(1, "more thunks"));
  EXPECT_THAT(Run("check", "devices: [" + Repeat("0,", kTooMany) + "0]"),
              Exited(1, "more devices"));
  EXPECT_THAT(
      Run("check", "thunks { call { uses: [" + Repeat("{},", 4096) + "{}] } }"),
      Exited(1, "more operands in a thunk than the limit, 4096"));
  EXPECT_THAT(
      Run("check", "num_replicas: 2048\nnum_partitions: 1024"),
      Exited(1,
             "line 1: num_replicas times num_partitions is 2097152 devices"));
  EXPECT_THAT(
      Run("check", "thunks { annotation: " + Repeat("'ab' ", 2049) + "}"),
      Exited(1, "annotation has 4098 bytes, but the limit is 4096"));
  EXPECT_THAT(
      Run("check", "thunks { annotation: " + Repeat("'ab' ", 50'000) + "}"),
      Exited(1, "more bytes in an annotation or a name than the limit, 4096"));
  EXPECT_THAT(Run("run", "num_replicas: 65"), Exited(1, "at most 64"));
  EXPECT_THAT(Run("run --backend host", "allocation_sizes: 1000000000000000"),
              Exited(1, "of memory"));
}

TEST_F(ProgramCommand, AcceptsTextAtTheLimitsOfAThunk) {
  const std::string name =
      "'" + Repeat("\\U00000061", COTERIE_PROGRAM_MAX_NAME_BYTES) + "'";
  const std::string thunk = absl::StrCat(
      "thunks { annotation: ", name, " call { name: ", name,
      Repeat(" uses {}", COTERIE_PROGRAM_MAX_THUNK_OPERANDS), " } }\n");
  EXPECT_THAT(Run("check", "allocation_sizes: 8\n" + thunk + thunk).out,
              HasSubstr("valid: 2 thunks"));
}

// Built in memory, any of these would take about twice the cap. The last two
// hide their list from the count behind a mistake that the parser reads past.
TEST_F(ProgramCommand, RefusesLargeFilesUnderAMemoryCap) {
  const size_t count = size_t{8} * COTERIE_PROGRAM_MAX_THUNKS;
  const std::string list = "thunks: [" + Repeat("{},", count) + "{}]";
  const auto check = [&](const std::string& contents) {
    std::ofstream(Path(), std::ios::binary) << contents;
    return Process({"/bin/sh", "-c",
                    R"(ulimit -v 262144 && exec "$0" program check "$1")",
                    COMMAND_PATH, Path()})
        .Wait();
  };
  EXPECT_THAT(check(Repeat(BytesField(6, ""), count) + IntegerField(15, 1)),
              Exited(1, "more thunks"));
  EXPECT_THAT(check(std::string("#\0", 2) + list), Exited(1, "line 1"));
  EXPECT_THAT(check("num_replicas: 1" + list), Exited(1, "line 1"));
}

TEST_F(ProgramCommand, RunsAndTimesEachThunk) {
  const Outcome outcome = Run("run --backend host -n 2 --json", SavedExample());
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_THAT(Column<std::string>(outcome, "kind"),
              ElementsAre("all_gather start", "call", "done", "metadata",
                          "all_reduce", "program"));
  EXPECT_THAT(Column<int>(outcome, "wrong"), Each(0));
  EXPECT_THAT(Column<double>(outcome, "time_us"), Each(testing::Gt(0)));
  EXPECT_THAT(Run("run --backend host -n 1", layer_).out,
              HasSubstr("all_reduce            4 \"sum gradients\""));
}

TEST_F(ProgramCommand, RunsWithMoreAllocationsThanDescriptors) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit few = {256, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_NOFILE, &usual); };
  EXPECT_THAT(Run("run --backend host -n 1",
                  layer_ + Repeat("allocation_sizes: 8\n", 10'000)),
              Succeeded());
}

TEST_F(ProgramCommand, ShowsAndChecksAnAllReduceWithANorm) {
  const std::string text = R"(
      num_replicas: 3 allocation_sizes: [600, 600, 600, 600] groupings {}
      thunks { collective {
        operation: ALL_REDUCE_RMS_NORM
        operands { element_type: BF16 count: 300
                   source { size: 600 } destination { allocation: 1 size: 600 } }
        rms_norm { hidden_size: 100 eps: 0.5 weight_bias: 1
                   residual { allocation: 1 size: 600 }
                   weight { allocation: 2 size: 200 } normed { size: 600 } } } }
      thunks { collective {
        operation: ALL_REDUCE_RMS_NORM
        operands { element_type: F32 count: 150
                   source { size: 600 } destination { size: 600 } }
        rms_norm { hidden_size: 75 weight { allocation: 2 size: 300 }
                   output_scale { allocation: 2 offset: 300 size: 4 }
                   normed { allocation: 3 size: 150 } } } }
  )";
  EXPECT_THAT(Run("check", text), Exited(1, "needs format_version 2"));
  const std::string versioned = text + "format_version: 2";
  EXPECT_THAT(Run("show", versioned).out,
              HasSubstr("rows of 100, eps 0.5, residual a1[0:600], weight "
                        "a2[0:200] + 1, normed to a0[0:600]\n"));
  EXPECT_THAT(Run("run --backend host -n 1", versioned), Succeeded());
  EXPECT_THAT(Run("run --backend host -n 1", versioned, WithFault("misplace")),
              Exited(1, "elements were wrong"));
}

TEST_F(ProgramCommand, ChecksEveryOperationAndNoticesWrongResults) {
  std::string text =
      "num_replicas: 3 allocation_sizes: [4096, 4096] groupings {}";
  for (const std::string operation :
       {"ALL_REDUCE reduction: AVERAGE", "BROADCAST root: 2", "REDUCE_SCATTER",
        "ALL_GATHER", "ALL_TO_ALL", "PERMUTE sources: [0, 1] targets: [1, 0]",
        "SEND sources: 0 targets: 2", "RECV sources: 0 targets: 2"}) {
    text += "thunks { collective { operation: " + operation;
    // The two operands read the same bytes, as different types.
    for (const auto& [type, offset] : {std::pair{"F32", 0}, {"F16", 2048}}) {
      absl::StrAppend(
          &text, " operands { count: 100 element_type: ", type,
          operation.starts_with("RECV") ? "" : " source { size: 2048 }",
          operation.starts_with("SEND")
              ? ""
              : absl::StrCat(" destination { allocation: 1 size: 2048 offset: ",
                             offset, " }"),
          " }");
    }
    text += "} }\n";
  }
  EXPECT_THAT(Run("run --backend host -n 1", text), Succeeded());
  const Outcome spoiled =
      Run("run --backend host -n 1 --json", text, WithFault("misplace"));
  EXPECT_THAT(spoiled, Exited(1, "elements were wrong"));
  // Only the send has no output.
  EXPECT_THAT(Column<int>(spoiled, "wrong"), testing::Contains(0).Times(1));
}

TEST_F(ProgramCommand, AnAnnotationStaysText) {
  const std::string text =
      R"(thunks { annotation: "a\"\n\033[2J\377" call { name: "f" } })";
  EXPECT_THAT(Run("show", text).out, HasSubstr(R"(thunk 0 "a\"\n\033[2J)"));
  EXPECT_EQ(
      Run("run --backend host --json", text).JsonLines().at(0).at("annotation"),
      "a\"\n\033[2J\uFFFD");
}

TEST_F(ProgramCommand, EachThunkIsAnNvtxRange) {
  const std::string profiler = FAKES_PATH "/libprofiler.so";
  if (!std::filesystem::exists(profiler))
    GTEST_SKIP() << "a build without CUDA has no NVTX";
  const Outcome outcome = Run(
      "run --backend host -n 1",
      R"(thunks { id: 7 annotation: "a" call { name: "f" } } thunks { id: 8 call { name: "f" } })",
      {{"NVTX_INJECTION64_PATH", profiler}});
  EXPECT_THAT(outcome,
              Exited(0, "push thunk 7 \"a\"\npop\npush thunk 8\npop\n"));
}

}  // namespace

}  // namespace coterie::cli
