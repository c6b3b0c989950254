// Multicast in jobs of two forked processes, which a test may end or kill, and
// whose logs it can read.
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "tests/backends/gpu/emulated_multicast.h"
#include "tests/support/channel.h"
#include "tests/support/child_process.h"
#include "tests/support/faults.h"

namespace coterie::test {
namespace {

// One process's rank, with an allocation that is large enough for `multimem`.
struct JobRank {
  static constexpr size_t kSize = size_t{1} << 20;

  JobRank(const std::string& store, int rank)
      : device(client::MakeCudaDevice(rank)) {
    const Coterie_Option options[] = {{"backend", "peer"},
                                      {"store_directory", store.c_str()},
                                      {"timeout", "30s"}};
    const auto log = [](Coterie_LogLevel level, const char* text, void* self) {
      if (level == COTERIE_LOG_WARNING)
        static_cast<JobRank*>(self)->warnings.emplace_back(text);
    };
    owner.reset(client::Client_Create({.options = options,
                                       .num_options = std::size(options),
                                       .log = log,
                                       .log_user_arg = this})
                    .client);
    clique = client::MakeClique(owner, 2, {rank});
    communicator = client::GetCommunicator(clique, rank);
    const auto made = client::Allocation_Create(
        {.client = owner.get(), .size = kSize, .device_ordinal = rank});
    allocation.reset(made.allocation);
    range = {made.data, kSize};
  }

  client::SymmetricMemory MakeWindow() const {
    return Register(communicator.get(), range);
  }

  void AllReduce() const {
    client::Communicator_AllReduce({.communicator = communicator.get(),
                                    .send = {range.data, range.size},
                                    .recv = range,
                                    .count = kSize / sizeof(float),
                                    .element_type = COTERIE_TYPE_F32,
                                    .launch = device->launch()});
    RequireEqual(std::string(client::Communicator_GetInfo(
                                 {.communicator = communicator.get()})
                                 .last_algorithm),
                 "peer/multimem");
  }

  std::vector<std::string> warnings;
  std::unique_ptr<client::Device> device;
  client::Client owner;
  client::Clique clique;
  client::Communicator communicator;
  client::Allocation allocation;
  Coterie_Buffer range = {};
};

class MulticastJob : public testing::Test {
 protected:
  std::function<void()> AsRank(int rank,
                               const std::function<void(JobRank&)>& body) {
    return [=, this] {
      JobRank self(store_.path(), rank);
      body(self);
    };
  }

  const client::TemporaryDirectory store_;
  // Rank 0 receives on the first.
  const std::pair<Channel, Channel> line_ = Channel::MakePair();
};

TEST_F(MulticastJob, RankZeroWarnsOnceOfAFallback) {
  const ScopedVariable broken("FAKE_CUDA_FAIL", "multimem.st@1");
  const auto register_twice = [](JobRank& self) {
    self.MakeWindow();
    self.MakeWindow();
    // The ranks' warnings are read once nothing else can be logged.
    self.communicator.reset();
    self.clique.reset();
  };
  ChildProcess first(AsRank(0, [&](JobRank& self) {
    register_twice(self);
    RequireEqual(self.warnings.size(), 1U);
    RequireMention(self.warnings[0], "no multicast");
    RequireMention(self.warnings[0], "did not arrive");
  }));
  ChildProcess second(AsRank(1, [&](JobRank& self) {
    register_twice(self);
    REQUIRE(self.warnings.empty());
  }));
  EXPECT_EQ(first.Wait(), 0);
  EXPECT_EQ(second.Wait(), 0);
}

TEST_F(MulticastJob, TurningItOffIsNoFallback) {
  const ScopedVariable off("NCCL_NVLS_ENABLE", "0");
  const auto body = [](JobRank& self) {
    REQUIRE(InfoOf(self.MakeWindow()).multimem_address == nullptr);
    REQUIRE(self.warnings.empty());
  };
  ChildProcess first(AsRank(0, body));
  ChildProcess second(AsRank(1, body));
  EXPECT_EQ(first.Wait(), 0);
  EXPECT_EQ(second.Wait(), 0);
}

// A replay stands for any kernel that starts without the host's check.
TEST_F(MulticastJob, AKernelNeverStartsOnTheFlagOfAKilledRank) {
  ChildProcess survivor(AsRank(0, [&](JobRank& self) {
    client::SymmetricMemory window = self.MakeWindow();
    client::Device::Graph replay =
        self.device->Capture([&] { self.AllReduce(); });
    line_.first.Send({Message::kBarrier});
    line_.first.Receive();
    REQUIRE(
        !COTERIE_FAKE(FakeCudaIsWhollyBound)(InfoOf(window).multimem_address));
    replay();
    self.device->Synchronize();
    RequireEqual(COTERIE_FAKE(FakeCudaGetCounts)().violations, 0);
    RequireError(COTERIE_CODE_UNAVAILABLE, {"rank 1"}, [&] {
      client::Clique_CheckHealth({.clique = self.clique.get()});
    });

    // The dead rank holds up no unbinding.
    replay = nullptr;
    window.reset();
    const auto count = COTERIE_FAKE(FakeCudaGetCounts);
    AwaitRelease([&] { return count().multicast_bindings == 0; });
    RequireEqual(count().multicast_bindings, 0);
  }));
  ChildProcess victim(AsRank(1, [&](JobRank& self) {
    const client::SymmetricMemory window = self.MakeWindow();
    line_.second.Receive();
    self.AllReduce();
    LetAWaitBegin();
    std::raise(SIGKILL);
  }));
  ASSERT_EQ(victim.Wait(), -SIGKILL);
  line_.second.Send({Message::kBarrier});
  EXPECT_EQ(survivor.Wait(), 0);
}

TEST_F(MulticastJob, AnExitWaitsForThePeersThatStillUseTheObject) {
  ChildProcess staying(AsRank(0, [&](JobRank& self) {
    const client::SymmetricMemory window = self.MakeWindow();
    line_.first.Receive();
    for (int i = 0; i < 4; ++i) LetAWaitBegin();
    REQUIRE(
        COTERIE_FAKE(FakeCudaIsWhollyBound)(InfoOf(window).multimem_address));
  }));
  ChildProcess exiting(AsRank(1, [&](JobRank& self) {
    const client::SymmetricMemory window = self.MakeWindow();
    line_.second.Send({Message::kBarrier});
    std::exit(0);
  }));
  ASSERT_EQ(exiting.Wait(), 0);
  EXPECT_EQ(staying.Wait(), 0);
}

}  // namespace
}  // namespace coterie::test
