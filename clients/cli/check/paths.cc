// Forces each algorithm in turn, and finds out whether memory has multicast.
#include "clients/cli/check/paths.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "clients/cli/check/call_checker.h"
#include "clients/cli/check/config.h"
#include "clients/cli/check/inference.h"
#include "clients/cli/check/routes.h"

namespace coterie::cli::check {
namespace {

// This size takes every algorithm through several chunks.
constexpr uint64_t kLargestForcedBytes = uint64_t{4} << 20U;

uint64_t ForcedBytes(const Context& context) {
  return std::min(context.max_bytes, kLargestForcedBytes);
}

std::set<uint64_t> ForcedSizes(const Context& context) {
  const uint64_t largest = ForcedBytes(context);
  return {kSmallBytes, std::min(largest, uint64_t{128} << 10U), largest};
}

// A clique whose client forces an algorithm.
struct ForcedClique {
  ForcedClique(Context& context, const PluginOptions& options, const char* path,
               const char* algorithm, int64_t id)
      : owner(MakeForcingClient(options, path, algorithm)),
        ranks(context, owner, context.launch.form_clique(owner, id),
              ForcedBytes(context)) {}

  // The backend `cuda` would start NCCL too, which takes seconds. NCCL itself
  // stays behind the router, as in a real job. The path `network` belongs to
  // `host`.
  static client::Client MakeForcingClient(PluginOptions options,
                                          std::string_view path,
                                          const char* algorithm) {
    if (path != "nccl") options["backend"] = path == "network" ? "host" : path;
    options["algorithm"] = algorithm;
    return MakeClient(options);
  }

