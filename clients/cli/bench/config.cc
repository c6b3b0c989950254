// Declares the flags of `coterie bench`, and expands them into sweeps.
#include "clients/cli/bench/config.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "clients/cli/bench/launcher.h"

namespace coterie::cli {
namespace {

constexpr uint64_t kDefaultMinBytes = 8;
constexpr uint64_t kDefaultMaxBytes = uint64_t{16} << 20U;

struct NamedLaunch {
  Name name;
  Launch launch;
};

constexpr auto kLaunches = std::to_array<NamedLaunch>({
    {{"threads", "thread"}, Launch::kThreads},
    {{"processes", "process"}, Launch::kProcesses},
});

std::vector<uint64_t> Sizes(const BenchConfig& config) {
  const uint64_t max = config.max_bytes.value_or(
      std::max(kDefaultMaxBytes, config.min_bytes.value_or(0)));
  const uint64_t min =
      config.min_bytes.value_or(std::min(kDefaultMinBytes, max));
  if (min > max) {
    throw UsageError(absl::StrCat("--min-bytes (", min,
                                  ") is larger than --max-bytes (", max, ")"));
  }
  std::vector<uint64_t> sizes;
  for (uint64_t size = min; size <= max;
       size = std::max<uint64_t>(size * config.step_factor, 1)) {
    sizes.push_back(size);
  }
  return sizes;
}

// Leaves out a reduction that has no meaning for the type, such as a complex
// min, so that lists and "all" combine freely.
std::vector<std::optional<Reduction>> ReductionsFor(const BenchConfig& config,
                                                    const Operation& operation,
                                                    const ElementType& type) {
  if (!operation.reduces) return {std::nullopt};
  std::vector<std::optional<Reduction>> reductions;
  for (const Reduction& reduction : config.reductions) {
    if (HasMeaning(type, reduction)) reductions.emplace_back(reduction);
  }
  return reductions;
}

Sweep PlanSweep(const BenchConfig& config, const Operation& operation,
                int num_ranks) {
  Sweep sweep;
  for (const ElementType& type : config.types) {
    for (const auto& reduction : ReductionsFor(config, operation, type)) {
      const Case shape = {
          .operation = operation,
          .type = type,
          .reduction = reduction,
          .num_ranks = num_ranks,
          .in_place = config.in_place && operation.works_in_place};
      std::optional<uint64_t> previous_count;
      for (const uint64_t size : Sizes(config)) {
        // Several small sizes may round to the same count.
        const Case spec = shape.WithBytes(size);
        if (spec.count != previous_count) sweep.push_back(spec);
        previous_count = spec.count;
      }
    }
  }
  if (sweep.empty()) {
    throw UsageError(absl::StrCat(
        "--reduction ", ListNames(config.reductions), " has no meaning for ",
        ListNames(config.types),
        ": complex types have no min or max, bool has no average, and only "
        "integers and bool have the bitwise reductions"));
  }
  return sweep;
}

}  // namespace

std::vector<Flag> PlacementFlags(BenchConfig& config) {
  using Text = std::string_view;
  return {
      OptionFlag("backend", "NAME",
                 "auto, host, peer, nccl or cuda [auto: cuda with a GPU, else "
                 "host]",
                 config.options),
      {"--launch", "HOW",
       "Start ranks as threads or processes [threads, unless a launcher "
       "started this process]",
       [&](Text text) { config.launch = ParseChoice(text, kLaunches).launch; }},
      {"--ranks", "N", "The number of ranks [one for each GPU, at least 2]",
       [&](Text text) { config.ranks = ParseInteger(text, 1, kMaxRanks); }},
      OptionFlag("timeout", "TIME",
                 "The deadline of every wait, such as 30s [10m]",
                 config.options),
      AnyOptionFlag(config.options),
  };
}

bool HasPuts(const BenchConfig& config) {
  return std::ranges::count(config.operations, Operation::kPutSignal,
                            &Operation::id) != 0;
}

std::vector<Flag> BenchFlags(BenchConfig& config) {
  using Text = std::string_view;
  std::vector<Flag> flags = PlacementFlags(config);
  flags.insert(
      flags.end(),
      {
          {"--op", "LIST",
           "all, or any of " + ListNames(kOperations) +
               ", put_signal [all_reduce]",
           [&](Text text) {
             std::vector<Operation> known(kOperations.begin(),
                                          kOperations.end());
             if (!SpellsAll(text)) known.push_back(kPutWithSignal);
             config.operations = ParseChoices(text, known);
           }},
          {"-d,--dtype", "LIST",
           "all, or any of " + ListNames(kElementTypes) + " [f32]",
           [&](Text text) {
             config.types = ParseChoices(text, kElementTypes);
           }},
          {"-o,--reduction", "LIST",
           "all, or any of " + ListNames(kReductions) + " [sum]",
           [&](Text text) {
             config.reductions = ParseChoices(text, kReductions);
           }},
          {"-b,--min-bytes", "SIZE", "The first size, such as 4096 or 4K [8]",
           [&](Text text) { config.min_bytes = ParseBytes(text); }},
          {"-e,--max-bytes", "SIZE", "The limit on sizes [16M]",
           [&](Text text) { config.max_bytes = ParseBytes(text); }},
          {"-f,--step-factor", "N", "Each size is N times the last [2]",
           [&](Text text) {
             config.step_factor = ParseInteger(text, 2, 1024);
           }},
          {"-n,--iterations", "N",
           "Timed calls for each size [200, falling to 5 for large sizes]",
           [&](Text text) {
             config.iterations = ParseInteger(text, 1, kMaxIterations);
           }},
          {"-w,--warmup", "N", "Untimed calls before them [5]",
           [&](Text text) {
             config.warmup = ParseInteger(text, 0, kMaxIterations);
           }},
          Switch("--in-place", "Use one buffer, for operations that can",
                 config.in_place),
          Switch("--symmetric", "Register the buffers as symmetric memory",
                 config.symmetric),
          Switch("--graph",
                 "On a GPU, time the replay of a CUDA graph. It has no effect "
                 "on a CPU",
                 config.graph),
          Switch("--json", "Print a JSON line for each row, and nothing else",
                 config.json),
      });
  return flags;
}

std::vector<Sweep> PlanSweeps(const BenchConfig& config, int num_ranks) {
  std::vector<Sweep> sweeps;
  sweeps.reserve(config.operations.size());
  for (const Operation& operation : config.operations) {
    sweeps.push_back(PlanSweep(config, operation, num_ranks));
  }
  return sweeps;
}

uint64_t LargestBuffer(const std::vector<Sweep>& sweeps) {
  uint64_t largest = 0;
  for (const Sweep& sweep : sweeps) {
    for (const Case& spec : sweep) largest = std::max(largest, spec.bytes());
  }
  return largest;
}

int Iterations(const BenchConfig& config, const Case& spec) {
  constexpr uint64_t kBytesPerRow = uint64_t{64} << 20U;
  return config.iterations.value_or(std::clamp<uint64_t>(
      kBytesPerRow / std::max<uint64_t>(spec.bytes(), 1), 5, 200));
}

}  // namespace coterie::cli
