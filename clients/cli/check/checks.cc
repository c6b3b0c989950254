// Runs the checks in order, prints each result, and sums them up.
#include "clients/cli/check/checks.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/check/advice.h"
#include "clients/cli/check/call_checker.h"
#include "clients/cli/check/inference.h"
#include "clients/cli/check/machine.h"
#include "clients/cli/check/paths.h"
#include "clients/cli/check/recovery.h"
#include "clients/cli/check/routes.h"
#include "clients/cli/check/speed.h"

namespace coterie::cli::check {
namespace {

// Above this many ranks, the run leaves out the operations that connect every
// pair of ranks. NCCL can take minutes and gigabytes to do that.
constexpr int kMostRanksForAllPairs = 128;

bool ConnectsAllPairs(const Operation& operation) {
  return operation.is_uneven || operation.id == Operation::kAllToAll;
}

Context MakeContext(const CheckConfig& config, const LaunchContext& launch,
                    Progress& progress) {
  const auto info = client::Client_GetInfo({.client = launch.client.get()});
  Context context = {.launch = launch,
                     .progress = progress,
                     .operations = config.bench.operations,
                     .is_on_gpu = std::string_view(info.backend) != "host"};
  context.max_bytes = config.bench.max_bytes.value_or(
      uint64_t{context.is_on_gpu ? 64U : 16U} << 20U);
  // A step may hold several waits, and after a deadline the plugin takes some
  // seconds to find the rank at fault. Its error says more than a stall does.
  progress.BeginRank(launch.first_rank,
                     (2 * std::chrono::milliseconds(info.timeout_ms)) +
                         std::chrono::seconds(3));
  return context;
}

class Sequence {
 public:
  Sequence(const CheckConfig& config, const LaunchContext& launch,
           Progress& progress)
      : config_(config), context_(MakeContext(config, launch, progress)) {}

  // The checks of results come first, in case the time runs out.
  int RunAll() {
    Describe();
    RunIf(Group::kRoutes, "routes", [&] { return CheckRoutes(); });
    RunIf(Group::kSymmetricMemory, "symmetric_memory", [&] {
      return HasSymmetricMemory() ? CheckSymmetricMemory(*ranks_)
                                  : Skipped(why_no_symmetric_memory_);
    });
    RunIf(Group::kRmsNorm, "all_reduce_rms_norm",
          [&] { return CheckRmsNorm(*ranks_, BufferKind::kOrdinary); });
    RunIf(Group::kPutSignal, "put_signal", [&] {
      return HasSymmetricMemory() ? CheckPuts(*ranks_)
                                  : Skipped(why_no_symmetric_memory_);
    });
    for (const auto& algorithm : ListAlgorithms(ranks_->clique())) {
      RunIf(Group::kAlgorithms, absl::StrCat("algorithm/", algorithm.name),
            [&] { return CheckAlgorithm(*ranks_, algorithm, ++clique_id_); });
    }
    SkipAbsent(Group::kAlgorithms,
               "these ranks have no algorithm of this name");
    RunIf(Group::kMultimem, "hardware_multimem", [&] {
      if (!context_.is_on_gpu) return Skipped("it needs GPUs");
      return HasSymmetricMemory() ? CheckHardwareMultimem(*ranks_, ++clique_id_)
                                  : Skipped(why_no_symmetric_memory_);
    });
    RunIf(Group::kGraphs, "graphs", [&] { return CheckGraphs(); });
    RunIf(Group::kRecovery, "recovery", [&] { return CheckRecovery(ranks_); });
    CheckSpeed();
    SkipAbsent(Group::kSpeed, "the run leaves out this operation");
    Summarize();
    // A launcher kills the whole job as soon as one process fails, so the
    // ranks wait here until rank 0 has printed.
    context_.progress.Enter("exit");
    ranks_->Agree([](Rank&) { return Finding{}; });
    return failed_.empty() ? kExitSuccess : kExitFailure;
  }

 private:
  using Check = absl::FunctionRef<Result()>;

  bool Prints() const { return context_.launch.first_rank == 0; }

  void Run(const std::string& name, Check check) {
    Progress& progress = context_.progress;
    const bool json = config_.bench.json;
    started_.push_back(name);
    progress.Enter(name);
    if (Prints()) PrintStart(name, progress.SecondsOfRun(), json);
    const Result result = check();
    ++counts_.at(result.status);
    if (result.status == Result::kFailed) failed_.push_back(name);
    is_incomplete_ |= result.is_out_of_time;
    if (Prints()) PrintResult(name, result, progress.SecondsOfCheck(), json);
  }

  void RunIf(Group::Id group, const std::string& name, Check check) {
    if (config_.Wants(group, name)) RunInTime(name, check);
  }

  void RunInTime(const std::string& name, Check check) {
    Run(name, [&] {
      if (!context_.is_out_of_time) return check();
      return Result{.status = Result::kSkipped,
                    .detail = kOutOfTime,
                    .is_out_of_time = true};
    });
  }

  // Reports each check of a family that --checks names but this run lacks.
  void SkipAbsent(Group::Id group, const std::string& reason) {
    for (const Selection& selection : config_.checks) {
      const auto is_selected = [&](const std::string& name) {
        return Spells(selection.check, {name});
      };
      if (selection.group == group && !selection.check.empty() &&
          std::ranges::none_of(started_, is_selected))
        Run(selection.check, [&] { return Skipped(reason); });
    }
  }

