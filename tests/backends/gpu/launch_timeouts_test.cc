// What NCCL's watchdog remembers of its launches' timeouts.
#include "runtime/backends/gpu/nccl/launch_timeouts.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace coterie::nccl {
namespace {

TEST(LaunchTimeouts, KeepsRecentLaunchesAndEveryGraph) {
  constexpr int kNumLaunches = 3000;
  const auto is_captured = [](int launch) { return launch % 500 == 7; };
  const auto timeout_of = [](int launch) { return Duration(launch / 2); };
  LaunchTimeouts timeouts(kForever);
  std::vector<uint32_t> numbers(kNumLaunches);
  for (int launch = 0; launch < kNumLaunches; ++launch)
    numbers[launch] = timeouts.Add(timeout_of(launch), is_captured(launch));
  for (int launch = 0; launch < kNumLaunches; ++launch) {
    if (!is_captured(launch) && launch < kNumLaunches - 2048) continue;
    ASSERT_EQ(timeouts.Find(numbers[launch]), timeout_of(launch)) << launch;
  }
  // The rest are forgotten, so that memory stays bounded.
  EXPECT_NE(timeouts.Find(numbers[100]), timeout_of(100));
}

}  // namespace
}  // namespace coterie::nccl
