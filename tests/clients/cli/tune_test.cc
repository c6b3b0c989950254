// What `coterie tune` writes, keeps and refuses.
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/tune/tuning_table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"

namespace coterie::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

TEST(FindWinners, ChangesOnlyForAClearLeadAndBetweenTheSizes) {
  EXPECT_THAT(FindWinners({{100, {{"a", 1.0}, {"b", 2.0}}},
                           {200, {{"a", 2.02}, {"b", 2.0}}},
                           {400, {{"a", 4.0}, {"b", 3.0}}},
                           {800, {{"c", 9.0}}}}),
              ElementsAre(FieldsAre("a", 300), FieldsAre("b", 600),
                          FieldsAre("c", 800)));
}

class Tune : public testing::Test {
 protected:
  Outcome Run(const std::string& flags, const Variables& variables = {}) const {
    return RunCoterie("tune --backend host -n 2 -e 1K " + flags + " " + file_,
                      variables);
  }
  std::string Contents() const {
    return (std::ostringstream() << std::ifstream(file_).rdbuf()).str();
  }

  client::TemporaryDirectory folder_;
  std::string file_ = folder_.path() + "/tuning.json";
};

TEST_F(Tune, WritesAFileThatThePluginFollows) {
  for (const std::string launch : {"threads", "processes"}) {
    ASSERT_THAT(Run("--ranks 3 --launch " + launch), Succeeded());
    const Json rules = Json::parse(Contents()).at("rules");
    ASSERT_GE(rules.size(), 16U);
    for (const Json& rule : rules) {
      if (rule.at("op") != "all_reduce") continue;
      const std::string size = rule.at("max_bytes").dump();
      const Outcome outcome = RunCoterie(
          absl::StrCat("bench --backend host --ranks 3 -n 1 --json -b ", size,
                       " -e ", size,
                       rule.at("buffers") == "symmetric" ? " --symmetric" : ""),
          {{"COTERIE_TUNING_FILE", file_}});
      EXPECT_THAT(
          Column<std::string>(outcome, "algorithm"),
          ElementsAre("host/" + rule.at("algorithm").get<std::string>()));
    }
  }
}

TEST_F(Tune, MeasuresGatherAndScatter) {
  ASSERT_THAT(Run("--ranks 3 --op gather,scatter"), Succeeded());
  EXPECT_THAT(Contents(), testing::AllOf(testing::HasSubstr(R"("gather")"),
                                         testing::HasSubstr(R"("scatter")")));
}

// The winners may be the defaults too, which at this size never take two shots.
TEST_F(Tune, WritesRulesThatGoBeforeTheDefaults) {
  ASSERT_THAT(Run("--ranks 3 --op all_reduce"), Succeeded());
  Json table = Json::parse(Contents());
  for (Json& rule : table.at("rules")) rule["algorithm"] = "two_shot";
  std::ofstream(file_) << table;
  const Outcome outcome =
      RunCoterie("bench --backend host --ranks 3 -n 1 --json -b 1K -e 1K",
                 {{"COTERIE_TUNING_FILE", file_}});
  EXPECT_THAT(Column<std::string>(outcome, "algorithm"),
              ElementsAre("host/two_shot"));
}

TEST_F(Tune, KeepsWhatItDidNotMeasure) {
  std::ofstream(file_)
      << R"({"Format": "coterie.tuning", "version": 1, "comment": "a \"note\"", "RULES": [
      {"topology": "CPU", "ranks": 2, "Op": "All-Reduce", "max_bytes": 7, "algorithm": "two_shot"},
      {"topology": "cpu", "ranks": 2, "op": "all_reduce", "max_bytes": 999999999, "algorithm": "one_shot"},
      {"topology": "cpu", "ranks": 5, "op": "all_reduce", "max_bytes": 8, "algorithm": "two_shot"},
      {"topology": "cpu", "ranks": 2, "op": "reduce", "max_bytes": 9, "algorithm": "two_shot"}]})";
  ASSERT_THAT(Run("--op all_reduce"), Succeeded());
  const Json file = Json::parse(Contents());
  EXPECT_EQ(file.at("comment"), "a \"note\"");
  std::vector<int> kept;
  for (const Json& rule : file.at("rules")) {
    if (rule.at("max_bytes") < 10 || rule.at("max_bytes") == 999999999)
      kept.push_back(rule.at("max_bytes"));
  }
  EXPECT_THAT(kept, ElementsAre(999999999, 8, 9));
}

TEST_F(Tune, LeavesAFileAloneAfterAnyFailure) {
  ASSERT_THAT(Run("--op all_reduce"), Succeeded());
  const std::string before = Contents();
  EXPECT_THAT(Run("--op all_reduce", WithFault("flip")), Exited(1, "wrong"));
  EXPECT_THAT(Run("--op barrier"), Exited(2, "choice of algorithms"));
  EXPECT_EQ(Contents(), before);

  std::ofstream(file_) << "my notes";
  EXPECT_THAT(Run(""), Exited(2, "not replacing"));
  EXPECT_EQ(Contents(), "my notes");
  EXPECT_THAT(RunCoterie("tune /no/such/folder/file.json"),
              Exited(2, "cannot write"));
}

}  // namespace
}  // namespace coterie::cli
