// Implements StallProbe.
#include "runtime/fault/stall_probe.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::Status StallProbe::Poll() {
  for (const int rank : config_.local_ranks)
    COTERIE_RETURN_IF_ERROR(ProbeRank(rank));
  return absl::OkStatus();
}

absl::Status StallProbe::ProbeRank(int rank) {
  const std::optional<PostedCalls> calls = readers_.Read(rank);
  if (!calls.has_value()) return absl::OkStatus();
  Watch& watch =
      by_rank_.try_emplace(rank, Watch{first_threshold_}).first->second;
  if (!watch.key.empty() &&
      (!calls->is_running || calls->launch != watch.launch))
    config_.store->Forget(std::exchange(watch.key, {}));
  if (!calls->is_running) return absl::OkStatus();
  if (std::exchange(watch.launch, calls->launch) != calls->launch)
    watch.probe_time = Deadline(watch.threshold);
  if (!watch.probe_time.HasPassed()) return absl::OkStatus();

  const std::string own = absl::StrCat(absl::Hex(calls->digest));
  watch.key = absl::StrCat(prefix_, calls->launch);
  const auto first = config_.store->PutFirst(watch.key, own);
  if (!first.ok()) return absl::OkStatus();
  watch.probe_time = Deadline(kForever);
  watch.threshold *= 2;
  if (*first == own) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("ranks disagree about collective ", calls->sequence));
}

}  // namespace coterie
