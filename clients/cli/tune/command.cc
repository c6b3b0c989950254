// Runs `coterie tune`: forces each of the plugin's algorithms in turn, times
// it, and writes rules that pick the fastest algorithm for each size.
#include "clients/cli/tune/command.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/bench/launch_context.h"
#include "clients/cli/bench/run.h"
#include "clients/cli/support/output.h"
#include "clients/cli/tune/tuning_table.h"
#include "clients/common/home_folder.h"

namespace coterie::cli {
namespace {

constexpr const char* kTuneFooter =
    R"(Give the file to later runs with the option tuning_file, or the variable
COTERIE_TUNING_FILE. If it exists, its rules for other topologies, numbers of
ranks and operations are kept. Start the ranks as the real job does.

Examples:
  coterie tune tuning.json --ranks 8
  mpirun -n 4 coterie tune tuning.json --op all_reduce,all_gather)";

// Each size is measured this often, and its best time counts.
constexpr int kRepeats = 3;

// An algorithm to measure, as Clique_GetAlgorithm describes it.
struct Candidate {
  bool needs_symmetric = false;
  // Above this size the algorithm is never the fastest, and is not measured.
  uint64_t max_bytes = 0;
  std::set<Operation::Id> operations;
};
using Candidates = std::map<std::string, Candidate>;

// Whether only each sender and its receiver know the operation's size. The
// ranks then cannot all choose by size, so one algorithm must serve all sizes.
bool IsPairwise(std::string_view operation) {
  return operation == "send_recv" || operation == "all_to_all_v";
}

struct Findings {
  RunDescription run;
  // Keyed by the operation, and by whether the buffers are symmetric.
  std::map<std::pair<std::string, bool>, Timings> timings;
};

// A Report that prints nothing, unlike the reports of `coterie bench`. It keeps
// one algorithm's best time for each size in `findings`.
class Collector final : public Report {
 public:
  Collector(Findings& findings, std::string_view algorithm)
      : findings_(findings), algorithm_(algorithm) {}

  void AddRow(const Case& spec, const Measurement& measurement) override {
    auto& times = findings_.timings[{std::string(spec.operation.name.canonical),
                                     findings_.run.symmetric}][spec.bytes()];
    double& best =
        times.try_emplace(algorithm_, measurement.time_us).first->second;
    best = std::min(best, measurement.time_us);
  }
  void Finish(uint64_t /*total_wrong*/) override {}

 private:
  Findings& findings_;
  std::string algorithm_;
};

std::vector<Sweep> SweepsFor(const BenchConfig& config,
                             const Candidate& candidate, int num_ranks) {
  std::vector<Sweep> sweeps;
  for (const Sweep& sweep : PlanSweeps(config, num_ranks)) {
    const Operation& operation = sweep.front().operation;
    if (!candidate.operations.contains(operation.id) ||
        (config.symmetric && IsPairwise(operation.name.canonical))) {
      continue;
    }
    Sweep& repeated = sweeps.emplace_back();
    for (const Case& spec : sweep) {
      if (spec.bytes() <= candidate.max_bytes)
        repeated.insert(repeated.end(), kRepeats, spec);
    }
  }
  return sweeps;
}

// Merges all sizes into one, for an operation whose rule cannot depend on the
// size. An algorithm's score is the product of its times, which gives each size
// the same weight.
Timings Flatten(const Timings& timings) {
  std::map<std::string, double> products;
  for (const auto& [size, times] : timings) {
    for (const auto& [algorithm, time] : times)
      products.try_emplace(algorithm, 1).first->second *= time;
  }
  return {{0, products}};
}

std::vector<Json> RulesOf(const Findings& findings) {
  std::vector<Json> rules;
  for (const auto& [key, timings] : findings.timings) {
    const auto& [operation, is_symmetric] = key;
    const bool is_pairwise = IsPairwise(operation);
    for (const Winner& winner :
         FindWinners(is_pairwise ? Flatten(timings) : timings)) {
      Json& rule = rules.emplace_back(Json{{"topology", findings.run.topology},
                                           {"ranks", findings.run.num_ranks},
                                           {"op", operation}});
      if (!is_pairwise) {
        rule["buffers"] = is_symmetric ? "symmetric" : "ordinary";
        rule["max_bytes"] = winner.max_bytes;
      }
      rule["algorithm"] = winner.algorithm;
    }
  }
  return rules;
}

void PrintRule(const Json& rule) {
  PrintLine(absl::StrFormat(
      "%-17s %-10s %-16s %s", rule.at("op").get<std::string>(),
      rule.value("buffers", ""),
      rule.contains("max_bytes") ? "up to " + FormatBytes(rule.at("max_bytes"))
                                 : "",
      rule.at("algorithm").get<std::string>()));
}

Candidates ListCandidates(const BenchConfig& config,
                          const client::Clique& clique) {
  Candidates candidates;
  for (const Operation& operation : config.operations) {
    // A permute is made of sends, and a barrier has nothing to choose from.
    if (operation.id == Operation::kPermute ||
        operation.id == Operation::kBarrier)
      continue;
    const std::string name(operation.name.canonical);
    const auto algorithm_at = [&](size_t index) {
      return client::Clique_GetAlgorithm(
          {.clique = clique.get(), .operation = name.c_str(), .index = index});
    };
    const size_t num_algorithms = algorithm_at(0).num_algorithms;
    // Skips an operation that gets one rule for all sizes, if it has only one
    // algorithm. The rule would change nothing.
    if (IsPairwise(name) && num_algorithms < 2) continue;
    for (size_t index = 0; index < num_algorithms; ++index) {
      const auto algorithm = algorithm_at(index);
      if (algorithm.max_tuned_bytes == 0) continue;
      Candidate& candidate = candidates[algorithm.name];
      candidate.needs_symmetric = algorithm.needs_symmetric_buffers;
      candidate.max_bytes = algorithm.max_tuned_bytes;
      candidate.operations.insert(operation.id);
    }
  }
  return candidates;
}

// Every rank must call this. Returns the name of the ranks' topology, and the
// algorithms to measure on it.
std::pair<std::string, Candidates> SurveyClique(const BenchConfig& config,
                                                const LaunchContext& context) {
  const client::Clique clique = context.form_clique(context.client, 0);
  const auto info = client::Clique_GetInfo({.clique = clique.get()});
  const Coterie_Capability& path = info.paths[0];
  if (std::string_view(path.name) == "nccl" || !path.is_available) {
    throw UsageError(
        "these ranks have only NCCL, which picks its own algorithms: nothing "
        "to tune. Where the defaults leave out peer, as on PCIe, --option "
        "algorithm=packets brings it in");
  }
  return {info.topology, ListCandidates(config, clique)};
}

int Tune(BenchConfig config, const LaunchContext& context,
         const std::filesystem::path& path) {
  const auto [topology, candidates] = SurveyClique(config, context);
  if (candidates.empty())
    throw UsageError("--op names nothing that has a choice of algorithms here");
  // Each pass is an algorithm, and whether the buffers are symmetric.
  std::vector<std::pair<std::string, bool>> passes;
  for (const bool is_symmetric : {false, true}) {
    for (const auto& [algorithm, candidate] : candidates) {
      if (is_symmetric || !candidate.needs_symmetric)
        passes.emplace_back(algorithm, is_symmetric);
    }
  }

  Findings findings;
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    const std::string& algorithm = passes[pass].first;
    config.symmetric = passes[pass].second;
    const std::vector<Sweep> sweeps =
        SweepsFor(config, candidates.at(algorithm), context.num_ranks);
    if (sweeps.empty()) continue;
    PluginOptions options = context.options;
    options["algorithm"] = algorithm;
    const client::Client client = MakeClient(options);
    const int status = RunLocalRanks(
        {config, sweeps, client,
         context.form_clique(client, static_cast<int64_t>(pass + 1)),
         context.launch,
         [&](const RunDescription& run) {
           absl::FPrintF(stderr, "coterie: measuring %s on %s buffers\n",
                         algorithm, run.symmetric ? "symmetric" : "ordinary");
           findings.run = run;
           return std::make_unique<Collector>(findings, algorithm);
         },
         // If the forced algorithm cannot run a call, another algorithm runs
         // it, and that time must not count.
         [&](const Case& /*spec*/, const Measurement& measurement) {
           return IsAlgorithm(measurement.algorithm, algorithm);
         }});
    if (status != kExitSuccess) return status;
  }

