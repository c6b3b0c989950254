// Collectives on symmetric buffers, which skip staging and give the same bits.
#include <chrono>
#include <cstddef>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/conformance/call_lists.h"
#include "tests/conformance/sweep.h"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

// From here on, `auto` skips staging.
constexpr size_t kLargeCount = (size_t{1} << 20) / sizeof(float);

// The latest call's, without the backend.
std::string Algorithm(const Rank& rank) {
  const std::string name = rank.LastAlgorithm();
  return name.substr(name.find('/') + 1);
}

// While it lives, the rank's checked calls lie in one registration.
class InSymmetricMemory {
 public:
  // Collective.
  explicit InSymmetricMemory(Rank& rank)
      : rank_(rank),
        buffer_(rank, rank.arena_size()),
        memory_(MakeSymmetricMemory(rank, {.range = buffer_.range})),
        arena_(rank, buffer_.range) {}

  // NVLS adds in an order of its own.
  Call Adapt(Call call) const {
    call.any_order = InfoOf(memory_).multimem_address != nullptr;
    return call;
  }

  void Sweep(std::vector<Call> calls) const {
    for (Call& call : calls) call = Adapt(call);
    test::Sweep(rank_, calls);
  }

  // Checks `call`, and returns the algorithm that ran it.
  std::string AlgorithmFor(const Call& call) const {
    Check(rank_, Adapt(call));
    return Algorithm(rank_);
  }

  void Deregister() { memory_.reset(); }
  // Collective. Gives the registration that the new one replaces.
  client::SymmetricMemory RegisterAgain() {
    return std::exchange(memory_,
                         MakeSymmetricMemory(rank_, {.range = buffer_.range}));
  }

 private:
  Rank& rank_;
  SharedBuffer buffer_;
  client::SymmetricMemory memory_;
  SymmetricArena arena_;
};

bool HasDirect(const Target& target) {
  return (IsRepresentative(target) || target.num_ranks > 8) &&
         target.backend != "nccl" && target.num_ranks > 1 &&
         !target.spans_machines();
}

// The operations that have the algorithm `direct`.
std::vector<Operation> DirectOperations(const Rank& rank) {
  if (rank.HasOnlyNccl()) throw Skip("NCCL picks its own algorithms");
  return {Operation::kAllReduce,     Operation::kAllGather,
          Operation::kReduceScatter, Operation::kBroadcast,
          Operation::kAllToAll,      Operation::kReduce,
          Operation::kAllGatherV,    Operation::kReduceScatterV};
}

RANK_TEST(EveryOperationTakesSymmetricBuffers, IsRepresentative(target)) {
  const InSymmetricMemory symmetric(rank);
  const std::vector<Operation>& operations = kAllOperations;
  symmetric.Sweep(EveryPlacement(rank, operations));
  // The other backends get these with `direct` forced.
  if (rank.HasOnlyNccl()) symmetric.Sweep(EveryReduction(operations));
  Check(rank, symmetric.Adapt({.count = kLargeCount + 3}));
}

RANK_TEST(NcclIsNotAskedToAverageInAWindow,
          HasThreeRanks(target) && target.backend == "nccl") {
  const InSymmetricMemory symmetric(rank);
  RequireEqual(symmetric.AlgorithmFor({.type = COTERIE_TYPE_F16,
                                       .reduction = COTERIE_REDUCTION_AVERAGE,
                                       .count = 709}),
               "ordered");
}

// Sanitizers are slow on such sizes, and see the same code in ForcedDirect. Two
// CPU ranks stage most calls of this size, because that is faster.
RANK_TEST(LargeSymmetricCallsSkipStaging,
          HasDirect(target) && target.num_ranks <= (kSanitized ? 2 : 3) &&
              (target.on_gpu() || target.num_ranks > 2)) {
  rank.Rejoin({{"algorithm", "auto"}});
  InSymmetricMemory symmetric(rank);
  for (const Operation operation : DirectOperations(rank)) {
    // On one GPU, staging spreads a root's work over all the ranks' blocks.
    const bool has_root =
        operation == Operation::kBroadcast || operation == Operation::kReduce;
    if (has_root && rank.target().on_gpu() && rank.size() > 2) continue;
    // CPUs stage every all-gather, and broadcasts of this size.
    if (!rank.target().on_gpu() && (operation == Operation::kAllGather ||
                                    operation == Operation::kAllGatherV ||
                                    operation == Operation::kBroadcast))
      continue;
    // Where there is multicast, a sum may use that instead.
    Call call = {.operation = operation,
                 .reduction = COTERIE_REDUCTION_MAX,
                 .count = kLargeCount,
                 .root = 1};
    RequireEqual(symmetric.AlgorithmFor(call), "direct");
    call.in_place = CanRunInPlace(operation);
    call.misaligned = true;
    ++call.count;
    RequireEqual(symmetric.AlgorithmFor(call), "direct");
  }
  symmetric.Deregister();
  Check(rank, {.count = kLargeCount});
  REQUIRE(Algorithm(rank) != "direct");
}

