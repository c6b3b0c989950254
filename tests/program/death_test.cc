// A program whose device is killed. Each device runs in a child, so that this
// process never loads the plugin.
#include <gtest/gtest.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/support/child_process.h"
#include "tests/support/program_spec.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// One device of a program that sums within the groups {0,1} and {3,2}.
class SummingDevice {
 public:
  SummingDevice(const client::TemporaryDirectory& store, int device)
      : client_(client::MakeClient({{"backend", "host"},
                                    {"timeout", "20s"},
                                    {"store_directory", store.path()}})) {
    const ProgramSpec spec = {
        .num_replicas = 4,
        .sizes = {sizeof words_},
        .groupings = {{{{0, 1}, {3, 2}}}},
        .steps = {Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 0, 1),
                             Words(0, 1, 1))}};
    const client::Program program = spec.Build();
    executor_.reset(client::Executor_Create({.client = client_.get(),
                                             .program = program.get(),
                                             .device = device})
                        .executor);
    words_[0] = device;
  }

  int32_t Run() {
    const Coterie_Buffer buffer = {words_.data(), sizeof words_};
    client::Executor_Run(
        {.executor = executor_.get(), .buffers = &buffer, .num_buffers = 1});
    return words_[1];
  }

 private:
  client::Client client_;
  client::Executor executor_;
  alignas(16) std::array<int32_t, 2> words_ = {};
};

void RunOnceAndDie(const client::TemporaryDirectory& store) {
  SummingDevice device(store, 2);
  device.Run();
  std::raise(SIGKILL);
}

// Waiting for the deadline would give another code.
void RequireDeviceTwoIsDead(SummingDevice& device) {
  const client::Error error =
      RequireError(COTERIE_CODE_UNAVAILABLE, {"device 2 is at fault", "died"},
                   [&] { device.Run(); });
  REQUIRE(error.devices_at_fault() == std::vector<int64_t>{2});
  RequireBlame(error, {1});
}

TEST(AKilledDevice, IsNamedByItsGlobalIdAndLaterRunsFailAtOnce) {
  const client::TemporaryDirectory store;
  ChildProcess victim([&] { RunOnceAndDie(store); });
  ChildProcess survivor([&] {
    SummingDevice device(store, 3);
    RequireEqual(device.Run(), 5);
    for (int run = 0; run < 3; ++run) RequireDeviceTwoIsDead(device);
  });
  EXPECT_EQ(survivor.Wait(), 0);
  EXPECT_EQ(victim.Wait(), -SIGKILL);
}

// The first bootstrap exchange finds that the two have counted different runs.
int32_t RunUntilReunited(SummingDevice& device) {
  for (int attempt = 0;; ++attempt) {
    try {
      return device.Run();
    } catch (const client::Error&) {
      if (attempt == 50) throw;
    }
  }
}

TEST(AKilledDevice, CanBeReplacedUnderTheSameKey) {
  const client::TemporaryDirectory store;
  ChildProcess victim([&] { RunOnceAndDie(store); });
  ChildProcess survivor([&] {
    SummingDevice device(store, 3);
    device.Run();
    RequireDeviceTwoIsDead(device);
    RequireEqual(RunUntilReunited(device), 5);
  });
  ASSERT_EQ(victim.Wait(), -SIGKILL);
  ChildProcess replacement([&] {
    SummingDevice device(store, 2);
    RequireEqual(RunUntilReunited(device), 5);
    // Its end must not come before the survivor has seen the sum.
    RequireError(COTERIE_CODE_UNAVAILABLE, {}, [&] { device.Run(); });
  });
  EXPECT_EQ(survivor.Wait(), 0);
  EXPECT_EQ(replacement.Wait(), 0);
}

}  // namespace
}  // namespace coterie::test
