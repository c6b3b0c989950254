// The all-reduce that is fused with a residual addition and an RMSNorm. Every
// backend and algorithm must give the reference's bits.
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/checked_norm.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

constexpr Coterie_ElementType kNormTypes[] = {
    COTERIE_TYPE_BF16, COTERIE_TYPE_F16, COTERIE_TYPE_F32};

// Two ranks have a kernel of their own on `peer`, and more than eight take
// their packets in two batches.
bool IsNormTarget(const Target& target) {
  if (target.processes) return target.num_ranks == 2 && !target.reproducible;
  return IsRepresentative(target) ||
         (target.backend == "peer" &&
          (target.num_ranks == 2 || target.num_ranks == 9));
}

// Whether there is time for long lists of calls.
bool IsThorough(const Rank& rank) {
  return IsSet("COTERIE_TEST_EXHAUSTIVE") ||
         (rank.target().on_real_gpu() && !rank.target().processes &&
          rank.size() <= 3);
}

// Checks `calls`, or where time is short about `sample` of them, which differ
// from one rank count to the next.
void SweepNorms(Rank& rank, const std::vector<NormCall>& calls, size_t sample) {
  const uint64_t seed = rank.NextSeed() + rank.size();
  for (size_t i = 0; i < calls.size(); ++i) {
    if (IsThorough(rank) || Hash(seed, i) % calls.size() < sample)
      CheckNorm(rank, calls[i]);
  }
}

// Gives each call of a list another mix of the options.
NormCall Varied(size_t index, Coterie_ElementType type, size_t tokens,
                size_t hidden) {
  const uint64_t bits = Hash(index, hidden);
  return {.type = type,
          .tokens = tokens,
          .hidden = hidden,
          .has_residual = bits % 4 != 0,
          .is_scaled = bits / 4 % 3 == 0,
          .weight_bias = bits / 12 % 2 == 0 ? 0.0F : 1.0F,
          .placement = static_cast<NormCall::Placement>(bits / 24 % 3),
          .misaligned = bits / 72 % 3 == 0};
}

// The lengths lie around those of a vector, a segment, a tile and a slot.
std::vector<NormCall> EveryRowLength() {
  std::vector<NormCall> calls;
  for (const size_t hidden :
       {1,    2,    7,    8,    9,    31,   255,  256,  257,  520,   1000,
        2048, 2049, 4096, 4104, 5120, 6144, 8191, 8192, 8200, 16392, 33001}) {
    for (const Coterie_ElementType type : kNormTypes) {
      const size_t tokens = hidden <= 1000 ? 14 : 3;
      calls.push_back(Varied(calls.size(), type, tokens, hidden));
    }
  }
  return calls;
}

// The rows outnumber the channels, and those of the last calls fill the staging
// memory several times. On a real GPU that takes `is_huge`, unless the blocks
// are few.
std::vector<NormCall> ManyRows(const Rank& rank, bool is_huge = true) {
  std::vector<NormCall> calls = {
      Varied(0, COTERIE_TYPE_BF16, 1031, 24),
      Varied(1, COTERIE_TYPE_F16, 301, 129),
      {.type = COTERIE_TYPE_F32, .tokens = 67, .hidden = 1024}};
  if (IsThorough(rank)) {
    const size_t tokens = is_huge && rank.target().on_real_gpu() ? 2309 : 211;
    calls.push_back({.tokens = tokens, .hidden = 4096});
    calls.push_back({.tokens = tokens,
                     .hidden = 5120,
                     .is_scaled = true,
                     .placement = NormCall::kInPlace});
  }
  return calls;
}

RANK_TEST(NormTakesEveryRowLength, IsNormTarget(target)) {
  SweepNorms(rank, EveryRowLength(), 8);
}

RANK_TEST(NormTakesEveryOption, IsNormTarget(target)) {
  std::vector<NormCall> calls;
  for (const Coterie_ElementType type : kNormTypes) {
    for (int bits = 0; bits < 24; ++bits) {
      calls.push_back({.type = type,
                       .tokens = 11,
                       .hidden = 72,
                       .has_residual = (bits & 1) != 0,
                       .is_scaled = (bits & 2) != 0,
                       .weight_bias = bits % 3 == 0 ? 1.0F : 0.0F,
                       .placement = static_cast<NormCall::Placement>(bits / 8),
                       .misaligned = (bits & 4) != 0});
    }
  }
  SweepNorms(rank, calls, 24);
}

