// The settings of `coterie check`.
#ifndef COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_
#define COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "clients/cli/bench/config.h"

namespace coterie::cli::check {

// The smallest size that is timed, and the least that --max-bytes may be.
inline constexpr uint64_t kSmallBytes = 1024;

// The plugin's own default would outlast the run.
inline constexpr const char* kDefaultTimeout = "1m";

// A set of checks that --checks can select.
struct Group {
  enum Id : uint8_t {
    kRoutes,
    kSymmetricMemory,
    kAlgorithms,
    kMultimem,
    kGraphs,
    kRecovery,
    kSpeed
  };

  Id id;
  Name name;
};

inline constexpr auto kGroups = std::to_array<Group>({
    {Group::kRoutes, {"routes", "route"}},
    {Group::kSymmetricMemory, {"symmetric_memory", "symmetric"}},
    {Group::kAlgorithms, {"algorithms", "algorithm"}},
    {Group::kMultimem, {"hardware_multimem", "multimem nvls"}},
    {Group::kGraphs, {"graphs", "graph"}},
    {Group::kRecovery, {"recovery"}},
    {Group::kSpeed, {"speed"}},
});

inline bool IsBarrier(const Operation& operation) {
  return operation.id == Operation::kBarrier;
}

struct CheckConfig {
  bool Wants(Group::Id id) const {
    return std::ranges::find(groups, id, &Group::id) != groups.end();
  }

  // The flags that `coterie bench` has too.
  BenchConfig bench = {.options = {{"timeout", kDefaultTimeout}},
                       .operations = ParseChoices("all", kOperations),
                       .buffer_pairs = 4,
                       .prefers_processes = true};
  std::vector<Group> groups = ParseChoices("all", kGroups);
  std::chrono::seconds time_limit = std::chrono::minutes(5);
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_CONFIG_H_
