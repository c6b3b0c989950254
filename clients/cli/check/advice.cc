// Writes the `coterie tune` command for a run's ranks and options.
#include "clients/cli/check/advice.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "clients/common/home_folder.h"

namespace coterie::cli::check {
namespace {

// The tuning file that the run has used, or else a new one.
std::string ChooseTuningFile(const PluginOptions& options) {
  const std::string path = FindOption(options, "tuning_file");
  return std::filesystem::absolute(
      path.empty() ? "coterie-tuning.json" : client::ExpandHomeFolder(path));
}

std::string MakeTuneCommand(const CheckConfig& config,
                            const LaunchContext& launch,
                            const std::vector<SlowSize>& sizes,
                            const std::string& file) {
  std::set<std::string> operations;
  uint64_t largest = 0;
  for (const SlowSize& size : sizes) {
    operations.emplace(size.operation.name.canonical);
    largest = std::max(largest, size.bytes);
  }
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe"),
      "tune",
      file,
      "--op=" + absl::StrJoin(operations, ","),
      absl::StrCat("--max-bytes=", std::bit_ceil(largest)),
      absl::StrCat("--ranks=", launch.num_ranks),
      launch.launch == Launch::kThreads ? "--launch=threads"
                                        : "--launch=processes"};
  PluginOptions options = config.bench.options;
  if (options.at("timeout") == kDefaultTimeout) options.erase("timeout");
  // `coterie tune` ignores these two variables, but on some links they are
  // what makes the ranks connect `peer`.
  for (const char* name : {"algorithm", "tuning_file"}) {
    if (const std::string value = FindOption(options, name); !value.empty())
      options[name] = value;
  }
  for (const auto& [name, value] : options)
    words.push_back(absl::StrCat("--option=", name, "=", value));
  std::string command = launch.launcher_command;
  for (const std::string& word : words)
    absl::StrAppend(&command, command.empty() ? "" : " ", QuoteForShell(word));
  return command;
}

}  // namespace

std::string QuoteForShell(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("-_=+,./:@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
}

void Advise(const CheckConfig& config, const Context& context,
            const std::vector<SlowSize>& slow_sizes, bool can_be_tuned,
            Result& summary) {
  if (std::ranges::any_of(slow_sizes, [](const SlowSize& size) {
        return IsAlgorithm(size.algorithm, "nccl");
      })) {
    summary.lines.emplace_back(
        "Where the route is NCCL already, the difference is the cost of "
        "Coterie's own checks of each call.");
    summary.lines.emplace_back(
        "The option check_calls=false leaves out one of them, the comparison "
        "of the ranks' calls.");
  }
  if (slow_sizes.empty()) return;
  if (!can_be_tuned) {
    summary.lines.emplace_back("These ranks have no other route to tune for.");
    return;
  }
  const std::string file = ChooseTuningFile(config.bench.options);
  const std::string command =
      MakeTuneCommand(config, context.launch, slow_sizes, file);
  summary.fields["tune_command"] = command;
  summary.fields["tuning_file"] = file;
  summary.lines.insert(
      summary.lines.end(),
      {absl::StrCat("To give each slow size its fastest route",
                    context.launch.launcher_command.empty()
                        ? ""
                        : ", add your launcher's other flags to this",
                    ":"),
       "  " + command, "  export COTERIE_TUNING_FILE=" + QuoteForShell(file)});
}

}  // namespace coterie::cli::check
