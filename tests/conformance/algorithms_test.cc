// The choice of algorithm. A forced algorithm must also be right at the sizes
// that it is not meant for.
#include <algorithm>
#include <chrono>
#include <map>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "tests/conformance/call_lists.h"
#include "tests/conformance/sweep.h"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

using enum Operation;

const std::vector<Operation> kWithBlocks = {
    kAllReduce, kAllGather,  kReduceScatter,  kBroadcast, kAllToAll,
    kReduce,    kAllGatherV, kReduceScatterV, kGather,    kScatter};

size_t CountAlgorithms(const Rank& rank, const char* operation) {
  return client::Clique_GetAlgorithm(
             {.clique = rank.clique(), .operation = operation})
      .num_algorithms;
}

// The operations of kWithBlocks that each algorithm serves on ordinary buffers,
// as the plugin lists them.
std::map<std::string, std::vector<Operation>> ListAlgorithms(const Rank& rank) {
  std::map<std::string, std::vector<Operation>> served;
  for (const Operation operation : kWithBlocks) {
    const std::string description = Call{.operation = operation}.Describe();
    const std::string name = description.substr(0, description.find(' '));
    for (size_t index = 0; index < CountAlgorithms(rank, name.c_str());
         ++index) {
      const auto algorithm = client::Clique_GetAlgorithm(
          {.clique = rank.clique(), .operation = name.c_str(), .index = index});
      if (!algorithm.needs_symmetric_buffers)
        served[algorithm.name].push_back(operation);
    }
  }
  return served;
}

// symmetric_collectives_test.cc forces the algorithms for symmetric buffers.
RANK_TEST(ForcedAlgorithms, !target.may_use_nccl() && target.num_ranks > 1) {
  for (const auto& [algorithm, served] : ListAlgorithms(rank)) {
    rank.Rejoin({{"algorithm", algorithm}});
    // This one leaves short calls to the table.
    const size_t count = kAwkwardCount * (algorithm == "one_process" ? 25 : 1);
    for (const Operation operation : served) {
      Check(rank, {.operation = operation, .count = count});
      RequireEqual(rank.LastAlgorithm(),
                   Cat(rank.target().spans_machines() ? "network"
                                                      : rank.target().backend,
                       "/", algorithm));
    }
    // The suite `forced` runs everything with each algorithm, but only on three
    // ranks. The first operation, usually the all-reduce, depends most on their
    // number.
    const Operation first = served.front();
    Sweep(rank,
          Reduces(first) ? EveryReduction({first}) : EveryMove(rank, {first}));
    Sweep(rank, AroundPowersOfTwo(rank, {first}));
    Sweep(rank, EveryPlacement(rank, served));
    Check(rank, LargeCall(rank, first));
  }
}

// The other cases trust the plugin's list, so it must not lose an algorithm or
// an operation that docs/tuning.md promises.
RANK_TEST(ListsTheDocumentedAlgorithms, !target.may_use_nccl() &&
                                            IsRepresentative(target) &&
                                            !target.spans_machines()) {
  auto served = ListAlgorithms(rank);
  REQUIRE(served["one_shot"] == kWithBlocks);
  REQUIRE(served["two_shot"] == std::vector({kAllReduce, kReduce}));
  if (rank.target().on_gpu()) {
    REQUIRE(served["packets"] == kWithBlocks);
    REQUIRE(served["two_shot_packets"] == std::vector({kAllReduce}));
  } else {
    REQUIRE(!served.contains("packets"));
    REQUIRE(served["eager"] == std::vector({kBroadcast, kReduce}));
    REQUIRE(served.contains("one_process") == !rank.target().processes);
  }
  for (size_t index = 0; index < CountAlgorithms(rank, "gather"); ++index) {
    const auto algorithm = client::Clique_GetAlgorithm(
        {.clique = rank.clique(), .operation = "gather", .index = index});
    REQUIRE(!algorithm.needs_symmetric_buffers);
  }
  REQUIRE(!served.contains("direct") && !served.contains("nccl"));
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"\"scan\"", "all_reduce"}, [&] {
    client::Clique_GetAlgorithm({.clique = rank.clique(), .operation = "scan"});
  });
}

RANK_TEST(AlgorithmsAreCountedAndNameTheirPaths, IsRepresentative(target)) {
  const auto info = client::Clique_GetInfo({.clique = rank.clique()});
  const std::span paths(info.paths, info.num_paths);
  for (const char* operation : {static_cast<const char*>(nullptr), "all_reduce",
                                "barrier", "all_reduce_rms_norm"}) {
    const auto at = [&](size_t index) {
      return client::Clique_GetAlgorithm(
          {.clique = rank.clique(), .operation = operation, .index = index});
    };
    const size_t count = at(0).num_algorithms;
    REQUIRE((at(0).name == nullptr) == (count == 0));
    for (size_t index = 0; index < count; ++index) {
      const auto algorithm = at(index);
      RequireEqual(algorithm.num_algorithms, count);
      REQUIRE(std::ranges::any_of(paths, [&](const Coterie_Capability& path) {
        return path.is_available && std::string(path.name) == algorithm.path;
      }));
    }
    RequireError(COTERIE_CODE_INVALID_ARGUMENT,
                 {"index is", Cat("has ", count, " algorithms")},
                 [&] { at(std::max<size_t>(count, 1)); });
  }
}