RANK_TEST(NormTakesTheLongestRowAndManyRows,
          HasThreeRanks(target) && !target.processes) {
  CheckNorm(rank, {.type = COTERIE_TYPE_F32,
                   .tokens = IsThorough(rank) ? 3U : 1U,
                   .hidden = COTERIE_MAX_HIDDEN_SIZE,
                   .placement = NormCall::kInPlace});
  for (const NormCall& call : ManyRows(rank)) CheckNorm(rank, call);
  CheckNorm(rank, {.tokens = 0, .hidden = 16});
  client::Communicator_AllReduceRmsNorm({.communicator = rank.communicator(),
                                         .hidden_size = 16,
                                         .element_type = COTERIE_TYPE_F16,
                                         .launch = rank.device().launch()});
  CheckNorm(rank, {.hidden = 16});
}

void CheckNormOfUnlikeRanks(Rank& rank) {
  const bool is_odd = rank.index() % 2 == 1;
  CheckNorm(rank, {.tokens = 3,
                   .hidden = 1024,
                   .has_residual = !is_odd,
                   .is_scaled = is_odd,
                   .misaligned = is_odd});
}

void CheckNormsInGroupsAndGraphs(Rank& rank) {
  std::vector<CheckedNorm> norms;
  norms.emplace_back(rank, NormCall{.tokens = 2, .hidden = 256});
  // This row is too long for the low-latency protocol of up to three ranks.
  norms.emplace_back(rank, NormCall{.type = COTERIE_TYPE_F32,
                                    .hidden = 4100,
                                    .is_scaled = true,
                                    .placement = NormCall::kInPlace});
  CheckedCall sum(rank, {.type = COTERIE_TYPE_S32, .count = 100});
  const auto launch = [&] {
    BeginGroup(rank);
    norms[0].Launch();
    sum.Launch();
    norms[1].Launch();
    EndGroup(rank);
  };
  const auto verify_and_refill = [&] {
    sum.Verify();
    sum.Refill();
    for (CheckedNorm& norm : norms) {
      norm.Verify();
      norm.Refill();
    }
  };
  launch();
  verify_and_refill();
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture(launch);
  rank.Barrier();
  for (int round = 0; round < 2; ++round) {
    replay();
    verify_and_refill();
  }
  rank.Barrier();
}

// With one CTA, a channel takes many rounds.
RANK_TEST(ForcedNormAlgorithms, IsNormTarget(target) && !target.processes &&
                                    target.backend == "peer") {
  const SharedBuffer buffer(rank, rank.arena_size());
  for (const std::string algorithm :
       {"norm_packets", "norm_two_shot", "norm_direct", "norm_two_shot_split",
        "norm_direct_split"}) {
    const bool is_capped = rank.size() == 3;
    rank.Rejoin(
        {{"algorithm", algorithm}, {"max_blocks", is_capped ? "1" : "0"}});
    client::SymmetricMemory memory;
    std::optional<SymmetricArena> arena;
    if (algorithm.starts_with("norm_direct")) {
      memory = MakeSymmetricMemory(rank, {.range = buffer.range});
      arena.emplace(rank, buffer.range);
    }
    CheckNorm(rank, {.tokens = 5, .hidden = 1000});
    RequireEqual(rank.LastAlgorithm(), "peer/" + algorithm);
    for (int placement = 0; placement < 3; ++placement) {
      CheckNorm(rank,
                {.tokens = 9,
                 .hidden = 2048,
                 .placement = static_cast<NormCall::Placement>(placement)});
    }
    if (algorithm == "norm_direct_split" && rank.size() <= 3) {
      // These sums do not fit in the slots, and replace an input that is in
      // use.
      CheckNorm(rank, {.type = COTERIE_TYPE_F32,
                       .tokens = 4099,
                       .hidden = 260,
                       .placement = NormCall::kCrossed});
    }
    if (algorithm.ends_with("_split") && rank.size() <= 3) {
      // Symmetric inputs must lie at the same offset on all ranks.
      if (!arena.has_value()) CheckNormOfUnlikeRanks(rank);
      CheckNormsInGroupsAndGraphs(rank);
    }
    SweepNorms(rank, EveryRowLength(), 4);
    SweepNorms(rank,
               ManyRows(rank, /*is_huge=*/IsSet("COTERIE_TEST_EXHAUSTIVE")), 2);
  }
}

