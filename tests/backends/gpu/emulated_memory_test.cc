// Hardware multicast, and memory shared among several GPUs, on the fake driver.
#include "tests/backends/gpu/emulated_memory.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <thread>

#include "coterie/kernel_abi.h"
#include "tests/backends/gpu/emulated_multicast.h"
#include "tests/support/call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

RANK_TEST(MulticastCoversRangesAtOffsets, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    RequireHardware(rank, block.whole());
    RequireHardware(rank, {block.data + 4096, 16});
    RequireHardware(rank, {block.data + kGranularity - 256, 512});
    RequireHardware(rank, {block.data + kGranularity, 2 * kGranularity});
    RequireHardware(rank,
                    {block.data + (rank.index() * kGranularity) + 256, 1024});
  });
}

RANK_TEST(MulticastIsReleasedInAnyOrder, HasMulticast(target) &&
                                             target.backend == "peer" &&
                                             target.num_ranks == 2) {
  RequireClean(rank, [&] {
    std::array<int, 4> order = {0, 1, 2, 3};
    do {
      client::Client owner = rank.MakeClient();
      client::Communicator communicator = client::GetCommunicator(
          client::MakeClique(owner, rank.size(), {rank.index()}), rank.index());
      Block block(rank);
      client::SymmetricMemory memory =
          Register(communicator.get(), block.whole());
      client::Multimem multimem = MakeMultimem(
          communicator.get(), block.whole(), COTERIE_MULTIMEM_NEED_HARDWARE);
      const std::array<std::function<void()>, 4> destroy = {
          [&] { block.allocation.reset(); }, [&] { memory.reset(); },
          [&] { multimem.reset(); },
          [&] {
            owner.reset();
            communicator.reset();
          }};
      // Ranks need not agree on the order either.
      for (const int step : order)
        destroy[(step + rank.index()) % destroy.size()]();
      rank.Barrier();
    } while (std::ranges::next_permutation(order).found);
  });
}

RANK_TEST(LargeSumsUseMulticastUnlessReproducible, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const auto count_switch_reads = COTERIE_FAKE(FakeCudaCountMulticastReads);
    const int at_first = count_switch_reads();
    RequireEqual(SumFloats(rank), "peer/multimem");
    rank.Rejoin({{"reproducible", "true"}});
    const int so_far = count_switch_reads();
    REQUIRE(so_far > at_first);
    REQUIRE(SumFloats(rank) != "peer/multimem");
    // When it is forced, it runs on the software fan-out.
    rank.Rejoin({{"reproducible", "true"}, {"algorithm", "multimem"}});
    RequireEqual(SumFloats(rank), "peer/multimem");
    RequireEqual(count_switch_reads(), so_far);
  });
}

RANK_TEST(SmallSumsHaveKernelsOfTheirOwn, HasMulticast(target)) {
  const int before = COTERIE_FAKE(FakeCudaCountSmallCalls)();
  RequireEqual(SumFloats(rank, 16), "peer/packets");
  REQUIRE(COTERIE_FAKE(FakeCudaCountSmallCalls)() > before);
}

RANK_TEST(AllFallBackWithoutASlot, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    WithVariable(rank, "FAKE_CUDA_MULTICAST", "0", [&] {
      RequireFallback(rank, block.whole(), "cuMulticastBindMem");
      REQUIRE(SumFloats(rank) != "peer/multimem");
    });
    RequireHardware(rank, block.whole());
  });
}

RANK_TEST(AllFallBackWhenOneRanksStepFails, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const auto fail = [&](const char* step, int device) {
      WithVariable(rank, "FAKE_CUDA_FAIL", Cat(step, "@", device),
                   [&] { RequireFallback(rank, block.whole(), step); });
    };
    fail("cuMulticastGetGranularity", 0);
    fail("cuMulticastCreate", 0);
    fail("cuMemCreate", 1);
    for (const int device : {0, rank.size() - 1}) {
      fail("cuMulticastAddDevice", device);
      fail("cuMulticastBindMem", device);
    }
  });
}

RANK_TEST(AllFallBackWhenRanksShareAGpu,
          target.backend == "peer" &&
              target.num_ranks == (target.processes ? 8 : kNumGpus + 1)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    RequireFallback(rank, block.whole(), "share");
  });
}

RANK_TEST(AllFallBackWhenOneRanksMemoryIsCudaMallocs, HasMulticast(target)) {
  RequireClean(rank, [&] {
    constexpr size_t kSize = 1024;
    const Block block(rank);
    // The second, so that it is not at the base of its allocation.
    const std::array plain = {rank.Allocate(kSize), rank.Allocate(kSize)};
    RequireFallback(rank,
                    {rank.index() == 1 ? plain[1].get() : block.data, kSize},
                    "virtual memory");
    RequireFallback(rank, {plain[1].get(), kSize}, "virtual memory");
  });
}

