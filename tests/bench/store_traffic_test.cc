// Checks that the store's work grows linearly with the number of processes.
#include "tests/bench/store_traffic.h"

#include "gtest/gtest.h"

namespace coterie::bench {
namespace {

// More than the host backend holds, as in the benchmark.
constexpr int kNumRanks = 72;

// The requests whose number does not depend on timing.
int64_t NumOperations(const StoreTraffic& traffic) {
  return traffic.requests() - traffic.waits;
}

TEST(StoreTraffic, GrowsLinearlyWithProcessesAndNotWithRanks) {
  const int64_t with_two =
      NumOperations(MeasureCreation({kNumRanks, 2}).traffic);
  const int64_t for_each_more =
      NumOperations(MeasureCreation({.num_ranks = 3}).traffic) - with_two;
  ASSERT_GT(for_each_more, 0);
  EXPECT_EQ(NumOperations(MeasureCreation({kNumRanks, 9}).traffic),
            with_two + (9 - 2) * for_each_more);
}

// To form in 5 s through a store that takes 50 us for a request, a clique of
// 1,024 ranks must make fewer than 100 requests for each rank.
TEST(StoreTraffic, LeavesALargeCliqueRoomForItsWaits) {
  for (const bool has_get : {false, true}) {
    const auto [traffic, seconds] = MeasureCreation({.num_ranks = kNumRanks,
                                                     .processes_per_machine = 8,
                                                     .store_has_get = has_get});
    EXPECT_LE(NumOperations(traffic), 40 * kNumRanks);
    // Each round may begin with a few quick polls.
    EXPECT_LE(traffic.waits, (8 * traffic.rounds + 25 * seconds) * kNumRanks);
    // Every rank reads something of every rank's.
    EXPECT_LE(traffic.bytes_read, 200 * kNumRanks * kNumRanks);
    EXPECT_LE(traffic.keys, 4);
  }
}

}  // namespace
}  // namespace coterie::bench