  void Describe() {
    const LaunchContext& launch = context_.launch;
    Run("versions",
        [&] { return Prints() ? DescribeVersions(launch) : Result{}; });
    Run("topology", [&] {
      ranks_ = std::make_unique<LocalRanks>(
          context_, launch.client, launch.form_clique(launch.client, 0),
          context_.max_bytes);
      return DescribeTopology(launch, ranks_->clique());
    });
    const auto info =
        client::Clique_GetInfo({.clique = ranks_->clique().get()});
    for (const auto& path : std::span(info.paths, info.num_paths)) {
      if (path.is_available) continue;
      Run(absl::StrCat("path/", path.name),
          [&] { return Skipped(path.detail); });
    }
    if (launch.num_ranks > kMostRanksForAllPairs &&
        std::erase_if(context_.operations, ConnectsAllPairs) != 0) {
      Run("all_pairs", [] {
        return Skipped(absl::StrCat(
            "all-to-alls and uneven operations are checked on at most ",
            kMostRanksForAllPairs, " ranks"));
      });
    }
  }

  // Collective. Registers the memory when a check first needs it.
  bool HasSymmetricMemory() {
    if (!ranks_->has_symmetric_memory() && why_no_symmetric_memory_.empty()) {
      const std::string refusal = ranks_->RegisterSymmetricMemory();
      if (!refusal.empty())
        why_no_symmetric_memory_ = "no symmetric memory: " + refusal;
    }
    return ranks_->has_symmetric_memory();
  }

  Result CheckRoutes() {
    CallChecker checker(*ranks_);
    checker.CheckEveryRoute(BufferKind::kOrdinary);
    Result result = checker.Conclude();
    DescribeRoutes(*ranks_, BufferKind::kOrdinary, result);
    return result;
  }

  Result CheckGraphs() {
    if (!context_.is_on_gpu) return Skipped("they need a GPU");
    constexpr auto kReplay = CallChecker::Replay::kInGraphs;
    CallChecker checker(*ranks_);
    checker.CheckEveryRoute(BufferKind::kOrdinary, kReplay);
    if (HasSymmetricMemory())
      checker.CheckEveryRoute(BufferKind::kSymmetric, kReplay);
    return checker.Conclude();
  }

  void CheckSpeed() {
    const auto needs_baseline = [](const Selection& selection) {
      return selection.group == Group::kNcclBaseline ||
             selection.group == Group::kSpeed;
    };
    if (std::ranges::none_of(config_.checks, needs_baseline)) return;
    std::optional<SpeedChecker> checker;
    RunInTime("nccl_baseline", [&] {
      HasSymmetricMemory();
      return checker.emplace(*ranks_).DescribeMethod();
    });
    for (const Operation& operation : context_.operations) {
      if (!HasNcclBaseline(operation)) continue;
      RunIf(Group::kSpeed, "speed/" + std::string(operation.name.canonical),
            [&] { return checker->Check(operation); });
    }
    if (!checker) return;
    slow_sizes_ = checker->slow_sizes();
    context_.progress.Enter("nccl_baseline");
    checker->Finish();
  }

  void Summarize() const {
    if (!Prints()) return;
    const double seconds = context_.progress.SecondsOfRun();
    Result summary = {
        .detail = absl::StrFormat(
            "%d ok, %d skipped, %d slow, %d failed, in %.1f s",
            counts_[Result::kOk], counts_[Result::kSkipped],
            counts_[Result::kSlow], counts_[Result::kFailed], seconds),
        .fields = {{"complete", !is_incomplete_}, {"failed", failed_}}};
    if (!failed_.empty()) {
      summary.status = Result::kFailed;
      absl::StrAppend(&summary.detail, ". See ", absl::StrJoin(failed_, ", "));
    } else if (!slow_sizes_.empty()) {
      summary.status = Result::kSlow;
    } else if (is_incomplete_) {
      summary.status = Result::kSkipped;
    }
    if (is_incomplete_)
      absl::StrAppend(&summary.detail, ". Incomplete: ", kOutOfTime);
    Advise(config_, context_, slow_sizes_,
           ListAlgorithms(ranks_->clique()).size() > 1, summary);
    PrintStart("summary", seconds, config_.bench.json);
    PrintResult("summary", summary, seconds, config_.bench.json);
  }

  const CheckConfig& config_;
  Context context_;
  // The clique that has the user's options, and so takes the default routes.
  std::unique_ptr<LocalRanks> ranks_;
  int64_t clique_id_ = 0;  // The last one used.
  std::string why_no_symmetric_memory_;
  std::vector<SlowSize> slow_sizes_;
  std::array<int, Result::kFailed + 1> counts_ = {};  // Indexed by status.
  std::vector<std::string> started_;
  std::vector<std::string> failed_;
  bool is_incomplete_ = false;
};

}  // namespace

int RunChecks(const CheckConfig& config, const LaunchContext& launch,
              Progress& progress) {
  Sequence sequence(config, launch, progress);
  try {
    return sequence.RunAll();
  } catch (const std::exception& error) {
    progress.ReportError(error);
    return kExitFailure;
  }
}

}  // namespace coterie::cli::check