// A rank's alignment decides which kernel it launches.
RANK_TEST(NormRanksMayDifferInAlignmentAndOptions, IsNormTarget(target)) {
  CheckNormOfUnlikeRanks(rank);
}

// This compares the plugin with itself, so it needs no reference.
RANK_TEST(NormGivesARowTheSameBitsAloneAndInABatch,
          HasThreeRanks(target) && !target.processes) {
  const NormCall call = {.tokens = 512,
                         .hidden = IsThorough(rank) ? 4096U : 520U};
  const CheckedNorm batch(rank, call);
  batch.Launch();
  const auto whole = batch.args();
  const size_t size = call.row_size();
  const GuardedBuffer normed(rank, Bytes(size));
  const GuardedBuffer residual_out(rank, Bytes(size));
  for (const size_t row : {0, 1, 262, 511}) {
    const auto row_of = [&](const auto& buffer) {
      return static_cast<const std::byte*>(buffer.data) + row * size;
    };
    auto alone = whole;
    alone.send = {row_of(whole.send), size};
    alone.residual = {row_of(whole.residual), size};
    alone.normed = normed.recv();
    alone.residual_out = residual_out.recv();
    alone.num_tokens = 1;
    client::Communicator_AllReduceRmsNorm(alone);
    normed.RequireHolds(Read(rank, row_of(whole.normed), size));
    residual_out.RequireHolds(Read(rank, row_of(whole.residual_out), size));
  }
}

RANK_TEST(NormRunsInGroupsAndGraphs, IsNormTarget(target)) {
  CheckNormsInGroupsAndGraphs(rank);
}

RANK_TEST(NormRefusesBadArguments, target.Name() == "host_threads_1") {
  using Args = Coterie_Communicator_AllReduceRmsNorm_Args;
  const CheckedNorm checked(rank, {.tokens = 2, .hidden = 8});
  const auto refuses = [&](const std::string& mention, void (*spoil)(Args&)) {
    Args args = checked.args();
    spoil(args);
    RequireError(kInvalid, {mention},
                 [&] { client::Communicator_AllReduceRmsNorm(args); });
  };
  static constexpr float kScale = 1;
  refuses("takes f32, f16 or bf16",
          [](Args& args) { args.element_type = COTERIE_TYPE_F64; });
  refuses("hidden_size is 0", [](Args& args) { args.hidden_size = 0; });
  refuses("from 1 to 65536", [](Args& args) { args.hidden_size = 65537; });
  refuses("num_tokens", [](Args& args) { args.num_tokens = UINT64_MAX / 8; });
  refuses("eps is -1", [](Args& args) { args.eps = -1; });
  refuses("weight_bias is inf", [](Args& args) {
    args.weight_bias = std::numeric_limits<float>::infinity();
  });
  refuses("send.size", [](Args& args) { --args.send.size; });
  refuses("residual.size", [](Args& args) { --args.residual.size; });
  refuses("residual.data", [](Args& args) { args.residual.data = nullptr; });
  refuses("weight.size", [](Args& args) { --args.weight.size; });
  refuses("normed.size", [](Args& args) { --args.normed.size; });
  refuses("residual_out.data", [](Args& args) { args.residual_out = {}; });
  refuses("normed overlaps residual_out",
          [](Args& args) { args.normed = args.residual_out; });
  refuses("normed overlaps weight",
          [](Args& args) { args.weight.data = args.normed.data; });
  refuses("residual_out partly overlaps send", [](Args& args) {
    args.send.data = static_cast<char*>(args.residual_out.data) + 2;
  });
  refuses("8-bit floats cannot be written in place", [](Args& args) {
    args.output_scale = &kScale;
    args.send.data = args.normed.data;
  });

  // A group's second call may not read the first call's normalized rows.
  const CheckedNorm other(rank, {.tokens = 2, .hidden = 8});
  Args dependent = other.args();
  dependent.residual.data = checked.args().normed.data;
  BeginGroup(rank);
  checked.Launch();
  client::Communicator_AllReduceRmsNorm(dependent);
  RequireError(kInvalid, {"overlaps the output"}, [&] { EndGroup(rank); });

  checked.Launch();
  checked.Verify();
}

}  // namespace
}  // namespace coterie::test