RANK_TEST(ForcedDirect, HasDirect(target)) {
  rank.Rejoin({{"algorithm", "direct"}});
  const std::vector<Operation> operations = DirectOperations(rank);
  Check(rank, {.count = kAwkwardCount});
  REQUIRE(Algorithm(rank) != "direct");

  const InSymmetricMemory symmetric(rank);
  for (const Operation operation : operations) {
    RequireEqual(symmetric.AlgorithmFor({.operation = operation, .count = 1}),
                 "direct");
    Check(rank, {.operation = operation, .count = 0});
  }
  // `cuda` runs the kernels of `peer`.
  if (rank.target().backend == "cuda") return;
  symmetric.Sweep(EveryReduction(operations));
  symmetric.Sweep(EveryMove(rank, operations));
  symmetric.Sweep(EveryPlacement(rank, operations));
  symmetric.Sweep(AroundPowersOfTwo(rank, operations));
  Check(rank, symmetric.Adapt(LargeCall(rank, Operation::kAllReduce)));
}

// On `host` every rank but the root reduces a piece of each chunk. The counts
// leave some ranks without a piece, in the first chunk or in the last.
RANK_TEST(RanksShareASymmetricReduce, !target.on_gpu() &&
                                          target.num_ranks > 1 &&
                                          !target.spans_machines()) {
  rank.Rejoin({{"algorithm", "direct"}});
  const InSymmetricMemory symmetric(rank);
  const size_t chunk = size_t{8192} * (rank.size() - 1);
  for (const int root : {0, rank.size() / 2, rank.size() - 1}) {
    for (const size_t count : {size_t{17}, chunk, 3 * chunk + 17}) {
      Check(rank, {.operation = Operation::kReduce,
                   .reduction = COTERIE_REDUCTION_AVERAGE,
                   .count = count,
                   .root = root,
                   .in_place = root != 0});
      RequireEqual(Algorithm(rank), "direct");
    }
  }
}

