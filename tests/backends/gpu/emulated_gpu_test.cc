// Faults of the GPU, its driver and NCCL, which only the fakes can stage.
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <future>
#include <latch>
#include <memory>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "clients/common/api.h"
#include "clients/common/cuda_driver.h"
#include "clients/common/device.h"
#include "tests/backends/gpu/emulated_pair.h"
#include "tests/support/fake_control.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

void ExpectFallback(const char* missing, const char* reason,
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

TEST(EmulatedGpu, OneRanksFailureToConnectFreesTheOthers) {
  const ScopedVariable fail("FAKE_NCCL_FAIL_RANK", "1");
  OnEachRank({{"backend", "nccl"}, {"timeout", "1000m"}},
             [](const client::Client& client, int rank) {
               RequireBlame(RequireError(COTERIE_CODE_INTERNAL, {"NCCL failed"},
                                         [&] { Member(client, rank); }),
                            {1});
             });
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

TEST(EmulatedGpu, ACallThatNcclHoldsOnTheHostEndsAtTheDeadline) {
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

TEST(EmulatedGpu, VariablesThatWouldTakeAwayNcclsDeadlineAreRefused) {
  for (const char* name :
       {"NCCL_COMM_BLOCKING", "NCCL_COMM_SPLIT_SHARE_RESOURCES"}) {
    const ScopedVariable variable(name, "0");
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
  OnEachRank({{"backend", "cuda"}}, [](const client::Client& client, int rank) {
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
