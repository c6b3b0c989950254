// With a GPU for each rank and no option set, `cuda` gives some calls to `peer`
// and others to NCCL. These tests switch between the two at every call.
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.h"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/fake_control.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/reference.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

bool HasTwoRoutes(const Target& target) {
  return target.backend == "cuda" && HasThreeRanks(target) &&
         !target.shares_gpu();
}

void SkipWithoutBothRoutes(Rank& rank) {
  if (!rank.target().on_real_gpu()) return;
  Check(rank, {.count = 1});
  if (!rank.LastAlgorithm().starts_with("peer/") || !rank.HasPath("nccl"))
    throw Skip("these GPUs lack either NVLink or NCCL");
}

struct RoutedCall {
  std::string_view route;
  Call call;
};

// The default rules give NCCL the transfers, the uneven all-to-all and the
// large calls with a root. The only transfers come last, since a group launches
// them last.
std::vector<RoutedCall> AlternatingCalls() {
  using enum Operation;
  constexpr size_t kPastOneMiB = (size_t{1} << 20) / sizeof(float) + 1;
  return {
      {"peer", {.operation = kAllReduce, .count = 3}},
      {"nccl", {.operation = kAllToAllV, .count = 709}},
      {"peer", {.operation = kBroadcast, .count = 709, .root = 1}},
      {"nccl", {.operation = kBroadcast, .count = kPastOneMiB, .root = 1}},
      {"peer", {.operation = kAllReduce, .count = 40'009, .in_place = true}},
      {"nccl", {.operation = kReduce, .count = kPastOneMiB, .root = 2}},
      {"peer", {.operation = kReduceScatter, .count = 2053}},
      {"nccl", {.operation = kSendRecv, .count = 709}},
  };
}

void RequireLastRoute(const Rank& rank, std::string_view route) {
  const std::string algorithm = rank.LastAlgorithm();
  RequireEqual(algorithm.substr(0, algorithm.find('/')), route);
}

// One rank's buffers for AlternatingCalls.
class Alternation {
 public:
  explicit Alternation(Rank& rank) : rank_(rank) {
    SkipWithoutBothRoutes(rank);
    for (const RoutedCall& routed : calls_)
      checked_.emplace_back(rank, routed.call);
  }

  size_t size() const { return calls_.size(); }

  // Nothing waits between the launches.
  void LaunchEach() const {
    for (size_t i = 0; i < size(); ++i) {
      checked_[i].Launch();
      RequireLastRoute(rank_, calls_[i].route);
    }
  }

  // A group reports only the route of its last call.
  void LaunchAsGroup(size_t num_calls) const {
    BeginGroup(rank_);
    for (size_t i = 0; i < num_calls; ++i) checked_[i].Launch();
    EndGroup(rank_);
    RequireLastRoute(rank_, calls_[num_calls - 1].route);
  }

  void VerifyAndRefill(size_t num_calls) {
    for (size_t i = 0; i < num_calls; ++i) {
      checked_[i].Verify();
      checked_[i].Refill();
    }
  }

 private:
  const Rank& rank_;
  const std::vector<RoutedCall> calls_ = AlternatingCalls();
  std::vector<CheckedCall> checked_;
};

RANK_TEST(RoutesAlternateBetweenEagerCalls, HasTwoRoutes(target)) {
  Alternation calls(rank);
  for (int round = 0; round < 2; ++round) {
    calls.LaunchEach();
    calls.VerifyAndRefill(calls.size());
  }
}

RANK_TEST(RoutesAlternateWithinAGroup, HasTwoRoutes(target)) {
  Alternation calls(rank);
  for (size_t num_calls = 1; num_calls <= calls.size(); ++num_calls) {
    calls.LaunchAsGroup(num_calls);
    calls.VerifyAndRefill(num_calls);
  }
}

// The fake NCCL counts the kernels of the whole process. An uneven all-to-all
// ends an NCCL group, so this group has none.
RANK_TEST(RoutesAlternateButNcclGetsOneGroup,
          HasTwoRoutes(target) && target.processes && !target.on_real_gpu()) {
  std::vector<CheckedCall> calls;
  for (const RoutedCall& routed : AlternatingCalls()) {
    if (routed.call.operation != Operation::kAllToAllV)
      calls.emplace_back(rank, routed.call);
  }
  const int before = COTERIE_FAKE(FakeNcclCountKernels)();
  BeginGroup(rank);
  for (const CheckedCall& call : calls) call.Launch();
  EndGroup(rank);
  for (const CheckedCall& call : calls) call.Verify();
  RequireEqual(COTERIE_FAKE(FakeNcclCountKernels)() - before, 1);
}

// Making and destroying a graph may wait for the whole device, hence the
// barriers around both.
RANK_TEST(RoutesAlternateWithinAGraph, HasTwoRoutes(target)) {
  Alternation calls(rank);
  for (const bool is_group : {false, true}) {
    rank.Barrier();
    const client::Device::Graph replay = rank.device().Capture([&] {
      is_group ? calls.LaunchAsGroup(calls.size()) : calls.LaunchEach();
    });
    rank.Barrier();
    for (size_t num_eager = 1; num_eager <= 3; ++num_eager) {
      replay();
      calls.VerifyAndRefill(calls.size());
      calls.LaunchAsGroup(num_eager);
      calls.VerifyAndRefill(num_eager);
    }
    rank.Barrier();
  }
}

// Each call reads the output of the call before, which took the other route on
// another stream. A permute of equal buffers just copies them.
RANK_TEST(RoutesAlternateInOrderAcrossStreams, HasTwoRoutes(target)) {
  SkipWithoutBothRoutes(rank);
  const Call sum = {.type = COTERIE_TYPE_U32, .count = 40'009};
  const Call permute = {
      .operation = Operation::kPermute, .type = sum.type, .count = sum.count};
  const Inputs inputs = {.type = sum.type,
                         .count = sum.count,
                         .seed = rank.NextSeed(),
                         .num_ranks = rank.size()};
  constexpr size_t kNumPairs = 3;

  std::vector<GuardedBuffer> chain;
  chain.emplace_back(rank, inputs.Of(rank.index()));
  Bytes expected = inputs.Reduced();
  for (size_t pair = 0; pair < kNumPairs; ++pair) {
    if (pair > 0) {
      expected = Reduce(TypeOf(sum.type), sum.reduction,
                        std::vector(rank.size(), expected));
    }
    chain.emplace_back(rank, Poison(expected));
    chain.emplace_back(rank, Poison(expected));
  }
  for (size_t i = 0; i < 2 * kNumPairs; i += 2) {
    Submit(rank, sum, chain[i].send(), chain[i + 1].recv(),
           {.stream = rank.side_stream()});
    RequireLastRoute(rank, "peer");
    Submit(rank, permute, chain[i + 1].send(), chain[i + 2].recv(),
           rank.device().launch());
    RequireLastRoute(rank, "nccl");
  }
  chain.back().RequireHolds(expected);
}

// NCCL would register the buffers that lie in virtual memory and are captured,
// and lose the data of a transfer whose other end is not both. Each case is a
// pair of masks of ranks.
RANK_TEST(TransfersOnNcclMayMixGraphsAndAllocators, HasTwoRoutes(target)) {
  SkipWithoutBothRoutes(rank);
  const SharedBuffer buffer(rank, 2 << 20);
  const Call call = {.operation = Operation::kSendRecv,
                     .type = COTERIE_TYPE_U8,
                     .count = 300'000};
  Check(rank, call);
  for (const auto& [are_virtual, are_captured] :
       {std::pair{0b001, 0b111}, {0b111, 0b001}, {0b011, 0b110}}) {
    std::optional<SymmetricArena> virtual_memory;
    if ((are_virtual >> rank.index() & 1) != 0)
      virtual_memory.emplace(rank, buffer.range);
    CheckedCall checked(rank, call);
    rank.Barrier();
    client::Device::Graph exchange = [&] { checked.Launch(); };
    if ((are_captured >> rank.index() & 1) != 0)
      exchange = rank.device().Capture(exchange);
    rank.Barrier();
    for (int round = 0; round < 2; ++round) {
      exchange();
      RequireLastRoute(rank, "nccl");
      checked.Verify();
      checked.Refill();
    }
    rank.Barrier();
  }
}

}  // namespace
}  // namespace coterie::test
