// Measures batches of calls. The sides take turns, so that a change in clocks
// or in the machine's load touches them alike.
#include "clients/cli/check/speed.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/check/call_checker.h"
#include "clients/cli/check/config.h"
#include "clients/cli/check/routes.h"
#include "clients/cli/support/median.h"

namespace coterie::cli::check {
namespace {

constexpr int kBatches = 5;
constexpr double kBatchMicroseconds = 2000;

// Collective. Returns the microseconds that `enqueue`'s work takes.
double TimeWork(const Rank& rank, absl::FunctionRef<void()> enqueue) {
  // Ranks that slept in the first barrier wake late.
  rank.Barrier();
  rank.Barrier();
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  rank.Finish();
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now() - start)
      .count();
}

double RoundTime(double microseconds) {
  return std::round(microseconds * 100) / 100;
}

}  // namespace

bool IsSlower(const std::vector<double>& coterie,
              const std::vector<double>& nccl) {
  const double usual = Median(nccl);
  return std::ranges::min(coterie) > std::max(usual * 1.1, usual + 1);
}

SpeedChecker::SpeedChecker(LocalRanks& ranks) : ranks_(ranks) {
  if (ranks.first().GetInfo().platform_handle != nullptr)
    baseline_.emplace(ranks);
}

void SpeedChecker::Finish() {
  if (baseline_) baseline_->Leave();
}

Result SpeedChecker::DescribeMethod() const {
  std::string method = absl::StrCat(
      "Times are microseconds for one f32 call on the slowest rank, the median "
      "of ",
      kBatches, " batches.");
  if (ranks_.context().is_on_gpu) {
    method +=
        " A batch is one graph, so the host's cost of a launch is left out.";
  }
  if (!baseline_)
    return Skipped("these ranks have no NCCL to compare with. " + method);
  return {.detail =
              "NCCL is called directly, with none of Coterie's checks, on a "
              "communicator of its own and always on ordinary buffers. " +
              method};
}

void SpeedChecker::Enqueue(const Rank& rank, const Side& side,
                           const Workload& workload) const {
  if (side.is_baseline) {
    baseline_->Enqueue(rank, workload);
  } else {
    workload.Enqueue(rank.communicator.get());
  }
}

// Processes that share a GPU take a thousand times as long for a call as ranks
// on NVLink do, so no fixed number of calls suits both.
int SpeedChecker::ChooseBatchSize(const Case& spec,
                                  const std::vector<Side>& sides) {
  const Finding slowest = ranks_.Agree([&](Rank& rank) {
    Finding finding;
    for (const Side& side : sides) {
      const Workload workload = rank.MakeWorkload(spec, side.buffers);
      const auto call = [&] { Enqueue(rank, side, workload); };
      // NCCL connects during its first call, which stream capture forbids.
      TimeWork(rank, call);
      finding.value = std::max(finding.value, TimeWork(rank, call));
    }
    return finding;
  });
  return static_cast<int>(
      std::clamp(kBatchMicroseconds / (slowest.value + 1), 2.0, 200.0));
}

std::string SpeedChecker::Measure(const Case& spec, std::vector<Side>& sides) {
  const int calls = ChooseBatchSize(spec, sides);
  std::vector<std::vector<client::Device::Graph>> batches(
      ranks_.num_local_ranks());
  ranks_.ForEach([&](Rank& rank) {
    for (const Side& side : sides) {
      batches[rank.local_index].push_back(rank.device->Capture(
          [this, &rank, &side, calls,
           workload = rank.MakeWorkload(spec, side.buffers)] {
            for (int i = 0; i < calls; ++i) Enqueue(rank, side, workload);
          }));
    }
  });
  // A first batch warms up, and shows that what is timed gives right results.
  for (size_t i = 0; i < sides.size(); ++i) {
    const Finding checked = ranks_.Agree([&](Rank& rank) {
      Workload workload = rank.MakeWorkload(spec, sides[i].buffers);
      workload.Load(rank.round++);
      TimeWork(rank, batches[rank.local_index][i]);
      return Finding{FindWrongOutput(rank, workload)};
    });
    if (checked.problem.empty()) continue;
    return (sides[i].is_baseline ? "NCCL itself gave " : "") + checked.problem;
  }
  for (size_t turn = 0; turn < kBatches * sides.size(); ++turn) {
    const size_t i = turn % sides.size();
    const Finding slowest = ranks_.Agree([&](Rank& rank) {
      return Finding{.value = TimeWork(rank, batches[rank.local_index][i])};
    });
    sides[i].times_us.push_back(slowest.value / calls);
  }
  return "";
}