  const bool has_rank_0 = findings.run.num_ranks != 0;
  if (!has_rank_0) return kExitSuccess;
  const std::vector<Json> rules = RulesOf(findings);
  SaveRules(path, rules);
  for (const Json& rule : rules) PrintRule(rule);
  PrintLine(absl::StrCat("Wrote ", rules.size(), " rules for ",
                         context.num_ranks, " ranks on the topology ", topology,
                         " to ", path.string()));
  return kExitSuccess;
}

}  // namespace

Command TuneCommand(char** argv) {
  const auto config = std::make_shared<BenchConfig>();
  config->operations = ParseChoices("all", kOperations);
  config->min_bytes = 64;
  config->warmup = 1;
  config->graph = true;
  config->rewrites_inputs = true;
  // Keeps COTERIE_TUNING_FILE and COTERIE_ALGORITHM out of the measurements.
  config->options = {{"tuning_file", ""}, {"algorithm", "auto"}};
  const auto path = std::make_shared<std::filesystem::path>();

  std::vector<Flag> flags = PlacementFlags(*config);
  flags.insert(
      flags.end(),
      {{"FILE", "", "The tuning file to write or update",
        [path](std::string_view text) {
          if (text.empty()) RefuseValue(text, "the name of a file");
          *path = client::ExpandHomeFolder(text);
        }},
       {"--op", "LIST", "all, or any of " + ListNames(kOperations) + " [all]",
        [config](std::string_view text) {
          config->operations = ParseChoices(text, kOperations);
        }},
       {"-d,--dtype", "NAME", "The element type to measure with [f32]",
        [config](std::string_view text) {
          config->types = {ParseChoice(text, kElementTypes)};
        }},
       {"-e,--max-bytes", "SIZE",
        "The largest size. Past it, the defaults apply [16M]",
        [config](std::string_view text) {
          config->max_bytes = ParseBytes(text);
          if (config->max_bytes < config->min_bytes)
            RefuseValue(text, "at least 64 B");
        }},
       {"-n,--iterations", "N",
        "Timed calls for each size [200, falling to 5 for large sizes]",
        [config](std::string_view text) {
          config->iterations = ParseInteger(text, 1, kMaxIterations);
        }}});
  return {
      .name = "tune",
      .description =
          "Measure every algorithm, and write a file that picks the fastest",
      .footer = kTuneFooter,
      .flags = std::move(flags),
      .run = [config, path, argv] {
        CheckTuningPath(*path);
        return LaunchRanks(*config, argv, [&](const LaunchContext& context) {
          return Tune(*config, context, *path);
        });
      }};
}

}  // namespace coterie::cli
