// Names a clique's bootstrap group, and diagnoses members that do not join.
#include "runtime/clique/join.h"

#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/blame.h"
#include "runtime/base/digest.h"
#include "runtime/bootstrap/size_check.h"

namespace coterie {
namespace {

constexpr char kNoStoreHint[] =
    "with no store and no store_directory, only calls on this one client can "
    "meet";

// Most groups form within these delays, and so pay nothing for the checks.
constexpr Duration kWaitBeforeChecks = std::chrono::seconds(1);
constexpr Duration kWaitBeforeHint = std::chrono::seconds(2);
// Each comparison of sizes takes a request or two.
constexpr Duration kWaitBetweenChecks = std::chrono::milliseconds(350);

std::string NameInJob(const JobId& job, const std::string& name) {
  if (job.value.empty()) return name;
  return absl::StrCat("job_", HexDigest(job.value), "/", name);
}

// Returns a name that is equal for keys that differ only in their number of
// ranks, so that SizeCheck can find members that disagree on that number.
// Returns nothing unless the key has the default devices, 0 to N-1.
std::optional<std::string> NameIgnoringSize(
    const CliqueEnvironment& environment, const CliqueKey& key) {
  for (int rank = 0; rank < key.num_ranks(); ++rank) {
    if (key.devices()[rank] != rank) return std::nullopt;
  }
  // The job id can depend on the clique's size, so pass a fixed size.
  return NameInJob(
      environment.job.ForClique(/*num_ranks=*/2, !key.incarnations().empty()),
      absl::StrCat(key.communication_id(), "_",
                   HexDigest(absl::StrJoin(key.incarnations(), ","))));
}

std::string DescribeJob(const JobId& job) {
  if (job.value.empty())
    return "this rank has no job id, and meets only ranks that have none";
  return absl::StrCat("this rank's job id is \"",
                      absl::Utf8SafeCEscape(job.value), "\", from ", job.source,
                      ", and it meets only ranks with the same id; the option "
                      "job_id sets it");
}

absl::Status AppendHint(const absl::Status& failure, const std::string& hint) {
  if (!absl::IsDeadlineExceeded(failure) || hint.empty()) return failure;
  return Blame(absl::DeadlineExceededError(
                   absl::StrCat(failure.message(), " (", hint, ")")),
               RanksAtFault(failure));
}

// Warns once that a client without a store is still waiting. This is not an
// error, because the other ranks may be late threads of the same client.
WaitCheck HintAtMissingStore(const Logger& logger, const CliqueKey& key) {
  return [&logger, &key, delay = Deadline(kWaitBeforeHint),
          has_warned = false](HasArrived) mutable {
    if (delay.HasPassed() && !std::exchange(has_warned, true)) {
      logger.Log(LogLevel::kWarning, "the clique {", key.ToString(),
                 "} still waits for its other ranks: ", kNoStoreHint);
    }
    return absl::OkStatus();
  };
}

WaitCheck CompareSizes(const BootstrapConfig& config,
                       const std::string& family) {
  return [sizes = SizeCheck(config, family),
          delay = Deadline(kWaitBeforeChecks)](HasArrived has_arrived) mutable {
    if (!delay.HasPassed()) return absl::OkStatus();
    delay = Deadline(kWaitBetweenChecks);
    return sizes.Poll(has_arrived);
  };
}

}  // namespace

absl::StatusOr<std::unique_ptr<BootstrapGroup>> JoinBootstrapGroup(
    const CliqueEnvironment& environment, const CliqueKey& key,
    const BootstrapConfig& config, const std::string& bootstrap_name,
    int64_t run_number) {
  // A child's name contains its parent's random id, so it needs no job id.
  const bool has_parent = !bootstrap_name.empty();
  const JobId job =
      environment.job.ForClique(key.num_ranks(), !key.incarnations().empty());
  const bool has_private_store =
      environment.has_private_store && config.store == environment.store;
  WaitCheck check;
  if (!has_parent && has_private_store) {
    check = HintAtMissingStore(environment.logger, key);
  } else if (!has_parent && run_number == 0) {
    if (const auto family = NameIgnoringSize(environment, key))
      check = CompareSizes(config, *family);
  }
  auto bootstrap = BootstrapGroup::Join(
      config, has_parent ? bootstrap_name : NameInJob(job, key.SharedName()),
      SharedOptionsOf(environment.options), run_number, check);
  if (bootstrap.ok()) return bootstrap;
  // The hints explain why ranks are absent, and not why a store has stalled.
  if (RanksAtFault(bootstrap.status()).empty()) return bootstrap;
  if (has_private_store) return AppendHint(bootstrap.status(), kNoStoreHint);
  // A rank that never joined has not said which process owns it, but the
  // framework's task states may say so.
  const absl::Status failure = AppendHint(
      bootstrap.status(), environment.task_states.DescribeOwners(
                              key, RanksAtFault(bootstrap.status())));
  return has_parent ? failure : AppendHint(failure, DescribeJob(job));
}

}  // namespace coterie
