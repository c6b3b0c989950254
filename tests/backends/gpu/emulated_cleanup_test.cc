// On a real GPU, freeing a clique's resources can wait for every kernel on the
// device. These check that other cliques bear it.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <thread>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/backends/gpu/emulated_pair.h"
#include "tests/support/fake_control.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Ranks 0 and 2 are on the first GPU.
constexpr int kMoreThanTheGpus = 3;
constexpr int kNumNcclCommunicators = kMoreThanTheGpus;

void LaunchBarrier(const client::Clique& clique, const client::Device& device,
                   int rank = 0) {
  client::Communicator_Barrier(
      {.communicator = client::GetCommunicator(clique, rank).get(),
       .launch = device.launch()});
}

// NCCL takes one call at a time, so what `release` lets go is freed later.
void DuringALaunch(const std::function<void()>& launch,
                   const std::function<void()>& release) {
  const ScopedVariable slow("FAKE_NCCL_LAUNCH_MS", "600");
  const std::jthread collector([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    release();
  });
  launch();
}

// Waits until `count` NCCL communicators have ended besides the first `before`,
// and returns how many have.
int AwaitEnds(int before, int count) {
  const auto give_up =
      std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (COTERIE_FAKE(FakeNcclCountEnded)() - before < count &&
         std::chrono::steady_clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return COTERIE_FAKE(FakeNcclCountEnded)() - before;
}

// A real NCCL's clean-up would stall the next calls of such ranks.
TEST(CleanUp, RanksThatShareAGpuOutwaitItWhenTheyDestroy) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  client::Clique clique = client::MakeClique(client, kMoreThanTheGpus);
  const ScopedVariable slow("FAKE_NCCL_END_MS", "50");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  clique.reset();
  EXPECT_EQ(COTERIE_FAKE(FakeNcclCountEnded)() - before, kNumNcclCommunicators);
}

TEST(CleanUp, RanksThatShareAGpuOutwaitThatOfAnAbortBeforeTheyLaunch) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  const client::Clique doomed = client::MakeClique(client, kMoreThanTheGpus);
  const client::Clique other =
      client::MakeClique(client, kMoreThanTheGpus, {}, /*communication_id=*/1);
  const auto device = client::MakeCudaDevice(0);
  const ScopedVariable slow("FAKE_NCCL_END_MS", "50");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  client::Clique_Abort({.clique = doomed.get()});
  LaunchBarrier(other, *device);
  EXPECT_EQ(COTERIE_FAKE(FakeNcclCountEnded)() - before, kNumNcclCommunicators);
  client::Clique_Abort({.clique = other.get()});
  device->Synchronize();
}

TEST(CleanUp, DoesNotDelayARankWhosePeerHasLaunched) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  const client::Clique doomed = client::MakeClique(client, kMoreThanTheGpus);
  const client::Clique other =
      client::MakeClique(client, kMoreThanTheGpus, {}, /*communication_id=*/1);
  const std::array devices = {client::MakeCudaDevice(0),
                              client::MakeCudaDevice(0)};
  LaunchBarrier(other, *devices[0], /*rank=*/2);
  const ScopedVariable slow("FAKE_NCCL_END_MS", "1000");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  client::Clique_Abort({.clique = doomed.get()});
  LaunchBarrier(other, *devices[1]);
  EXPECT_LT(COTERIE_FAKE(FakeNcclCountEnded)() - before, kNumNcclCommunicators);
  client::Clique_Abort({.clique = other.get()});
  for (const auto& device : devices) device->Synchronize();
}

// A real NCCL would free rank 2's buffers under rank 0's kernels.
TEST(CleanUp, OfRanksThatShareAGpuWaitsForTheirAbortedKernels) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  const client::Clique clique = client::MakeClique(client, kMoreThanTheGpus);
  const auto device = client::MakeCudaDevice(0);
  const ScopedVariable stuck("FAKE_NCCL_STUCK_RANK", "0");
  const ScopedVariable slow("FAKE_NCCL_NOTICE_MS", "100");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  const int violations = COTERIE_FAKE(FakeCudaGetCounts)().violations;
  LaunchBarrier(clique, *device);
  LaunchBarrier(clique, *device);
  client::Clique_Abort({.clique = clique.get()});
  device->Synchronize();
  EXPECT_EQ(AwaitEnds(before, kNumNcclCommunicators), kNumNcclCommunicators);
  EXPECT_EQ(COTERIE_FAKE(FakeCudaGetCounts)().violations, violations);
}

// Each rank's clique is a member of its own.
std::array<client::Clique, kNumRanks> MakeMembers(const char* timeout) {
  std::array<client::Clique, kNumRanks> members;
  OnEachRank({{"backend", "nccl"}, {"timeout", timeout}},
             [&](const client::Client& client, int rank) {
               members[rank] = client::MakeClique(client, kNumRanks, {rank});
             });
  return members;
}

