// Faults of the GPU, its driver and NCCL, which only the fakes can stage.
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <future>
#include <latch>
#include <memory>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "clients/common/cuda_driver.h"
#include "clients/common/device.h"
#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/backends/gpu/emulated_pair.h"
#include "tests/support/fake_control.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

void ExpectFallback(const char* missing, const std::string& reason,
                    const char* algorithm) {
  OnEachRank(
      {{"backend", "cuda"}}, [&](const client::Client& client, int rank) {
        const Member member(client, rank);
        EXPECT_NE(member.WhyMissing(missing).find(reason), std::string::npos)
            << member.WhyMissing(missing);
        member.AllReduce();
        EXPECT_EQ(member.Value(), kNumRanks);
        EXPECT_EQ(member.Algorithm(), algorithm);
      });
}

TEST(EmulatedGpu, CudaDoesWithoutAnNcclThatRefusesTheClique) {
  const ScopedVariable refuse("FAKE_NCCL_REFUSE", "1");
  ExpectFallback("nccl", "invalid usage", "peer/packets");
}

void AwaitTheEndOfEveryCommunicator() {
  const auto count_alive = [] {
    return COTERIE_FAKE(FakeNcclCountInitialized)() -
           COTERIE_FAKE(FakeNcclCountEnded)();
  };
  const auto give_up =
      std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (count_alive() != 0 && std::chrono::steady_clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(count_alive(), 0);
}

// With the older NCCL, each rank needs a second communicator to end a stuck
// call.
class EitherNccl : public testing::TestWithParam<const char*> {
  const ScopedVariable version_{"FAKE_NCCL_VERSION", GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Version, EitherNccl, testing::Values("22105", "22203"),
                         [](const auto& test) { return test.param; });

TEST_P(EitherNccl, OneRanksFailureToConnectFreesTheOthers) {
  const ScopedVariable fail("FAKE_NCCL_FAIL_RANK", "1");
  OnEachRank({{"backend", "nccl"}, {"timeout", "1000m"}},
             [](const client::Client& client, int rank) {
               RequireBlame(RequireError(COTERIE_CODE_INTERNAL, {"NCCL failed"},
                                         [&] { Member(client, rank); }),
                            {1});
             });
  AwaitTheEndOfEveryCommunicator();
}

TEST(EmulatedGpu,
     NcclIsInitializedTwiceOnlyIfItsAbortsAreNotKnownToBeDeferred) {
  const auto count_initializations = [](const char* name, const char* value) {
    const ScopedVariable variable(name, value);
    const int before = COTERIE_FAKE(FakeNcclCountInitialized)();
    client::MakeClique(client::MakeClient({{"backend", "nccl"}}), 1);
    return COTERIE_FAKE(FakeNcclCountInitialized)() - before;
  };
  EXPECT_EQ(count_initializations("FAKE_NCCL_VERSION", "22105"), 2);
  EXPECT_EQ(count_initializations("FAKE_NCCL_VERSION", "22203"), 1);
  EXPECT_EQ(count_initializations("FAKE_NCCL_VERSION", "23203"), 1);
  EXPECT_EQ(count_initializations("FAKE_NCCL_VERSION", "23300"), 2);
  EXPECT_EQ(count_initializations("NCCL_ENQUEUE_REARCH_ENABLE", "1"), 2);
}

TEST(EmulatedGpu, TheCapOnBlocksReachesNccl) {
  OnEachRank({{"backend", "cuda"}, {"max_blocks", "5"}},
             [](const client::Client& client, int rank) {
               const Member member(client, rank);
               const auto info = client::Communicator_GetInfo(
                   {.communicator = member.communicator.get()});
               RequireEqual(
                   COTERIE_FAKE(FakeNcclMaxBlocks)(info.platform_handle), 5);
             });
}

TEST(EmulatedGpu, CudaDoesWithoutAnNcclThatIsMissing) {
  const ScopedVariable library("COTERIE_NCCL_LIBRARY", "/no/such/libnccl.so");
  ExpectFallback("nccl", "/no/such/libnccl.so", "peer/packets");
  RequireError(COTERIE_CODE_UNAVAILABLE, {"/no/such/libnccl.so"},
               [] { client::MakeClient({{"backend", "nccl"}}); });
}

TEST_P(EitherNccl, ACallThatNcclHoldsOnTheHostEndsAtTheDeadline) {
  const ScopedVariable stall("FAKE_NCCL_STALL", "1");
  std::latch has_ended(1);
  OnEachRank({{"backend", "nccl"}, {"timeout", "2s"}},
             [&](const client::Client& client, int rank) {
               const absl::Cleanup end = [&] {
                 if (rank == 0) has_ended.count_down();
               };
               const Member member(client, rank);
               if (rank != 0) return has_ended.wait();
               RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"rank 1"},
                            [&] { member.ReceiveFrom(1); });
             });
  AwaitTheEndOfEveryCommunicator();
}

