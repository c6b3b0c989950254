// Runs each case as a pair of calls, eagerly or in a graph.
#include "clients/cli/check/call_checker.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/check/config.h"
#include "clients/cli/check/routes.h"

namespace coterie::cli::check {
namespace {

constexpr int kReplays = 2;

// Nothing but the stream orders the two calls. So a call that reads what the
// previous call has left in the plugin's own buffers gets a wrong result.
class CallPair {
 public:
  CallPair(Rank& rank, const Case& spec, BufferKind buffers)
      : rank_(rank),
        calls_{rank.MakeWorkload(spec, buffers, 0),
               rank.MakeWorkload(InPlace(spec), buffers, 1)} {}

  void Load() {
    for (Workload& call : calls_) call.Load(rank_.round++);
  }

  // Returns the algorithm of the first call.
  const char* Enqueue() const {
    calls_[0].Enqueue(rank_.communicator.get());
    const char* algorithm = rank_.GetInfo().last_algorithm;
    calls_[1].Enqueue(rank_.communicator.get());
    return algorithm;
  }

  std::string FindProblem() const {
    const std::string problem = FindWrongOutput(rank_, calls_[0]);
    return problem.empty() ? FindWrongOutput(rank_, calls_[1]) : problem;
  }

 private:
  static Case InPlace(Case spec) {
    spec.in_place = spec.operation.works_in_place;
    return spec;
  }

  Rank& rank_;
  std::array<Workload, 2> calls_;
};

// A rank with a problem goes on with its calls, since the others wait for them.
void KeepFirst(Finding& finding, std::string problem) {
  if (finding.problem.empty()) finding.problem = std::move(problem);
}

}  // namespace

std::string DescribeCall(const Case& spec) {
  return absl::StrCat(std::string(spec.operation.name.canonical), " of ",
                      spec.bytes(), " bytes of ",
                      std::string(spec.type.name.canonical),
                      spec.in_place ? ", in place" : "");
}

std::string FindWrongOutput(const Rank& rank, const Workload& workload) {
  rank.Finish();
  const uint64_t wrong = workload.CountWrong();
  if (wrong == 0) return "";
  return absl::StrCat(wrong, wrong == 1 ? " wrong element" : " wrong elements",
                      " in ", DescribeCall(workload.spec()));
}

std::vector<Case> MakeCases(const Operation& operation, int num_ranks,
                            const std::set<uint64_t>& sizes) {
  std::vector<Case> cases;
  for (const uint64_t size : sizes) {
    cases.push_back(MakeCase(operation, num_ranks, size));
    Case& odd = cases.emplace_back(MakeCase(operation, num_ranks, size,
                                            operation.reduces ? "bf16" : "u8"));
    if (odd.count % 2 == 0) --odd.count;
  }
  return cases;
}

CallChecker::CallChecker(LocalRanks& ranks, std::string algorithm)
    : ranks_(ranks), algorithm_(std::move(algorithm)) {}

void CallChecker::Check(std::vector<Case> cases, BufferKind buffers,
                        Replay replay) {
  std::erase_if(cases, [&](const Case& spec) {
    return !algorithm_.empty() &&
           !IsAlgorithm(FindRoute(ranks_, spec, buffers).algorithm, algorithm_);
  });
  if (cases.empty() || !problem_.empty()) return;
  was_cut_short_ = ranks_.context().is_out_of_time;
  if (was_cut_short_) return;
  // Eager calls come first even for graphs, because NCCL connects during its
  // first call, which stream capture forbids.
  problem_ = CheckEagerly(cases, buffers);
  if (problem_.empty() && replay == Replay::kInGraphs)
    problem_ = CheckInGraphs(cases, buffers);
}

void CallChecker::CheckEveryRoute(BufferKind buffers, Replay replay) {
  const uint64_t largest = std::bit_floor(ranks_.context().max_bytes);
  for (const Operation& operation : ranks_.context().operations) {
    std::set<uint64_t> sizes = {kSmallBytes};
    for (const RouteRange& range : ListRoutes(ranks_, operation, buffers)) {
      if (range.min_bytes <= largest)
        sizes.insert(std::min(range.max_bytes, largest));
    }
    Check(MakeCases(operation, ranks_.num_ranks(), sizes), buffers, replay);
  }
}

std::string CallChecker::CallEagerly(Rank& rank, const Case& spec,
                                     BufferKind buffers) {
  CallPair calls(rank, spec, buffers);
  calls.Load();
  const char* algorithm = calls.Enqueue();
  const std::string problem = calls.FindProblem();
  ranks_.context().progress.Advance();
  if (rank.local_index == 0) algorithms_run_.insert(algorithm);
  if (!problem.empty()) return absl::StrCat(problem, ", by ", algorithm);
  if (algorithm_.empty() || IsAlgorithm(algorithm, algorithm_)) return "";
  return absl::StrCat(algorithm_, " was forced, but ", algorithm, " ran the ",
                      DescribeCall(spec));
}

std::string CallChecker::CheckEagerly(const std::vector<Case>& cases,
                                      BufferKind buffers) {
  num_calls_ += 2 * cases.size();
  const auto call = [&](Rank& rank) {
    Finding finding;
    for (const Case& spec : cases)
      KeepFirst(finding, CallEagerly(rank, spec, buffers));
    return finding;
  };
  return ranks_.Agree(call).problem;
}

std::string CallChecker::CheckInGraphs(const std::vector<Case>& cases,
                                       BufferKind buffers) {
  num_calls_ += 2 * cases.size() * kReplays;
  std::vector<std::vector<client::Device::Graph>> graphs(
      ranks_.num_local_ranks());
  ranks_.ForEach([&](Rank& rank) {
    for (const Case& spec : cases) {
      graphs[rank.local_index].push_back(rank.device->Capture(
          [calls = CallPair(rank, spec, buffers)] { calls.Enqueue(); }));
    }
  });
  const Finding replayed = ranks_.Agree([&](Rank& rank) {
    Finding finding;
    for (size_t i = 0; i < cases.size() * kReplays; ++i) {
      CallPair calls(rank, cases[i % cases.size()], buffers);
      calls.Load();
      graphs[rank.local_index][i % cases.size()]();
      if (const std::string problem = calls.FindProblem(); !problem.empty())
        KeepFirst(finding, problem + ", replayed in a graph");
      ranks_.context().progress.Advance();
    }
    return finding;
  });
  return replayed.problem;
}

Result CallChecker::Conclude() const {
  Result result = {
      .detail = absl::StrCat(num_calls_, " calls were exact, by ",
                             absl::StrJoin(algorithms_run_, ", ")),
      .fields = {{"calls", num_calls_}, {"algorithms", algorithms_run_}}};
  if (!problem_.empty()) {
    result.status = Result::kFailed;
    result.detail = problem_;
  } else if (was_cut_short_) {
    result.status = Result::kSkipped;
    result.detail = absl::StrCat("after ", num_calls_, " calls ", kOutOfTime);
    result.is_out_of_time = true;
  } else if (num_calls_ == 0) {
    result.status = Result::kSkipped;
    result.detail = "it can run none of the selected operations and sizes";
  }
  return result;
}

}  // namespace coterie::cli::check