RANK_TEST(ForcedMultimem, HasDirect(target) && target.backend != "cuda") {
  rank.Rejoin({{"algorithm", "multimem"}});
  const InSymmetricMemory symmetric(rank);
  const char* const best = rank.target().on_gpu() ? "multimem" : "direct";
  for (const Coterie_ElementType type :
       {COTERIE_TYPE_F32, COTERIE_TYPE_F16, COTERIE_TYPE_BF16}) {
    // Less than a vector, fewer vectors than ranks, and every kind of tail.
    for (const size_t count : {1, 8, 15, 709, 4096, 70'003}) {
      for (const bool in_place : {false, true}) {
        RequireEqual(symmetric.AlgorithmFor(
                         {.type = type, .count = count, .in_place = in_place}),
                     best);
      }
    }
  }
  RequireEqual(symmetric.AlgorithmFor(LargeCall(rank, Operation::kAllReduce)),
               best);

  for (const Operation operation :
       {Operation::kAllGather, Operation::kReduceScatter, Operation::kBroadcast,
        Operation::kReduce}) {
    for (const size_t count : {4, 70'004}) {
      for (const bool in_place : {false, true}) {
        RequireEqual(symmetric.AlgorithmFor({.operation = operation,
                                             .count = count,
                                             .root = 1,
                                             .in_place = in_place}),
                     best);
      }
    }
  }

  for (const Call& unfit : std::vector<Call>{
           {.type = COTERIE_TYPE_S32, .count = kAwkwardCount},
           {.reduction = COTERIE_REDUCTION_MAX, .count = kAwkwardCount},
           {.count = kAwkwardCount, .misaligned = true},
           {.operation = Operation::kAllGather, .count = kAwkwardCount}}) {
    RequireEqual(symmetric.AlgorithmFor(unfit), "direct");
  }
}

RANK_TEST(ADroppedRegistrationGivesWayToTheNext,
          HasDirect(target) && !target.may_use_nccl()) {
  rank.Rejoin({{"algorithm", "direct"}});
  InSymmetricMemory symmetric(rank);
  const Call call = {.reduction = COTERIE_REDUCTION_MAX,
                     .count = kAwkwardCount};
  symmetric.RegisterAgain().reset();
  RequireEqual(symmetric.AlgorithmFor(call), "direct");

  // The older one serves, so the newer may go at any moment.
  client::SymmetricMemory older = symmetric.RegisterAgain();
  {
    const std::jthread dropper([&] { symmetric.Deregister(); });
    Check(rank, call);
    RequireEqual(Algorithm(rank), "direct");
  }
  older.reset();
  Check(rank, call);
  REQUIRE(Algorithm(rank) != "direct");
}

// An all-gather touches only its peers' output, and a reduce-scatter only their
// input. The other buffer may then be anywhere.
RANK_TEST(OnlyTheBufferThatPeersTouchNeedBeSymmetric,
          HasDirect(target) && !target.may_use_nccl()) {
  rank.Rejoin({{"algorithm", "direct"}});
  const Inputs inputs = {.type = COTERIE_TYPE_U32,
                         .count = kAwkwardCount,
                         .seed = rank.NextSeed(),
                         .num_ranks = rank.size()};
  Bytes gathered;
  for (int peer = 0; peer < rank.size(); ++peer) {
    const Bytes block = inputs.Of(peer);
    gathered.insert(gathered.end(), block.begin(), block.end());
  }
  GuardedBuffer ordinary(rank, inputs.Of(rank.index()), 4 * rank.index());
  const InSymmetricMemory symmetric(rank);
  const GuardedBuffer registered(rank, Poison(gathered));
  const auto run = [&](Operation operation, const GuardedBuffer& send,
                       const GuardedBuffer& recv) {
    Submit(rank, {operation, inputs.type, COTERIE_REDUCTION_MAX, inputs.count},
           send.send(), recv.recv(), rank.device().launch());
    return Algorithm(rank);
  };

  RequireEqual(run(Operation::kAllGather, ordinary, registered), "direct");
  registered.RequireHolds(gathered);
  // All ranks now hold the same blocks, so each gets its own input back.
  ordinary.Write(Poison(inputs.Of(rank.index())));
  RequireEqual(run(Operation::kReduceScatter, registered, ordinary), "direct");
  ordinary.RequireHolds(inputs.Of(rank.index()));
}

// Peers work in each other's buffers. A rank whose call has ended may refill
// them at once, and one that is late must not be written to early.
void RequireSkewIsHarmless(Rank& rank, const char* algorithm) {
  rank.Rejoin({{"algorithm", algorithm}});
  const InSymmetricMemory symmetric(rank);
  std::vector<CheckedCall> checked_calls;
  checked_calls.reserve(std::size(kAllOperations));
  for (const Operation operation : kAllOperations) {
    checked_calls.emplace_back(
        rank, symmetric.Adapt({.operation = operation, .count = 2053}));
  }
  checked_calls.emplace_back(
      rank, symmetric.Adapt({.count = 40'009, .in_place = true}));
  const auto launch_all = [&] {
    for (const CheckedCall& checked : checked_calls) checked.Launch();
  };
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture(launch_all);
  rank.Barrier();

  for (int round = 0; round < 2 * rank.size(); ++round) {
    if (round / 2 == rank.index()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      for (const CheckedCall& checked : checked_calls)
        checked.VerifyUntouched();
    }
    round % 2 == 0 ? replay() : launch_all();
    for (CheckedCall& checked : checked_calls) {
      checked.Verify();
      checked.Refill();
    }
  }
  rank.Barrier();
}

RANK_TEST(DirectReplaysWithSkewAndFreshData, IsRepresentative(target)) {
  RequireSkewIsHarmless(rank, "direct");
}

RANK_TEST(MultimemReplaysWithSkewAndFreshData, HasDirect(target) &&
                                                   target.backend == "peer" &&
                                                   target.num_ranks <= 8) {
  RequireSkewIsHarmless(rank, "multimem");
}

}  // namespace
}  // namespace coterie::test