void SpeedChecker::AddRow(const Case& spec, const std::vector<Side>& sides,
                          Result& result) {
  const Side* nccl = baseline_ ? &sides.back() : nullptr;
  std::string line = absl::StrFormat("%9s", FormatBytes(spec.bytes()));
  if (nccl != nullptr)
    absl::StrAppendFormat(&line, " %10.2f", Median(nccl->times_us));
  for (const Side& side : sides) {
    if (side.is_baseline) continue;
    const std::string algorithm =
        FindRoute(ranks_, spec, side.buffers).algorithm;
    const bool is_slower =
        nccl != nullptr && IsSlower(side.times_us, nccl->times_us);
    if (is_slower)
      slow_sizes_.push_back({spec.operation, spec.bytes(), algorithm});
    absl::StrAppendFormat(&line, " %10.2f %-29s", Median(side.times_us),
                          algorithm + (is_slower ? " SLOWER" : ""));
    result.fields["sizes"].push_back(
        {{"bytes", spec.bytes()},
         {"buffers", NameOf(side.buffers)},
         {"algorithm", algorithm},
         {"time_us", RoundTime(Median(side.times_us))},
         {"nccl_time_us",
          nccl != nullptr ? Json(RoundTime(Median(nccl->times_us))) : Json()},
         {"slower", is_slower}});
  }
  absl::StripTrailingAsciiWhitespace(&line);
  result.lines.push_back(line);
}

Result SpeedChecker::Check(const Operation& operation) {
  std::vector<Side> sides = {{BufferKind::kOrdinary}};
  std::string heading = baseline_ ? "     size       NCCL" : "     size";
  heading += "   ordinary";
  // Sends take the same route whatever their buffers are.
  if (ranks_.has_symmetric_memory() && operation.id != Operation::kSendRecv) {
    sides.push_back({BufferKind::kSymmetric});
    absl::StrAppendFormat(&heading, "%41s", "symmetric");
  }
  if (baseline_) sides.push_back({BufferKind::kOrdinary, true});

  Result result = {.lines = {heading}, .fields = {{"sizes", Json::array()}}};
  std::vector<std::string> slow;
  const Context& context = ranks_.context();
  uint64_t size = kSmallBytes;
  for (; size <= context.max_bytes && !context.is_out_of_time; size *= 2) {
    const Case spec = MakeCase(operation, ranks_.num_ranks(), size);
    if (spec.bytes() > size) continue;
    std::vector<Side> measured = sides;
    result.detail = Measure(spec, measured);
    if (!result.detail.empty()) {
      result.status = Result::kFailed;
      return result;
    }
    const size_t num_slow = slow_sizes_.size();
    AddRow(spec, measured, result);
    if (slow_sizes_.size() > num_slow)
      slow.push_back(FormatBytes(spec.bytes()));
  }

  result.detail = baseline_ ? "no size is slower than NCCL"
                            : "timed, with nothing to compare it to";
  if (!slow.empty())
    result.detail = "slower than NCCL at " + absl::StrJoin(slow, ", ");
  if (size <= context.max_bytes) {
    result.status = Result::kSkipped;
    result.is_out_of_time = true;
    absl::StrAppend(&result.detail, ", but at ", FormatBytes(size), " ",
                    kOutOfTime);
  }
  if (!slow.empty()) result.status = Result::kSlow;
  return result;
}

}  // namespace coterie::cli::check
