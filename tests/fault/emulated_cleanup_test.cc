// On a real GPU, freeing a clique's resources can wait for every kernel on the
// device. These check that other cliques bear it.
#include <gtest/gtest.h>

#include <chrono>
#include <future>

#include "clients/common/api.h"
#include "clients/common/device.h"
#include "tests/fault/emulated_pair.h"
#include "tests/support/fake_control.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Ranks 0 and 2 are on the first GPU.
constexpr int kMoreThanTheGpus = 3;
// A guard and a worker for each rank.
constexpr int kNumNcclCommunicators = 2 * kMoreThanTheGpus;

void LaunchBarrier(const client::Clique& clique, const client::Device& device) {
  client::Communicator_Barrier(
      {.communicator = client::GetCommunicator(clique, 0).get(),
       .launch = device.launch()});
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

TEST(CleanUp, DoesNotKeepNcclsKernelsFromTheirDeadline) {
  const ScopedVariable synchronous("FAKE_CUDA_SYNCHRONOUS_UNMAP", "1");
  const client::Client client =
      client::MakeClient({{"backend", "nccl"}, {"timeout", "3s"}});
  auto forming =
      std::async(std::launch::async, [&] { return Member(client, 1); });
  const Member member(client, 0);
  const Member absent = forming.get();

  // With its graph goes a clique that nobody holds, in the background.
  client::Clique other = client::MakeClique(client, 1);
  client::Device::Graph graph =
      member.device->Capture([&] { LaunchBarrier(other, *member.device); });
  other.reset();
  member.AllReduce();
  graph = nullptr;

  // Unlike a check of the clique's health, this leaves the deadline to others.
  auto waiting =
      std::async(std::launch::async, [&] { member.device->Synchronize(); });
  EXPECT_EQ(waiting.wait_for(std::chrono::minutes(1)),
            std::future_status::ready);
  RequireBlame(
      RequireError(
          COTERIE_CODE_DEADLINE_EXCEEDED, {"NCCL"},
          [&] { client::Clique_CheckHealth({.clique = member.clique.get()}); }),
      {1});
}

}  // namespace
}  // namespace coterie::test
