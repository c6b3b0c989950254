// What members of different machines tell each other about a failure, and its
// encoding as store values. The parsers accept any bytes, and return DataLoss
// if they are damaged.
#ifndef COTERIE_RUNTIME_FAULT_FAILURE_MESSAGES_H_
#define COTERIE_RUNTIME_FAULT_FAILURE_MESSAGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/fault/rank_state.h"

namespace coterie {

// Tells all members that the clique has failed.
struct FailureNotice {
  absl::Status cause;  // Never OK.
  // The ranks that were found dead or silent, ascending.
  std::vector<int> gone_ranks;
  // Set while `cause` is only a symptom: the lowest rank of the member that
  // will work out the real cause.
  std::optional<int> coordinator;
  uint64_t latest_run = 0;  // The writer's NodeState::FindLatestRun.
};

// What one member tells the coordinator.
struct FailureReport {
  absl::Status cause;  // OK unless the member knows why the clique has failed.
  std::vector<RankState> states;  // One for each of the member's ranks.
};

std::string SerializeNotice(const FailureNotice& notice);
absl::StatusOr<FailureNotice> ParseNotice(absl::string_view value,
                                          int num_ranks);

// A rank's presence is not sent. A rank whose member reports is alive.
std::string SerializeReport(const FailureReport& report);
absl::StatusOr<FailureReport> ParseReport(absl::string_view value,
                                          int num_ranks);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FAILURE_MESSAGES_H_
