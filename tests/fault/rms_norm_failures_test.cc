// An all-reduce with RMSNorm fails like any other collective, and poisons both
// of its outputs.
#include <string>
#include <vector>

#include "tests/support/checked_call.h"
#include "tests/support/checked_norm.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

bool HasThreeThreads(const Target& target) {
  return HasThreeRanks(target) && !target.processes;
}

// On CPUs only a call on a stream poisons its outputs.
void LaunchNormOnAStream(const Rank& rank, const CheckedNorm& checked) {
  auto args = checked.args();
  if (!rank.target().on_gpu()) args.launch = {.stream = rank.side_stream()};
  client::Communicator_AllReduceRmsNorm(args);
}

// Collective. Rank 1 cancels the clique instead of coming. The first call fails
// while it waits, and the others as calls that were queued.
void RequireNormsArePoisoned(Rank& rank, const NormCall& first = {
                                             .tokens = 3,
                                             .hidden = 1000,
                                             .placement = NormCall::kInPlace}) {
  std::vector<CheckedNorm> norms;
  for (const NormCall& call :
       {first, NormCall{.tokens = 37, .hidden = 65, .misaligned = true},
        NormCall{.tokens = 2, .hidden = 6400, .is_scaled = true}}) {
    // NCCL connects ranks at the first call, and waits for them on the host.
    CheckedNorm& checked = norms.emplace_back(rank, call);
    checked.Launch();
    checked.Verify();
    checked.Refill();
  }
  rank.Barrier();
  for (const CheckedNorm& checked : norms) {
    if (!IsAbsent(rank.index())) LaunchNormOnAStream(rank, checked);
  }
  rank.Barrier();
  if (IsAbsent(rank.index())) {
    LetAWaitBegin();
    client::Clique_Cancel({.clique = rank.clique()});
  }
  client::Stream_Synchronize({.stream = rank.side_stream()});
  for (const CheckedNorm& checked : norms) {
    if (!IsAbsent(rank.index())) checked.VerifyRightOrPoisoned();
  }
  rank.Barrier();
}

RANK_TEST(NormPoisonsBothOutputs, HasThreeThreads(target)) {
  rank.Rejoin(Patient());
  RequireNormsArePoisoned(rank);
}

RANK_TEST(NormPoisonsFromTheStagedKernel, target.Name() == "peer_threads_3") {
  const SharedBuffer buffer(rank, 1 << 20);
  for (const std::string algorithm :
       {"norm_two_shot", "norm_direct", "norm_two_shot_split",
        "norm_direct_split"}) {
    rank.Rejoin({Patient().front(), {"algorithm", algorithm}});
    const client::SymmetricMemory memory =
        MakeSymmetricMemory(rank, {.range = buffer.range});
    const SymmetricArena arena(rank, buffer.range);
    RequireNormsArePoisoned(rank);
  }
}

// Two ranks have a kernel of their own. The symmetric call is too large for the
// slots, so that it takes this kernel too.
RANK_TEST(NormPoisonsWhileTwoRanksAddTheResidual,
          target.Name() == "peer_threads_2") {
  const SharedBuffer buffer(rank, 16 << 20);
  for (const std::string algorithm :
       {"norm_two_shot_split", "norm_direct_split"}) {
    rank.Rejoin({Patient().front(), {"algorithm", algorithm}});
    const client::SymmetricMemory memory =
        MakeSymmetricMemory(rank, {.range = buffer.range});
    const SymmetricArena arena(rank, buffer.range);
    RequireNormsArePoisoned(
        rank, {.type = COTERIE_TYPE_F32,
               .tokens = algorithm == "norm_direct_split" ? 257U : 3U,
               .hidden = 4096,
               .placement = NormCall::kCrossed});
  }
}

bool CanSpanMachines(const Target& target) {
  return HasThreeRanks(target) && target.processes && target.may_use_nccl() &&
         !target.reproducible;
}

