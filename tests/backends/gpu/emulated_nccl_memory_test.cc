// Windows and device communicators under each NCCL that the fake can play.
#include <cstdint>
#include <span>

#include "tests/backends/gpu/emulated_memory.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

constexpr int kNumBarriers = 37;

bool IsOnNccl(const Target& target) {
  return target.backend == "nccl" && !target.reproducible &&
         target.num_ranks == 2;
}

client::DeviceCommunicator MakeForNccl(const Rank& rank, int nccl_version = 0) {
  const Coterie_DeviceRequirements requirements = {
      .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE,
      .lsa_barrier_count = kNumBarriers,
      .nccl_version = nccl_version};
  return client::DeviceCommunicator(
      client::DeviceCommunicator_Create(
          {.communicator = rank.communicator(), .requirements = &requirements})
          .device_communicator);
}

void RequireLayout(const client::DeviceCommunicator& made, int version,
                   size_t size) {
  const Coterie_KernelArgument argument =
      client::DeviceCommunicator_GetInfo({.device_communicator = made.get()})
          .kernel_argument;
  RequireEqual(argument.abi, COTERIE_KERNEL_ABI_NCCL);
  RequireEqual(argument.version, version);
  RequireEqual(argument.size, size);
  // The fake ends its struct with the barrier count that it understood.
  const std::span words(static_cast<const int32_t*>(argument.data),
                        size / sizeof(int32_t));
  RequireEqual(words.back(), kNumBarriers);
}

// Runs `body` on a clique whose NCCL has `variable` set.
void WithNccl(Rank& rank, const char* variable, int value,
              const std::function<void()>& body) {
  RequireClean(rank, [&] {
    WithVariable(rank, variable, Cat(value), [&] {
      rank.Rejoin();
      body();
      client::Clique_CheckHealth({.clique = rank.clique()});
    });
  });
}

RANK_TEST(DeviceCommunicatorsHaveTheSizeOfTheirNccl, IsOnNccl(target)) {
  struct Release {
    int version;
    size_t size;
  };
  for (const Release release : {Release{22803, 200},
                                {22809, 200},
                                {22903, 200},
                                {22907, 224},
                                {23007, 240},
                                {23203, 248}}) {
    WithNccl(rank, "FAKE_NCCL_VERSION", release.version, [&] {
      RequireLayout(MakeForNccl(rank), release.version, release.size);
    });
  }
}

RANK_TEST(AnOlderKernelGetsItsOwnLayout, IsOnNccl(target)) {
  WithNccl(rank, "FAKE_NCCL_VERSION", 23007,
           [&] { RequireLayout(MakeForNccl(rank, 22907), 22907, 224); });
}

RANK_TEST(AnNcclWithoutTheDeviceApiIsUnimplemented, IsOnNccl(target)) {
  WithNccl(rank, "FAKE_NCCL_VERSION", 22707, [&] {
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"2.28"},
                 [&] { MakeForNccl(rank); });
  });
}

RANK_TEST(ANullWindowIsUnimplemented, IsOnNccl(target)) {
  // Only the later one can be asked beforehand.
  for (const int version : {22809, 23007}) {
    WithVariable(rank, "FAKE_NCCL_VERSION", Cat(version), [&] {
      WithNccl(rank, "FAKE_NCCL_NO_SYMMETRIC", 1, [&] {
        const Block block(rank);
        RequireError(COTERIE_CODE_UNIMPLEMENTED, {"NCCL"},
                     [&] { Register(rank.communicator(), block.whole()); });
        RequireError(COTERIE_CODE_UNIMPLEMENTED, {"NCCL"},
                     [&] { MakeForNccl(rank); });
      });
    });
  }
}

void RequireAveragesUse(Rank& rank, const std::string& algorithm) {
  for (const Operation operation :
       {Operation::kAllReduce, Operation::kReduceScatter}) {
    Check(rank, {.operation = operation,
                 .reduction = COTERIE_REDUCTION_AVERAGE,
                 .count = 709});
    RequireEqual(rank.LastAlgorithm(), algorithm);
  }
}

RANK_TEST(ARefusedWindowLeavesAveragesToNccl, IsOnNccl(target)) {
  WithNccl(rank, "FAKE_NCCL_NO_SYMMETRIC", 1, [&] {
    const SharedBuffer buffer(rank, 1 << 20);
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"NCCL"},
                 [&] { Register(rank.communicator(), buffer.range); });
    RequireAveragesUse(rank, "nccl/native");
    const SymmetricArena in_refused_range(rank, buffer.range);
    RequireAveragesUse(rank, "nccl/native");
  });
}

RANK_TEST(OnlyAveragesInAWindowAreKeptFromNccl, IsOnNccl(target)) {
  rank.Rejoin();
  const SharedBuffer buffer(rank, 1 << 20);
  const client::SymmetricMemory window =
      Register(rank.communicator(), buffer.range);
  RequireAveragesUse(rank, "nccl/native");
  {
    // With only its output in the window, a call is not symmetric.
    const client::Device::Memory input = rank.Allocate(sizeof(float));
    float value = rank.index() == 0 ? 1 : 4;
    rank.device().Upload(input.get(), &value, sizeof value);
    Submit(rank, {.reduction = COTERIE_REDUCTION_AVERAGE, .count = 1},
           {input.get(), sizeof value}, buffer.range, rank.device().launch());
    rank.device().Download(&value, buffer.range.data, sizeof value);
    RequireEqual(value, 2.5F);
    RequireEqual(rank.LastAlgorithm(), "nccl/native");
  }
  const SymmetricArena symmetric(rank, buffer.range);
  RequireAveragesUse(rank, "nccl/ordered");
}

// NCCL itself would leave the other ranks waiting, and stay broken.
RANK_TEST(OneRanksBadRangeNeverReachesNccl, IsOnNccl(target)) {
  RequireClean(rank, [&] {
    constexpr size_t kSize = 1024;
    const Block block(rank);
    const client::Device::Memory plain = rank.Allocate(kSize);
    for (std::byte* bad : {plain.get(), block.data + 256}) {
      const Coterie_Buffer range = {rank.index() == 1 ? bad : block.data,
                                    kSize};
      RequireBlame(RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"NCCL"},
                                [&] { Register(rank.communicator(), range); }),
                   {1});
    }
    const client::SymmetricMemory memory =
        Register(rank.communicator(), {block.data + 4096, kSize});
    const Coterie_KernelArgument argument = InfoOf(memory).kernel_argument;
    RequireEqual(argument.size, sizeof(void*));
    REQUIRE(*static_cast<void* const*>(argument.data) != nullptr);
  });
}

RANK_TEST(NcclsObjectsOutliveTheirCliquesHandles, IsOnNccl(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const client::SymmetricMemory memory =
        Register(rank.communicator(), block.whole());
    const client::DeviceCommunicator made = MakeForNccl(rank);
    const client::DeviceCommunicator cached = MakeForNccl(rank);
    client::Clique_AddDeviceCommunicator(
        {.clique = rank.clique(), .device_communicator = cached.get()});
    rank.Rejoin();
  });
}

}  // namespace
}  // namespace coterie::test
