// Cancels a clique in the middle of a call, and regroups its ranks.
#include "clients/cli/check/recovery.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/check/call_checker.h"
#include "clients/cli/check/config.h"
#include "clients/cli/check/routes.h"

namespace coterie::cli::check {
namespace {

// No element can be right, because one rank's input never took part.
bool HoldsOnlyPoison(const Rank& rank, const Coterie_Buffer& output) {
  std::vector<uint8_t> bytes(output.size);
  rank.device->Download(bytes.data(), output.data, bytes.size());
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0xff; });
}

// Returns what went otherwise than the plugin promises, or "".
std::string MeetCancellation(Rank& rank, const Case& spec, bool is_on_gpu) {
  const int canceller = spec.num_ranks - 1;
  Workload workload = rank.MakeWorkload(spec, BufferKind::kOrdinary);
  workload.Load(rank.round++);
  bool was_launched = false;
  try {
    // A slow rank may meet the cancellation here already.
    rank.Barrier();
    if (rank.index == canceller) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      client::Clique_Cancel({.clique = rank.clique});
      return "";
    }
    workload.Enqueue(rank.communicator.get());
    was_launched = true;
    rank.Finish();
    return "a call succeeded, though a rank had cancelled instead of making it";
  } catch (const client::Error& error) {
    // The error names all the ranks of the process that has cancelled.
    if (error.code() != COTERIE_CODE_CANCELLED ||
        !std::ranges::binary_search(error.ranks_at_fault(), canceller))
      throw;
  }
  rank.device->Synchronize();
  if (is_on_gpu && was_launched && !HoldsOnlyPoison(rank, workload.output()))
    return "a cancelled call left output that is not poison";
  return "";
}

// The smallest all-reduce that each transport gets, by the transport's name.
std::map<std::string, Case> FindCaseOfEachTransport(const LocalRanks& ranks) {
  const Operation all_reduce = ParseChoice("all_reduce", kOperations);
  std::map<std::string, Case> cases;
  for (uint64_t size = kSmallBytes; size <= ranks.context().max_bytes;
       size *= 2) {
    const Case spec = MakeCase(all_reduce, ranks.num_ranks(), size);
    const std::string name =
        FindRoute(ranks, spec, BufferKind::kOrdinary).algorithm;
    cases.try_emplace(name.substr(0, name.find('/')), spec);
  }
  return cases;
}

Result CancelAndRegroup(std::unique_ptr<LocalRanks>& ranks, const Case& spec) {
  Context& context = ranks->context();
  // A cancellation cannot interrupt NCCL while it connects for a first call.
  CallChecker before(*ranks);
  before.Check({spec}, BufferKind::kOrdinary);
  if (Result result = before.Conclude(); result.status != Result::kOk)
    return result;

  std::vector<Finding> findings(ranks->num_local_ranks());
  ranks->ForEach([&](Rank& rank) {
    findings[rank.local_index].problem =
        MeetCancellation(rank, spec, context.is_on_gpu);
  });
  client::Clique regrouped = client::Regroup(ranks->clique());
  const size_t size =
      client::Clique_GetInfo({.clique = regrouped.get()}).key->num_devices;
  if (std::cmp_not_equal(size, spec.num_ranks)) {
    throw client::Error(COTERIE_CODE_ABORTED,
                        absl::StrCat("only ", size, " of ", spec.num_ranks,
                                     " ranks have regrouped"));
  }
  ranks.reset();
  ranks = std::make_unique<LocalRanks>(context, context.launch.client,
                                       std::move(regrouped), context.max_bytes);
  const Finding cancelled =
      ranks->Agree([&](Rank& rank) { return findings[rank.local_index]; });
  if (!cancelled.problem.empty())
    return {.status = Result::kFailed, .detail = cancelled.problem};

  CallChecker after(*ranks);
  after.Check({spec}, BufferKind::kOrdinary);
  return after.Conclude();
}

}  // namespace

Result CheckRecovery(std::unique_ptr<LocalRanks>& ranks) {
  const int num_ranks = ranks->num_ranks();
  if (num_ranks == 1) return Skipped("it takes two ranks");
  std::string transports;
  for (const auto& [transport, spec] : FindCaseOfEachTransport(*ranks)) {
    Result result = CancelAndRegroup(ranks, spec);
    if (result.status != Result::kOk) return result;
    absl::StrAppend(&transports, transports.empty() ? "" : " and ", transport);
  }
  return {.detail = absl::StrCat(
              "rank ", num_ranks - 1, " cancelled a call on ", transports,
              "; the call ended, and after regrouping calls were exact")};
}

}  // namespace coterie::cli::check
