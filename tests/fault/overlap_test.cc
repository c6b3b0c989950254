// One communicator's eager calls and replays, on streams that nothing orders.
// They must run in the order in which the host has launched them, as in NCCL.
#include <cstddef>
#include <functional>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/reference.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

bool CanOverlap(const Target& target) {
  return HasThreeRanks(target) && target.on_gpu();
}

RANK_TEST(OverlapOfAReplayAndAnEagerCallIsRight, CanOverlap(target)) {
  rank.Rejoin(Impatient(rank.target()));
  Check(rank, {.count = 4096});
  CheckedCall replayed(rank, {.count = 4096});
  CheckedCall eager(rank, {.count = 4096});
  rank.Barrier();
  const client::Device::Graph replay =
      rank.device().Capture([&] { replayed.Launch(); });
  rank.Barrier();
  const bool is_fast = rank.target().on_real_gpu() && !rank.target().processes;
  for (int step = 0; step < (is_fast ? 60 : 6); ++step) {
    if (step % 2 == 0) replay();
    eager.Launch({.stream = rank.side_stream()});
    if (step % 2 == 1) replay();
    client::Stream_Synchronize({.stream = rank.side_stream()});
    for (CheckedCall* checked : {&replayed, &eager}) {
      checked->Verify();
      checked->Refill();
    }
  }
  rank.Barrier();
}

// Each call sums the output of the one before. Rank 0 launches them all while
// the first cannot yet finish.
RANK_TEST(OverlapOfGraphsAndStreamsKeepsTheOrderOfLaunch, CanOverlap(target)) {
  rank.Rejoin(Impatient(rank.target()));
  const Call call = {.type = COTERIE_TYPE_U32, .count = 2053};
  Check(rank, call);
  const Inputs inputs = {.type = call.type,
                         .count = call.count,
                         .seed = rank.NextSeed(),
                         .num_ranks = rank.size()};
  constexpr size_t kNumCalls = 7;
  std::vector<GuardedBuffer> chain;
  chain.emplace_back(rank, inputs.Of(rank.index()));
  Bytes expected = inputs.Reduced();
  chain.emplace_back(rank, Poison(expected));
  while (chain.size() <= kNumCalls) {
    expected = Reduce(TypeOf(call.type), call.reduction,
                      std::vector(rank.size(), expected));
    chain.emplace_back(rank, Poison(expected));
  }
  const auto sum = [&](size_t index, Coterie_Launch launch) {
    Submit(rank, call, chain[index].send(), chain[index + 1].recv(), launch);
  };

  rank.Barrier();
  client::Device& own = rank.device();
  const auto other =
      client::MakeDevice(rank.target().backend, rank.device_ordinal());
  const auto capture = [&](client::Device& device, size_t first) {
    return device.Capture([&] {
      sum(first, device.launch());
      sum(first + 1, device.launch());
    });
  };
  const client::Device::Graph first_graph = capture(own, 1);
  const client::Device::Graph second_graph = capture(*other, 3);
  rank.Barrier();

  if (rank.index() != 0) rank.Barrier();
  sum(0, {.stream = rank.side_stream()});
  first_graph();
  second_graph();
  // The last eager call was on this same stream.
  sum(5, {.stream = rank.side_stream()});
  sum(6, own.launch());
  if (rank.index() == 0) {
    LetAWaitBegin();
    rank.Barrier();
  }
  chain.back().RequireHolds(expected);
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
