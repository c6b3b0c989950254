// One communicator with calls pending on two streams at once.
#include <array>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

// The calls are alike and need nothing of each other, so only the plugin keeps
// them from meeting the wrong partner. Neighbours start on opposite streams.
RANK_TEST(LikeCallsOnTwoStreamsMeetInTheOrderOfLaunch,
          target.num_ranks == 2 || HasThreeRanks(target)) {
  constexpr int kNumCalls = 6;
  std::vector<CheckedCall> checked_calls;
  checked_calls.reserve(kNumCalls);
  for (int i = 0; i < kNumCalls; ++i) {
    checked_calls.emplace_back(
        rank,
        Call{.type = COTERIE_TYPE_BF16, .count = 4096, .any_order = true});
  }
  std::array<client::Event, kNumCalls> events;
  const auto launch_all = [&] {
    for (int i = 0; i < kNumCalls; ++i) {
      events[i] = checked_calls[i].LaunchWithEvent(
          {.stream = rank.side_stream((i + rank.index()) % 2)});
    }
  };
  // Rank 0 comes last, when the others have both streams waiting. NCCL's first
  // launch waits for every rank.
  Check(rank, {.type = COTERIE_TYPE_BF16, .count = 4096, .any_order = true});
  if (rank.index() != 0) launch_all();
  rank.Barrier();
  if (rank.index() == 0) launch_all();
  for (int i = 0; i < kNumCalls; ++i) {
    client::Event_Await({.event = events[i].get()});
    checked_calls[i].Verify();
  }
}

}  // namespace
}  // namespace coterie::test