  const client::Client owner;
  LocalRanks ranks;
};

Coterie_SymmetricMemory_GetInfo_Args WindowInfo(const Rank& rank) {
  return client::SymmetricMemory_GetInfo(
      {.symmetric_memory = rank.window.get()});
}

// Returns "" if the ranks' symmetric memory has multicast.
std::string WhyNoMulticast(const LocalRanks& ranks) {
  const auto info = WindowInfo(ranks.first());
  if (info.multimem_address != nullptr) return "";
  std::string_view text = info.debug_string;
  if (const size_t start = text.find("no multicast"); start != text.npos) {
    text.remove_prefix(start);
    if (text.ends_with('}')) text.remove_suffix(1);
  }
  return std::string(text);
}

// Users' kernels reach the other ranks through these addresses.
std::string FindWrongPeerAddress(LocalRanks& ranks) {
  const auto mark_of = [](size_t rank) { return ~uint64_t{rank}; };
  const auto read_marks = [&](Rank& rank) {
    const uint64_t own = mark_of(rank.index);
    rank.device->Upload(rank.symmetric, &own, sizeof own);
    rank.Barrier();
    const auto info = WindowInfo(rank);
    for (size_t peer = 0; peer < info.num_ranks; ++peer) {
      if (info.peer_addresses[peer] == nullptr) continue;
      uint64_t mark = 0;
      rank.device->Download(&mark, info.peer_addresses[peer], sizeof mark);
      if (mark != mark_of(peer)) {
        return Finding{absl::StrCat("the address of rank ", peer,
                                    "'s memory shows other data")};
      }
    }
    return Finding{};
  };
  return ranks.Agree(read_marks).problem;
}

bool Serves(const LocalRanks& ranks, std::string_view algorithm,
            const char* operation) {
  return std::ranges::any_of(
      ListAlgorithms(ranks.clique(), operation),
      [&](const auto& listed) { return listed.name == algorithm; });
}

// On a GPU, the first operation that the algorithm serves is also replayed.
Result CheckForced(LocalRanks& ranks,
                   const Coterie_Clique_GetAlgorithm_Args& algorithm) {
  const Context& context = ranks.context();
  BufferKind buffers = BufferKind::kOrdinary;
  if (algorithm.needs_symmetric_buffers) {
    const std::string refusal = ranks.RegisterSymmetricMemory();
    if (!refusal.empty()) return Skipped("no symmetric memory: " + refusal);
    buffers = BufferKind::kSymmetric;
  }
  if (Serves(ranks, algorithm.name, "all_reduce_rms_norm") &&
      !Serves(ranks, algorithm.name, "all_reduce"))
    return CheckRmsNorm(ranks, buffers, algorithm.name);
  std::set<uint64_t> sizes = ForcedSizes(context);
  // Across machines, such an algorithm cannot hold more from all ranks
  // together.
  if (std::string_view(algorithm.path) == "network" &&
      algorithm.max_tuned_bytes < kLargestForcedBytes) {
    sizes = {std::min(ForcedBytes(context),
                      algorithm.max_tuned_bytes / 4 / ranks.num_ranks())};
  }
  CallChecker checker(ranks, algorithm.name);
  for (const Operation& operation : context.operations) {
    checker.Check(MakeCases(operation, ranks.num_ranks(), sizes), buffers,
                  context.is_on_gpu && checker.num_calls() == 0
                      ? CallChecker::Replay::kInGraphs
                      : CallChecker::Replay::kNo);
  }
  return checker.Conclude();
}

}  // namespace

Result CheckSymmetricMemory(LocalRanks& ranks) {
  Result result = {.status = Result::kFailed,
                   .detail = FindWrongPeerAddress(ranks)};
  if (result.detail.empty()) {
    CallChecker checker(ranks);
    checker.CheckEveryRoute(BufferKind::kSymmetric);
    result = checker.Conclude();
  }
  DescribeRoutes(ranks, BufferKind::kSymmetric, result);
  return result;
}

Result CheckAlgorithm(LocalRanks& defaults,
                      const Coterie_Clique_GetAlgorithm_Args& algorithm,
                      int64_t clique_id) {
  if (defaults.num_ranks() == 1) return Skipped("one rank exchanges nothing");
  if (ListAlgorithms(defaults.clique()).size() == 1)
    return CheckForced(defaults, algorithm);
  Context& context = defaults.context();
  ForcedClique forced(context, context.launch.options, algorithm.path,
                      algorithm.name, clique_id);
  Result result = CheckForced(forced.ranks, algorithm);
  if (result.status == Result::kOk &&
      std::string_view(algorithm.name) == "multimem" &&
      !WhyNoMulticast(forced.ranks).empty())
    result.detail += ", in software";
  return result;
}

Result CheckHardwareMultimem(LocalRanks& defaults, int64_t clique_id) {
  const auto algorithms = ListAlgorithms(defaults.clique());
  if (std::ranges::none_of(algorithms, [](const auto& algorithm) {
        return std::string_view(algorithm.name) == "multimem";
      }))
    return Skipped("it needs the path peer, which these ranks lack");
  if (const std::string why = WhyNoMulticast(defaults); !why.empty())
    return Skipped(why);

  Context& context = defaults.context();
  // With `reproducible`, the kernels would add in software.
  PluginOptions options = context.launch.options;
  options["reproducible"] = "false";
  ForcedClique forced(context, options, "peer", "multimem", clique_id);
  std::string why = forced.ranks.RegisterSymmetricMemory();
  if (why.empty()) why = WhyNoMulticast(forced.ranks);
  if (!why.empty()) return Skipped("on a second clique: " + why);

  CallChecker checker(forced.ranks, "multimem");
  for (const Operation& operation : context.operations) {
    std::vector<Case> cases;
    for (const uint64_t size : ForcedSizes(context)) {
      // The switch has an instruction for each of these types.
      for (const char* type : {"f32", "f16", "bf16"}) {
        cases.push_back(MakeCase(operation, defaults.num_ranks(), size, type));
        if (!operation.reduces) break;
      }
    }
    checker.Check(cases, BufferKind::kSymmetric,
                  CallChecker::Replay::kInGraphs);
  }
  return checker.Conclude();
}

std::vector<Coterie_Clique_GetAlgorithm_Args> ListAlgorithms(
    const client::Clique& clique, const char* operation) {
  const auto at = [&](size_t index) {
    return client::Clique_GetAlgorithm(
        {.clique = clique.get(), .operation = operation, .index = index});
  };
  std::vector<Coterie_Clique_GetAlgorithm_Args> algorithms(
      at(0).num_algorithms);
  for (size_t index = 0; index < algorithms.size(); ++index)
    algorithms[index] = at(index);
  return algorithms;
}

}  // namespace coterie::cli::check