TEST(EmulatedGpu, DestroyingAWindowDoesNotWaitForACallThatNcclHolds) {
  const ScopedVariable stall("FAKE_NCCL_STALL", "1");
  std::latch has_ended(1);
  OnEachRank({{"backend", "nccl"}, {"timeout", "20s"}},
             [&](const client::Client& client, int rank) {
               const absl::Cleanup end = [&] {
                 if (rank == 0) has_ended.count_down();
               };
               const Member member(client, rank);
               client::SymmetricMemory window = member.MakeWindow(client);
               if (rank != 0) return has_ended.wait();
               // If it waited, the call would reach its deadline before the
               // cancel.
               const std::jthread collector([&] {
                 std::this_thread::sleep_for(std::chrono::milliseconds(200));
                 window.reset();
                 client::Clique_Cancel({.clique = member.clique.get()});
               });
               RequireError(COTERIE_CODE_CANCELLED, {"cancel"},
                            [&] { member.ReceiveFrom(1); });
             });
}

TEST(EmulatedGpu, SettingsThatWouldTakeAwayNcclsDeadlineAreRefused) {
  const client::TemporaryDirectory folder;
  const std::string path = folder.path() + "/nccl.conf";
  const ScopedVariable file("NCCL_CONF_FILE", path);
  for (const auto& [name, value] : {std::pair{"NCCL_COMM_BLOCKING", "0"},
                                    {"NCCL_COMM_SPLIT_SHARE_RESOURCES", "1"}}) {
    const std::string setting = Cat(name, "=", value);
    {
      const ScopedVariable variable(name, value);
      ExpectFallback("nccl", Cat(setting, " is set in the environment"),
                     "peer/packets");
    }
    std::ofstream(path) << "NCCL_DEBUG=WARN\r\n" << setting << "\r\n";
    ExpectFallback("nccl", Cat(setting, " is set in ", path), "peer/packets");
    const client::Client client = client::MakeClient({{"backend", "nccl"}});
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {setting, path, "deadline"},
                 [&] { client::MakeClique(client, kNumRanks); });
    const ScopedVariable hidden(name, "");
    client::MakeClique(client, kNumRanks);
    std::ofstream(path).close();
  }
}

TEST(EmulatedGpu, SettingsThatRepeatCoteriesOwnAreRefusedOnlyOnAnOldNccl) {
  for (const auto& [name, value] : {std::pair{"NCCL_COMM_BLOCKING", "1"},
                                    {"NCCL_COMM_SPLIT_SHARE_RESOURCES", "0"}}) {
    const ScopedVariable variable(name, value);
    client::MakeClique(client::MakeClient({{"backend", "nccl"}}), kNumRanks);
    const ScopedVariable old("FAKE_NCCL_VERSION", "22105");
    ExpectFallback("nccl", name, "peer/packets");
  }
}

TEST(EmulatedGpu, AStreamOfAnotherGpuIsRefusedAndPoisonsNothing) {
  OnEachRank({{"backend", "peer"}}, [](const client::Client& client, int rank) {
    const client::Stream stream = client::MakeStream(client, 1 - rank);
    const Member member(client, rank);
    RequireError(kInvalid, {"launch.cuda_stream"}, [&] {
      client::Communicator_Barrier(
          {.communicator = member.communicator.get(),
           .launch = {.cuda_stream =
                          client::Stream_GetInfo({.stream = stream.get()})
                              .cuda_stream}});
    });
    member.AllReduce();
    EXPECT_EQ(member.Value(), kNumRanks);
  });
}

TEST(EmulatedGpu, CudaDoesWithoutPeerWhereMemoryCannotBeMapped) {
  const ScopedVariable fail("FAKE_CUDA_FAIL", "cuMemImportFromShareableHandle");
  ExpectFallback("peer", "mapping the GPU of rank", "nccl/native");
}

TEST(EmulatedGpu, TheProbeSaysWhatToSetWhenRanksCannotRunTogether) {
  const ScopedVariable one_queue("FAKE_CUDA_ONE_QUEUE", "1");
  const client::Client client =
      client::MakeClient({{"backend", "peer"}, {"timeout", "1s"}});
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"CUDA_DEVICE_MAX_CONNECTIONS"},
               [&] { client::MakeClique(client, kNumRanks); });
}

