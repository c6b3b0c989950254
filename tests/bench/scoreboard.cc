#include "tests/bench/scoreboard.h"

#include <cmath>
#include <string_view>

#include "absl/strings/str_format.h"
#include "clients/cli/environment.h"
#include "clients/cli/json_line.h"
#include "clients/cli/values.h"

namespace coterie::bench {
namespace {

double Ratio(const Times& times) { return times.rival_us / times.coterie_us; }

void PrintHeading(const cli::Case& shape, const Rival& rival,
                  const Settings& settings) {
  cli::PrintLine(absl::StrFormat(
      "# %s of %s on %d ranks, ordinary buffers, against %s\n"
      "# Microseconds per call. %s\n"
      "# %8s %11s %11s %7s %11s  %s",
      std::string(shape.operation.name.canonical),
      std::string(shape.type.name.canonical), shape.num_ranks, rival.version,
      settings.keep_inputs ? "Inputs are not rewritten."
                           : "Both sides' times include rewriting the input.",
      "size", "coterie", rival.library, "ratio", "rewrite", "algorithm"));
}

void PrintRow(const Contest& contest, const cli::Case& spec,
              const Times& times) {
  cli::PrintLine(absl::StrFormat(
      "%10s %11.2f %11.2f %6.2fx %11.2f  %s",
      cli::FormatBytes(static_cast<double>(spec.bytes())), times.coterie_us,
      times.rival_us, Ratio(times), times.rewrite_us,
      client::Communicator_GetInfo({.communicator = contest.communicator})
          .last_algorithm));
}

void PrintJson(const cli::Case& spec, const Rival& rival, const Times& times) {
  const auto print = [&](const std::string& library, double time_us) {
    cli::PrintJsonLine({{"op", spec.operation.name.canonical},
                        {"dtype", spec.type.name.canonical},
                        {"ranks", spec.num_ranks},
                        {"bytes", spec.bytes()},
                        {"buffers", "ordinary"},
                        {"library", library},
                        {"time_us", time_us},
                        {"rewrite_us", times.rewrite_us}});
  };
  print("coterie", times.coterie_us);
  print(rival.library, times.rival_us);
}

}  // namespace

std::vector<cli::Flag> SettingsFlags(Settings& settings) {
  const auto set_sizes = [&settings](std::string_view text) {
    settings.sizes.clear();
    for (const std::string& item : cli::ParseList(text)) {
      settings.sizes.push_back(cli::ParseBytes(item));
      if (settings.sizes.back() == 0) cli::RefuseValue(item, "at least 1 B");
    }
  };
  return {{"--sizes", "LIST", "Sizes such as 1K,64K,1M", set_sizes},
          cli::Switch("--keep-inputs",
                      "Do not rewrite inputs between calls, which flatters "
                      "sizes that fit in a cache",
                      settings.keep_inputs),
          cli::Switch("--json", "Print JSON lines", settings.json)};
}

void CompareAndPrint(const Contest& contest, const cli::Case& shape,
                     const Rival& rival, const Settings& settings) {
  const bool prints_table = contest.rank == 0 && !settings.json;
  const bool prints_json = contest.rank == 0 && settings.json;
  if (prints_table) PrintHeading(shape, rival, settings);
  double sum_of_logs = 0;
  for (const uint64_t size : settings.sizes) {
    const cli::Case spec = shape.WithBytes(size);
    const Times times = Compare(contest, spec);
    sum_of_logs += std::log(Ratio(times));
    if (prints_table) PrintRow(contest, spec, times);
    if (prints_json) PrintJson(spec, rival, times);
  }
  if (prints_table) {
    cli::PrintLine(absl::StrFormat(
        "# Geometric mean of the ratios: %.2fx\n",
        std::exp(sum_of_logs / static_cast<double>(settings.sizes.size()))));
  }
}

}  // namespace coterie::bench