RANK_TEST(AllFallBackWhenOffsetsCannotLineUp, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    RequireFallback(rank, {block.data + (rank.index() * size_t{4096}), 1024},
                    "granule");
  });
}

RANK_TEST(OneRanksFailureToMapFailsAll, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const client::Device::Memory plain = rank.Allocate(block.size);
    const auto fail = [&](const char* step, void* data) {
      WithVariable(rank, "FAKE_CUDA_FAIL", Cat(step, "@1"), [&] {
        RequireBlame(
            RequireError(
                COTERIE_CODE_RESOURCE_EXHAUSTED, {step},
                [&] { Register(rank.communicator(), {data, block.size}); }),
            {1});
      });
    };
    fail("cuMemSetAccess", block.data);
    if (rank.target().processes) {
      fail("cuMemExportToShareableHandle", block.data);
      fail("cuMemImportFromShareableHandle", block.data);
      fail("cuMemMap", block.data);
      fail("cuIpcOpenMemHandle", plain.get());
    } else {
      fail("cuCtxEnablePeerAccess", plain.get());
    }
    RequireHardware(rank, block.whole());
  });
}

RANK_TEST(MetadataHoldsTheMulticastAddress, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const Coterie_Buffer range = {block.data + 4096, 1024};
    for (const Coterie_MultimemNeed need :
         {COTERIE_MULTIMEM_NEED_HARDWARE, COTERIE_MULTIMEM_NEED_SOFTWARE}) {
      const client::Multimem multimem =
          MakeMultimem(rank.communicator(), range, need);
      const client::KernelMetadata metadata(
          client::KernelMetadata_Create({.communicator = rank.communicator(),
                                         .parameters = &range,
                                         .num_parameters = 1,
                                         .multimem = multimem.get()})
              .metadata);
      const size_t size =
          client::KernelMetadata_GetInfo({.metadata = metadata.get()})
              .block_size;
      const client::Device::Memory on_device = rank.Allocate(size);
      client::KernelMetadata_CopyToDevice({.metadata = metadata.get(),
                                           .block = {on_device.get(), size},
                                           .launch = rank.device().launch()});
      Coterie_KernelMetadataHeader header;
      rank.device().Download(&header, on_device.get(), sizeof header);
      RequireEqual(header.multimem_address, InfoOf(multimem).address);
      RequireEqual(header.multimem_address != nullptr,
                   need == COTERIE_MULTIMEM_NEED_HARDWARE);
    }
  });
}

bool IsMapped(const Rank& rank, const void* address) {
  return COTERIE_FAKE(FakeCudaCanAccess)(rank.device_ordinal(), address);
}

void AwaitUnmapping(const Rank& rank, const void* address) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (IsMapped(rank, address)) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::yield();
  }
}

RANK_TEST(AGraphKeepsOnlyTheRegistrationsThatItUses,
          target.Name() == "peer_processes_2" ||
              target.Name() == "nccl_processes_2") {
  Block used(rank);
  client::SymmetricMemory memory = Register(rank.communicator(), used.whole());
  client::Device::Graph replay = rank.device().Capture([&] {
    Submit(rank, {.count = kGranularity / 4}, {used.data, used.size},
           used.whole(), rank.device().launch());
  });
  memory.reset();
  used.allocation.reset();

  Block unused(rank);
  Register(rank.communicator(), unused.whole());
  unused.allocation.reset();
  AwaitUnmapping(rank, unused.data);

  REQUIRE(IsMapped(rank, used.data));
  replay();
  rank.device().Synchronize();
  replay = nullptr;
  AwaitUnmapping(rank, used.data);
}

RANK_TEST(ABusyCommunicatorStillFreesRegistrations,
          target.Name() == "peer_processes_2") {
  Block block(rank);
  client::SymmetricMemory memory = Register(rank.communicator(), block.whole());
  const auto launch = [&] { Submit(rank, {}, {}, {}, rank.device().launch()); };
  // Rank 0 stays a call ahead, and so is never idle.
  if (rank.index() == 0) {
    launch();
    memory.reset();
    block.allocation.reset();
    launch();
    launch();
    rank.Barrier();
    AwaitUnmapping(rank, block.data);
    rank.Barrier();
  } else {
    rank.Barrier();
    launch();
    launch();
    rank.Barrier();
    launch();
  }
}

}  // namespace
}  // namespace coterie::test