// Ranks write straight into each other's buffers, which a caller may free as
// soon as its call has failed. The cancellation meets the ranks in every stage.
RANK_TEST(AFailedCallsBuffersAreLeftAlone,
          !target.on_gpu() && !target.processes && HasThreeRanks(target)) {
  for (int trial = 0; trial < 20; ++trial) {
    rank.Rejoin({{"algorithm", "one_process"}});
    std::vector<int32_t> values(1 << 18);
    const size_t size = values.size() * sizeof(int32_t);
    std::jthread canceller;
    if (rank.index() == 0) {
      canceller = std::jthread([&] {
        std::this_thread::sleep_for(std::chrono::microseconds(500 * trial));
        client::Clique_Cancel({.clique = rank.clique()});
      });
    }
    RequireError(COTERIE_CODE_CANCELLED, {}, [&] {
      while (true) {
        std::ranges::fill(values, 1);
        client::Communicator_AllReduce({.communicator = rank.communicator(),
                                        .send = {values.data(), size},
                                        .recv = {values.data(), size},
                                        .count = values.size(),
                                        .element_type = COTERIE_TYPE_S32});
        REQUIRE(values == std::vector<int32_t>(values.size(), 3));
      }
    });
    std::ranges::fill(values, -1);
    rank.Barrier();
    REQUIRE(values == std::vector<int32_t>(values.size(), -1));
  }
}

RANK_TEST(ForcedNccl, HasThreeRanks(target) && target.backend == "cuda") {
  rank.Rejoin({{"algorithm", "nccl"}});
  if (!rank.HasPath("nccl")) throw Skip("the clique does without NCCL");
  for (const Operation operation : kAllOperations) {
    Check(rank, {.operation = operation, .count = kAwkwardCount});
    RequireEqual(rank.LastAlgorithm(), "nccl/native");
  }
}

// The two logical blocks of a single CTA must run the signature check, and move
// all of the data and transfers too. With `packets` that takes many rounds, and
// in the last one only some threads of a warp have data to wait for.
RANK_TEST(CappedBlocksDoTheSameWork,
          target.backend == "peer" && IsRepresentative(target)) {
  // The emulated GPU has no room for two CTAs from each of many ranks.
  for (int cap = 1; cap <= (rank.size() <= 4 ? 2 : 1); ++cap) {
    for (const char* algorithm : {"auto", "packets"}) {
      rank.Rejoin({{"max_blocks", Cat(cap)}, {"algorithm", algorithm}});
      const std::string description =
          client::Clique_GetInfo({.clique = rank.clique()}).paths[0].detail;
      REQUIRE(description.starts_with(Cat("up to ", cap, " blocks")));
      for (const Operation operation : kAllOperations) {
        for (const size_t count : {5, 40'009})
          Check(rank, {.operation = operation, .count = count});
      }
    }
  }
}

// A rank's alignment decides which kernel it launches, and all those kernels
// must work with each other.
RANK_TEST(RanksMayDifferInAlignment, IsRepresentative(target)) {
  for (const Operation operation :
       {kAllReduce, kAllGather, kReduceScatter, kAllToAll}) {
    for (const size_t count : {0, 2, 6, 1026}) {
      const CheckedCall first(rank, {.operation = operation,
                                     .type = COTERIE_TYPE_F32,
                                     .count = count,
                                     .misaligned = rank.index() == 1});
      const CheckedCall unfused(rank, {.type = COTERIE_TYPE_S32, .count = 4});
      BeginGroup(rank);
      first.Launch();
      unfused.Launch();
      EndGroup(rank);
      first.Verify();
      unfused.Verify();
    }
  }
}

// The group has more calls than one launch can fuse, and between them some
// calls that cannot be fused.
RANK_TEST(ALongGroupOfSmallCallsIsRight, IsRepresentative(target)) {
  const std::vector<Coterie_ElementType> types = {
      COTERIE_TYPE_F32, COTERIE_TYPE_BF16, COTERIE_TYPE_F16, COTERIE_TYPE_S32};
  constexpr size_t kNumCalls = 60;
  std::vector<CheckedCall> checked_calls;
  checked_calls.reserve(kNumCalls);
  for (size_t i = 0; i < kNumCalls; ++i) {
    checked_calls.emplace_back(
        rank, Call{.operation = kWithBlocks[i % kWithBlocks.size()],
                   .type = types[i < 20 ? i % 3 : i / 5 % types.size()],
                   .reduction = kArithmeticReductions[i % 4],
                   .count = i % 7 == 6 ? 1500 : i,
                   .root = static_cast<int>(i % rank.size())});
  }
  BeginGroup(rank);
  for (const CheckedCall& checked : checked_calls) checked.Launch();
  EndGroup(rank);
  for (const CheckedCall& checked : checked_calls) checked.Verify();
}

}  // namespace
}  // namespace coterie::test
