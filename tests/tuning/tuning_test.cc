// Tuning files: what they change, and what is refused.
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

class TuningFile {
 public:
  explicit TuningFile(const std::string& text) {
    std::ofstream(path()) << text;
  }

  static TuningFile WithRules(const std::string& rules) {
    return TuningFile(
        R"({"format": "coterie.tuning", "version": 1, "rules": [)" + rules +
        "]}");
  }

  std::string path() const { return folder_.path() + "/table.json"; }
  client::Options options() const { return {{"tuning_file", path()}}; }

 private:
  client::TemporaryDirectory folder_;
};

std::string Rule(const Rank& rank, const std::string& fields) {
  return Cat(R"({"topology": ")",
             client::Clique_GetInfo({.clique = rank.clique()}).topology, "\", ",
             fields, "}");
}

std::string AlgorithmFor(Rank& rank, const Call& call) {
  Check(rank, call);
  return rank.LastAlgorithm();
}

RANK_TEST(TheFirstRuleThatCoversACallWins, HasThreeRanks(target) &&
                                               !target.may_use_nccl() &&
                                               !target.spans_machines()) {
  const TuningFile file = TuningFile::WithRules(Cat(
      Rule(rank, R"("op": "all_reduce", "ranks": 4, "algorithm": "one_shot")"),
      ",",
      Rule(
          rank,
          R"("op": "all_reduce", "buffers": "symmetric", "algorithm": "one_shot")"),
      ",",
      Rule(
          rank,
          R"("op": "all_reduce", "ranks": 3, "max_bytes": 40, "algorithm": "two_shot")"),
      ",", Rule(rank, R"("op": "all_reduce", "algorithm": "one_shot")")));
  const std::string prefix = rank.target().backend + "/";
  const std::string by_default =
      AlgorithmFor(rank, {.operation = Operation::kReduce, .count = 10});
  client::Options options = file.options();
  rank.Rejoin(options);
  RequireEqual(AlgorithmFor(rank, {.count = 10}), prefix + "two_shot");
  RequireEqual(AlgorithmFor(rank, {.count = 11}), prefix + "one_shot");
  RequireEqual(
      AlgorithmFor(rank, {.operation = Operation::kReduce, .count = 10}),
      by_default);

  options.emplace_back("algorithm", "two_shot");
  rank.Rejoin(options);
  RequireEqual(AlgorithmFor(rank, {.count = 11}), prefix + "two_shot");
}

RANK_TEST(TheRouterFollowsTheTable,
          HasThreeRanks(target) && target.backend == "cuda") {
  if (!rank.HasPath("nccl")) throw Skip("the clique does without NCCL");
  const TuningFile file = TuningFile::WithRules(Cat(
      Rule(rank,
           R"("op": "all_reduce", "max_bytes": 40, "algorithm": "packets")"),
      ",", Rule(rank, R"("op": "all_reduce", "algorithm": "nccl")"), ",",
      Rule(rank, R"("op": "send_recv", "algorithm": "nccl")")));
  rank.Rejoin(file.options());
  RequireEqual(AlgorithmFor(rank, {.count = 10}), "peer/packets");
  RequireEqual(AlgorithmFor(rank, {.count = 11}), "nccl/native");
  RequireEqual(
      AlgorithmFor(rank, {.operation = Operation::kSendRecv, .count = 1}),
      "nccl/native");
  // NCCL has no such type.
  RequireEqual(AlgorithmFor(rank, {.type = COTERIE_TYPE_S16, .count = 100}),
               "peer/packets");

  std::vector<CheckedCall> mixed;
  for (const size_t count : {1, 2, 50, 3, 60, 70, 4})
    mixed.emplace_back(rank, Call{.count = count});
  BeginGroup(rank);
  for (const CheckedCall& checked : mixed) checked.Launch();
  EndGroup(rank);
  for (const CheckedCall& checked : mixed) checked.Verify();

  // The sides take different routes.
  const CheckedCall checked(rank, {.count = rank.index() == 2 ? 11U : 10U});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"count 10", "count 11"}, [&] {
    const client::Event event = checked.LaunchWithEvent(rank.device().launch());
    client::Event_Await({.event = event.get()});
  });
}

RANK_TEST(RanksWithDifferentTablesGetAnError,
          target.Name() == "host_processes_3") {
  const auto join = [&](const std::string& rule, int64_t id) {
    const TuningFile file = TuningFile::WithRules(rule);
    client::MakeClique(rank.MakeClient(file.options()), rank.size(),
                       {rank.index()}, id);
  };
  const bool differs = rank.index() == 2;
  const std::string rule =
      Rule(rank, R"("op": "reduce", "algorithm": "one_shot")");
  RequireBlame(
      RequireError(
          COTERIE_CODE_FAILED_PRECONDITION, {"tuning_file"},
          [&] {
            join(differs
                     ? Rule(rank, R"("op": "reduce", "algorithm": "two_shot")")
                     : rule,
                 1000);
          }),
      {2});
  // What counts is the table, not its path or its spelling.
  join(differs ? "\r\n{\"Algorithm\": \" One-Shot \",\r\n\"OP\": \"REDUCE\", "
                 "\"topology\": \"CPU\"}"
               : rule,
       1001);
}

RANK_TEST(ADamagedFileIsRefusedWithItsFault, IsLoneHost(target)) {
  const auto refuses = [](const std::string& path, const std::string& mention,
                          Coterie_Code code = COTERIE_CODE_INVALID_ARGUMENT) {
    RequireError(code, {"tuning_file", mention}, [&] {
      client::MakeClient({{"backend", "host"}, {"tuning_file", path}});
    });
  };
  refuses("/no/such/file", "No such file");
  refuses("/", "not a regular file");
  for (const auto& [text, mention] :
       std::vector<std::pair<std::string, std::string>>{
           {"", "not JSON"},
           {R"({"format": "coterie.tuning", "version": 1, "rules": [)",
            "not JSON"},
           {std::string(2 << 20, ' '), "1 MiB"},
           {std::string(100'000, '[') + std::string(100'000, ']'), "nested"},
           {"[]", "not a JSON object"},
           {R"({"format": "other", "version": 1, "rules": []})", "format"},
           {R"({"format": "coterie.tuning", "version": 1})", "rules"},
           {R"({"rules": [], "Rules": []})", "twice"}}) {
    refuses(TuningFile(text).path(), mention);
  }
  refuses(TuningFile(R"({"format": "coterie.tuning", "version": 2})").path(),
          "newer", COTERIE_CODE_UNIMPLEMENTED);
  for (const auto& [fields, mention] :
       std::vector<std::pair<std::string, std::string>>{
           {R"("op": "all_reduce")", "rule 1: algorithm is missing"},
           {R"("op": "scan", "algorithm": "direct")", "\"scan\""},
           {R"("op": "reduce", "algorithm": "packets")",
            "cpu has no algorithm"},
           {R"("op": "broadcast", "algorithm": "two_shot")",
            "broadcast has no"},
           {R"("op": "reduce", "algorithm": "direct", "buffers": "ordinary")",
            "needs symmetric"},
           {R"("op": "reduce", "algorithm": "direct", "max_bytes": -1)",
            "max_bytes is -1"},
           {R"("op": "reduce", "algorithm": "direct", "size": 1)",
            "unknown field"},
           {R"("op": "send_recv", "algorithm": "channel", "max_bytes": 1)",
            "only two ranks"}}) {
    refuses(TuningFile::WithRules(Rule(rank, fields)).path(), mention);
  }
}

}  // namespace
}  // namespace coterie::test