TEST(EmulatedGpu, CreationWithoutMemoryFailsOnEveryRank) {
  const ScopedVariable fail("FAKE_CUDA_FAIL", "cuMemCreate");
  OnEachRank({{"backend", "peer"}}, [](const client::Client& client, int rank) {
    RequireError(COTERIE_CODE_RESOURCE_EXHAUSTED, {"cuMemCreate"},
                 [&] { Member(client, rank); });
  });
}

TEST(EmulatedGpu, RanksOnSeparateGpusLeaveTheCurrentContextAlone) {
  OnEachRank({{"backend", "cuda"}}, [](const client::Client& client, int rank) {
    const Member member(client, rank);
    const auto elsewhere = client::MakeCudaDevice(1 - rank);
    CUcontext before = nullptr;
    CUcontext after = nullptr;
    COTERIE_CU(cuCtxGetCurrent, &before);
    member.AllReduce();
    COTERIE_CU(cuCtxGetCurrent, &after);
    EXPECT_EQ(after, before);
    EXPECT_EQ(member.Value(), kNumRanks);
  });
}

TEST(EmulatedGpu, RanksThatShareAGpuAreRefusedItsDefaultStream) {
  const client::Client client = client::MakeClient({{"backend", "peer"}});
  // Ranks 0 and 2 are on the first GPU.
  const client::Communicator communicator =
      client::GetCommunicator(client::MakeClique(client, 3), 0);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"launch.cuda_stream"}, [&] {
    client::Communicator_AllReduce(
        {.communicator = communicator.get(), .element_type = COTERIE_TYPE_U8});
  });
}

TEST(EmulatedGpu, NcclIsRefusedThePerThreadStream) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  const client::Communicator communicator =
      client::GetCommunicator(client::MakeClique(client, kNumRanks), 0);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"per-thread"}, [&] {
    client::Communicator_AllReduce(
        {.communicator = communicator.get(),
         .element_type = COTERIE_TYPE_U8,
         .launch = {.cuda_stream = CU_STREAM_PER_THREAD}});
  });
}

TEST(EmulatedGpu, NcclsDeadlineNamesThePartnerOfTheLaunchThatIsStuck) {
  const client::Client client =
      client::MakeClient({{"backend", "nccl"}, {"timeout", "1s"}});
  const client::Clique clique = client::MakeClique(client, 3);
  const client::Communicator communicator = client::GetCommunicator(clique, 0);
  const auto device = client::MakeCudaDevice(0);
  const client::Device::Memory byte = device->Allocate(1);
  for (const int peer : {1, 2}) {
    client::Communicator_Recv({.communicator = communicator.get(),
                               .recv = {byte.get(), 1},
                               .count = 1,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = device->launch()});
  }
  device->Synchronize();
  RequireBlame(
      RequireError(
          COTERIE_CODE_DEADLINE_EXCEEDED, {},
          [&] { client::Clique_CheckHealth({.clique = clique.get()}); }),
      {1});
}

TEST(EmulatedGpu, AGraphOutlivesItsClique) {
  for (const char* backend : {"peer", "nccl"}) {
    OnEachRank({{"backend", backend}},
               [](const client::Client& client, int rank) {
                 Member member(client, rank);
                 const client::Device::Graph replay =
                     member.device->Capture([&] { member.AllReduce(); });
                 member.communicator.reset();
                 member.clique.reset();
                 replay();
                 replay();
                 EXPECT_EQ(member.Value(), kNumRanks * kNumRanks);
               });
  }
}

TEST(EmulatedGpu, AReplayThatMeetsNoPartnerEndsAtTheDeadline) {
  for (const char* backend : {"peer", "nccl"}) {
    std::promise<void> has_ended;
    OnEachRank(
        {{"backend", backend}, {"timeout", "2s"}},
        [&](const client::Client& client, int rank) {
          const Member member(client, rank);
          const client::Device::Graph replay =
              member.device->Capture([&] { member.AllReduce(); });
          if (rank == 1) return has_ended.get_future().wait();
          replay();
          member.device->Synchronize();
          has_ended.set_value();
          RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"did not arrive"}, [&] {
            client::Clique_CheckHealth({.clique = member.clique.get()});
          });
        });
  }
}

TEST(EmulatedGpu, NcclsAsynchronousErrorPoisonsTheClique) {
  const client::Client client = client::MakeClient({{"backend", "nccl"}});
  const client::Clique clique = client::MakeClique(client, kNumRanks);
  COTERIE_FAKE(FakeNcclBreakCommunicators)();
  RequireError(COTERIE_CODE_UNAVAILABLE, {"remote process exited"}, [&] {
    // A check passes over a communicator that the monitor is checking.
    while (true) client::Clique_CheckHealth({.clique = clique.get()});
  });
}

}  // namespace
}  // namespace coterie::test