RANK_TEST(NormGivesItsBitsOrPoisonAcrossMachines, CanSpanMachines(target)) {
  rank.Rejoin(AcrossMachines(rank, Patient()));
  CheckedNorm checked(rank, {.tokens = 14, .hidden = 520});
  checked.Launch();
  checked.Verify();
  RequireEqual(rank.LastAlgorithm(), "nccl/ordered");
  checked.Refill();
  rank.device().Capture([&] { checked.Launch(); })();
  checked.Verify();
  RequireNormsArePoisoned(rank);
}

// NCCL moves the same bytes on all ranks, so only the comparison can tell.
RANK_TEST(NormRanksMustAgreeAcrossMachines, CanSpanMachines(target)) {
  rank.Rejoin(AcrossMachines(rank, Patient()));
  CheckNorm(rank, {.tokens = 4, .hidden = 64});
  const bool is_odd_one = rank.index() == 1;
  const CheckedNorm checked(rank, {.tokens = is_odd_one ? 2U : 4U,
                                   .hidden = is_odd_one ? 128U : 64U});
  RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                            {"in rows of 128", "in rows of 64"},
                            [&] {
                              checked.Launch();
                              AwaitFailure(rank.clique());
                            }),
               {1});
  checked.VerifyRightOrPoisoned();
  rank.Barrier();
}

// The calls have the same count, and would sum the same elements.
RANK_TEST(NormRanksMustAgreeOnTheRowLength, HasThreeThreads(target)) {
  rank.Rejoin(Patient());
  CheckNorm(rank, {.tokens = 4, .hidden = 64});
  const bool is_odd_one = rank.index() == 1;
  const CheckedNorm checked(rank, {.tokens = is_odd_one ? 2U : 4U,
                                   .hidden = is_odd_one ? 128U : 64U});
  RequireBlame(
      RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                   {"all_reduce_rms_norm(bf16, count 256 in rows of 128",
                    "all_reduce_rms_norm(bf16, count 256 in rows of 64"},
                   [&] {
                     checked.Launch();
                     AwaitFailure(rank.clique());
                   }),
      {1});
  rank.device().Synchronize();
  rank.Barrier();

  const auto record = client::Clique_GetFlightRecord({.clique = rank.clique()});
  const client::Blob blob(record.blob);
  const std::string json = record.json;
  REQUIRE(json.find(R"("op":"all_reduce_rms_norm")") != std::string::npos);
  REQUIRE(json.find(R"("hidden_size":128)") != std::string::npos);
}

RANK_TEST(NormIsNotTakenForAnAllReduce, HasThreeThreads(target)) {
  rank.Rejoin(Patient());
  const Call sum = {.type = COTERIE_TYPE_BF16, .count = 256, .any_order = true};
  const NormCall norm = {.tokens = 4, .hidden = 64};
  Check(rank, sum);
  CheckNorm(rank, norm);
  const CheckedCall checked_sum(rank, sum);
  const CheckedNorm checked_norm(rank, norm);
  RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                            {"all_reduce_rms_norm(bf16", "all_reduce(bf16"},
                            [&] {
                              rank.index() == 2 ? checked_sum.Launch()
                                                : checked_norm.Launch();
                              AwaitFailure(rank.clique());
                            }),
               {2});
  rank.device().Synchronize();
  if (rank.target().on_gpu() && rank.index() != 2)
    checked_norm.VerifyRightOrPoisoned();
  rank.Barrier();
}

RANK_TEST(NormNamesAnAbsentRankAtTheDeadline,
          HasThreeThreads(target) && !target.may_use_nccl()) {
  rank.Rejoin(Patient());
  const CheckedNorm checked(rank, {.tokens = 4, .hidden = 64});
  client::Clique_SetTimeout({.clique = rank.clique(), .timeout_ms = 500});
  rank.Barrier();
  RequireBlame(
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"all_reduce_rms_norm"},
                   [&] {
                     if (!IsAbsent(rank.index())) checked.Launch();
                     AwaitFailure(rank.clique());
                   }),
      {1});
  rank.device().Synchronize();
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
