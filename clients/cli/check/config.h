// The settings of `coterie check`.
#ifndef COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_
#define COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/bench/config.h"

namespace coterie::cli::check {

// The smallest size that is timed, and the least that --max-bytes may be.
inline constexpr uint64_t kSmallBytes = 1024;

// The plugin's own default would outlast the run.
inline constexpr const char* kDefaultTimeout = "1m";

// A check, or a family of checks, that --checks can select.
struct Group {
  enum Id : uint8_t {
    kAlways,  // These checks run whatever --checks says.
    kRoutes,
    kSymmetricMemory,
    kRmsNorm,
    kPutSignal,
    kAlgorithms,
    kMultimem,
    kGraphs,
    kRecovery,
    kNcclBaseline,
    kSpeed
  };

  Id id;
  Name name;
};

inline constexpr auto kGroups = std::to_array<Group>({
    {Group::kAlways, {"versions"}},
    {Group::kAlways, {"topology"}},
    {Group::kAlways, {"all_pairs"}},
    {Group::kRoutes, {"routes", "route"}},
    {Group::kSymmetricMemory, {"symmetric_memory", "symmetric"}},
    {Group::kRmsNorm, {"all_reduce_rms_norm"}},
    {Group::kPutSignal, {"put_signal"}},
    {Group::kAlgorithms, {"algorithms", "algorithm"}},
    {Group::kMultimem, {"hardware_multimem", "multimem nvls"}},
    {Group::kGraphs, {"graphs", "graph"}},
    {Group::kRecovery, {"recovery"}},
    {Group::kNcclBaseline, {"nccl_baseline"}},
    {Group::kSpeed, {"speed"}},
    {Group::kAlways, {"summary"}},
});

// One item of --checks.
struct Selection {
  Group::Id group;
  // For one check of a family, its whole name, such as "speed/all_reduce".
  // Empty for all of the group's checks.
  std::string check;
};

// Parses a list of groups and of the names that a run prints, or "all". Throws
// a UsageError for anything else, but takes any name after "algorithm/", since
// only the plugin knows the algorithms.
std::vector<Selection> ParseChecks(std::string_view text);

// The choices of --op. A barrier has no result to check.
std::vector<Operation> CheckedOperations();

struct CheckConfig {
  bool Wants(Group::Id group, std::string_view check) const {
    return std::ranges::any_of(checks, [&](const Selection& selection) {
      return selection.group == group &&
             (selection.check.empty() || Spells(selection.check, {check}));
    });
  }

  // The flags that `coterie bench` has too.
  BenchConfig bench = {.options = {{"timeout", kDefaultTimeout}},
                       .operations = CheckedOperations(),
                       .buffer_pairs = 4,
                       .prefers_processes = true};
  std::vector<Selection> checks = ParseChecks("all");
  std::chrono::nanoseconds time_limit = std::chrono::minutes(5);
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_
