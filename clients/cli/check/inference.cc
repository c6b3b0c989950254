// Makes fused calls and puts whose exact results are known.
#include "clients/cli/check/inference.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/check/routes.h"

namespace coterie::cli::check {
namespace {

constexpr size_t kLargestCall = size_t{4} << 20U;
constexpr size_t kLongestRow = 512;

using Floats = std::vector<float>;

// Small whole numbers, which differ with the rank and the position.
float ValueAt(int rank, size_t index) {
  return static_cast<float>((index + 37 * static_cast<size_t>(rank + 1)) % 251);
}

Floats ValuesOf(int rank, size_t count) {
  Floats values(count);
  for (size_t i = 0; i < count; ++i) values[i] = ValueAt(rank, i);
  return values;
}

// The part `index` of a rank's ordinary memory.
Coterie_Buffer PartOf(const Rank& rank, int index) {
  return {rank.ordinary.get() + (index * rank.capacity), rank.capacity};
}

void Write(const Rank& rank, void* to, const Floats& values) {
  rank.device->Upload(to, values.data(), values.size() * sizeof(float));
}

bool Holds(const Rank& rank, const void* from, const Floats& expected) {
  Floats found(expected.size());
  rank.device->Download(found.data(), from, found.size() * sizeof(float));
  return found == expected;
}

// The residual completes each sum to a power of two that is the same throughout
// a row, but for its sign. So the norm of a row is exactly its signed weights.
bool NormalizesExactly(const Rank& rank, int num_ranks, BufferKind kind,
                       size_t tokens, size_t hidden) {
  const size_t count = tokens * hidden;
  const Floats weights = ValuesOf(num_ranks, hidden);
  Floats sums_of_period(251);
  for (size_t i = 0; i < sums_of_period.size(); ++i) {
    for (int peer = 0; peer < num_ranks; ++peer)
      sums_of_period[i] += ValueAt(peer, i);
  }
  Floats residual(count);
  Floats new_residual(count);
  Floats normed(count);
  for (size_t i = 0; i < count; ++i) {
    const float sign = i % 3 == 0 ? -1 : 1;
    new_residual[i] = sign * static_cast<float>(1U << (i / hidden % 5));
    residual[i] = new_residual[i] - sums_of_period[i % sums_of_period.size()];
    normed[i] = sign * weights[i % hidden];
  }
  void* input =
      kind == BufferKind::kSymmetric ? rank.symmetric : PartOf(rank, 0).data;
  Write(rank, input, ValuesOf(rank.index, count));
  Write(rank, PartOf(rank, 1).data, residual);
  Write(rank, PartOf(rank, 2).data, weights);
  Write(rank, PartOf(rank, 3).data, Floats(count));
  client::Communicator_AllReduceRmsNorm(
      {.communicator = rank.communicator.get(),
       .send = {input, rank.capacity},
       .residual = {PartOf(rank, 1).data, rank.capacity},
       .weight = {PartOf(rank, 2).data, rank.capacity},
       .normed = PartOf(rank, 3),
       .residual_out = PartOf(rank, 1),
       .num_tokens = tokens,
       .hidden_size = hidden,
       .element_type = COTERIE_TYPE_F32,
       .launch = rank.device->launch()});
  rank.Finish();
  return Holds(rank, PartOf(rank, 1).data, new_residual) &&
         Holds(rank, PartOf(rank, 3).data, normed);
}

// Returns false if the plugin cannot do what `call` asks on these ranks.
template <typename Call>
bool IsImplemented(const Call& call, std::string& reason) {
  try {
    call();
    return true;
  } catch (const client::Error& error) {
    if (error.code() != COTERIE_CODE_UNIMPLEMENTED) throw;
    reason = error.what();
    return false;
  }
}

// The finding's value is 1 if a put has come.
Finding PassPut(const Rank& rank, int num_ranks,
                const client::Signals& signals) {
  const size_t count = std::min(rank.capacity, kLargestCall) / sizeof(float);
  const int32_t previous = (rank.index + num_ranks - 1) % num_ranks;
  const Coterie_Buffer source = PartOf(rank, 0);
  Write(rank, source.data, ValuesOf(rank.index, count));
  Write(rank, rank.symmetric, Floats(count));
  rank.Barrier();
  std::string unused;
  IsImplemented(
      [&] {
        client::Communicator_Put({.communicator = rank.communicator.get(),
                                  .send = {source.data, source.size},
                                  .count = count,
                                  .element_type = COTERIE_TYPE_F32,
                                  .peer = (rank.index + 1) % num_ranks,
                                  .symmetric_memory = rank.window.get(),
                                  .signals = signals.get(),
                                  .launch = rank.device->launch()});
      },
      unused);
  const bool has_come = IsImplemented(
      [&] {
        client::Communicator_WaitSignal(
            {.communicator = rank.communicator.get(),
             .peer = previous,
             .signals = signals.get(),
             .num_raises = 1,
             .launch = rank.device->launch()});
      },
      unused);
  rank.Finish();
  if (has_come && !Holds(rank, rank.symmetric, ValuesOf(previous, count)))
    return {absl::StrCat("the put of rank ", previous, " arrived damaged")};
  return {.value = has_come ? 1.0 : 0.0};
}

}  // namespace

Result CheckRmsNorm(LocalRanks& ranks, BufferKind input,
                    const std::string& algorithm) {
  const size_t most =
      std::min(ranks.first().capacity, kLargestCall) / sizeof(float);
  const size_t hidden = std::min(most, kLongestRow);
  std::set<std::string> algorithms_run;
  const std::set<size_t> token_counts = {1, most / hidden};
  for (const size_t tokens : token_counts) {
    const auto call = [&](Rank& rank) -> Finding {
      const bool is_right =
          NormalizesExactly(rank, ranks.num_ranks(), input, tokens, hidden);
      const char* ran = rank.GetInfo().last_algorithm;
      ranks.context().progress.Advance();
      if (rank.local_index == 0) algorithms_run.insert(ran);
      if (!is_right)
        return {absl::StrCat("wrong elements in an RMSNorm of ", tokens,
                             " rows, by ", ran)};
      if (algorithm.empty() || IsAlgorithm(ran, algorithm)) return {};
      return {
          absl::StrCat(algorithm, " was forced, but ", ran, " ran the call")};
    };
    if (std::string problem = ranks.Agree(call).problem; !problem.empty())
      return {.status = Result::kFailed, .detail = std::move(problem)};
  }
  return {.detail = absl::StrCat(token_counts.size(), " calls were exact, by ",
                                 absl::StrJoin(algorithms_run, ", ")),
          .fields = {{"calls", token_counts.size()},
                     {"algorithms", algorithms_run}}};
}

Result CheckPuts(LocalRanks& ranks) {
  std::vector<client::Signals> signals(ranks.num_local_ranks());
  const Finding created = ranks.Agree([&](Rank& rank) {
    Finding refusal;
    IsImplemented(
        [&] {
          signals[rank.local_index].reset(
              client::Signals_Create(
                  {.communicator = rank.communicator.get(), .num_signals = 1})
                  .signals);
        },
        refusal.problem);
    return refusal;
  });
  if (!created.problem.empty()) return Skipped(created.problem);
  const Finding passed = ranks.Agree([&](Rank& rank) {
    return PassPut(rank, ranks.num_ranks(), signals[rank.local_index]);
  });
  if (!passed.problem.empty())
    return {.status = Result::kFailed, .detail = passed.problem};
  if (passed.value == 0)
    return Skipped("no rank can address the next one's memory");
  return {.detail = "the puts were exact"};
}

}  // namespace coterie::cli::check