TEST(CleanUp, OfARankThatHasLeftEndsWhenAnotherAborts) {
  const ScopedVariable like_nccl("FAKE_NCCL_END_MEETS", "1");
  auto members = MakeMembers("1h");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  members[1].reset();
  client::Clique_Abort({.clique = members[0].get()});
  EXPECT_EQ(AwaitEnds(before, kNumRanks), kNumRanks);
}

TEST(CleanUp, OfARankThatHasLeftEndsAtTheDeadline) {
  const ScopedVariable like_nccl("FAKE_NCCL_END_MEETS", "1");
  auto members = MakeMembers("2s");
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  members[1].reset();
  EXPECT_EQ(AwaitEnds(before, 1), 1);
  client::Clique_Abort({.clique = members[0].get()});
  EXPECT_EQ(AwaitEnds(before, kNumRanks), kNumRanks);
}

TEST(CleanUp, AnAbortEndsOnceItsLastGraphIsGone) {
  const ScopedVariable like_nccl("FAKE_NCCL_AWAITS_GRAPHS", "1");
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  client::Clique clique = client::MakeClique(client, kNumRanks);
  const auto device = client::MakeCudaDevice(0);
  client::Device::Graph replay =
      device->Capture([&] { LaunchBarrier(clique, *device); });
  const int before = COTERIE_FAKE(FakeNcclCountEnded)();
  replay();
  client::Clique_Abort({.clique = clique.get()});
  clique.reset();
  replay();
  device->Synchronize();
  // No graph uses rank 1's communicator.
  EXPECT_EQ(AwaitEnds(before, 1), 1);
  replay = nullptr;
  EXPECT_EQ(AwaitEnds(before, 2), 2);
}

// Rank 1 makes no calls, so rank 0's kernels wait for their deadline.
class BlockingFree : public testing::Test {
 protected:
  void ExpectTheDeadlineToEndTheKernel() const {
    // Unlike a check of the clique's health, this enforces no deadline itself.
    auto waiting =
        std::async(std::launch::async, [&] { member_.device->Synchronize(); });
    const bool has_ended =
        waiting.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
    client::Clique_Abort({.clique = member_.clique.get()});
    ASSERT_TRUE(has_ended);
    const auto check = [&] {
      client::Clique_CheckHealth({.clique = member_.clique.get()});
    };
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"NCCL"}, check),
                 {1});
  }

  const client::Client client_ =
      client::MakeClient({{"backend", "nccl"}, {"timeout", "3s"}});
  std::future<Member> forming_ =
      std::async(std::launch::async, [this] { return Member(client_, 1); });
  const Member member_{client_, 0};
  const Member absent_ = forming_.get();
};

TEST_F(BlockingFree, OfAnotherCliqueLeavesTheDeadlineInForce) {
  // With its graph goes a clique that nobody holds, in the background.
  client::Clique other = client::MakeClique(client_, 1);
  client::Device::Graph graph =
      member_.device->Capture([&] { LaunchBarrier(other, *member_.device); });
  other.reset();
  const ScopedVariable blocking("FAKE_CUDA_BLOCKING_FREE", "1");
  member_.AllReduce();
  graph = nullptr;
  ExpectTheDeadlineToEndTheKernel();
}

TEST_F(BlockingFree, OfAWindowLeavesTheDeadlineInForce) {
  auto absent_window = std::async(std::launch::async,
                                  [&] { return absent_.MakeWindow(client_); });
  client::SymmetricMemory window = member_.MakeWindow(client_);
  absent_window.wait();
  const ScopedVariable blocking("FAKE_CUDA_BLOCKING_FREE", "1");
  DuringALaunch([&] { member_.AllReduce(); }, [&] { window.reset(); });
  ExpectTheDeadlineToEndTheKernel();
}

TEST(CleanUp, LeavesTheDeadlineOfNcclsTrialInForce) {
  const ScopedVariable blocking("FAKE_CUDA_BLOCKING_FREE", "1");
  const ScopedVariable stuck("FAKE_NCCL_STUCK_RANK", "0");
  const client::Client client =
      client::MakeClient({{"backend", "nccl"}, {"timeout", "1s"}});
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"NCCL did not connect"},
               [&] { client::MakeClique(client, 1); });
}

TEST(CleanUp, OfACliqueIncludesWhatALaunchPutOff) {
  const int before = COTERIE_FAKE(FakeCudaGetCounts)().violations;
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  {
    const auto device = client::MakeCudaDevice(0);
    const client::Clique clique = client::MakeClique(client, 1);
    const Coterie_DeviceRequirements requirements = {
        .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE};
    client::DeviceCommunicator handle(
        client::DeviceCommunicator_Create(
            {.communicator = client::GetCommunicator(clique, 0).get(),
             .requirements = &requirements})
            .device_communicator);
    DuringALaunch([&] { LaunchBarrier(clique, *device); },
                  [&] { handle.reset(); });
    device->Synchronize();
  }
  // Creation waits for the end of the other's NCCL.
  client::MakeClique(client, 1);
  EXPECT_EQ(COTERIE_FAKE(FakeCudaGetCounts)().violations, before);
}

}  // namespace
}  // namespace coterie::test
