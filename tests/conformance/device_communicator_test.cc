// Device communicators, the clique's cache of them, and barriers in kernels.
#include <cstdint>
#include <cstring>
#include <string_view>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel.h"
#include "tests/support/checked_call.h"
#include "tests/support/kernels/exchange.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(DeviceCommunicators);

Bytes PackedArgument(const client::DeviceCommunicator& communicator) {
  const Coterie_KernelArgument argument = InfoOf(communicator).kernel_argument;
  const auto* data = static_cast<const uint8_t*>(argument.data);
  return {data, data + argument.size};
}

void Add(Coterie_Clique* clique,
         const client::DeviceCommunicator& communicator) {
  client::Clique_AddDeviceCommunicator(
      {.clique = clique, .device_communicator = communicator.get()});
}

client::DeviceCommunicator Find(Coterie_Clique* clique, int rank,
                                int32_t barrier_count) {
  const Coterie_DeviceRequirements requirements = Barriers(barrier_count);
  return client::DeviceCommunicator(
      client::Clique_FindDeviceCommunicator(
          {.clique = clique, .rank = rank, .requirements = &requirements})
          .device_communicator);
}

RANK_TEST(TheSupportQueryForetellsCreation, IsRepresentative(target)) {
  const Coterie_DeviceRequirements requirements = Barriers(0);
  const auto create = [&] {
    return client::DeviceCommunicator(
        client::DeviceCommunicator_Create({.communicator = rank.communicator(),
                                           .requirements = &requirements})
            .device_communicator);
  };
  if (client::Communicator_GetInfo({.communicator = rank.communicator()})
          .supports_device_communicators) {
    REQUIRE(create() != nullptr);
  } else {
    REQUIRE(rank.HasOnlyNccl());
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"NCCL"}, create);
  }
}

RANK_TEST(ADeviceCommunicatorDescribesItself, IsRepresentative(target)) {
  const client::DeviceCommunicator communicator =
      MakeDeviceCommunicator(rank, 37);
  const auto info = InfoOf(communicator);
  REQUIRE(std::string_view(info.debug_string).find("lsa_barrier_count=37") !=
          std::string_view::npos);
  RequireEqual(info.platform_handle != nullptr, rank.HasOnlyNccl());

  if (rank.HasOnlyNccl()) {
    const Coterie_KernelArgument& argument = info.kernel_argument;
    RequireEqual(argument.abi, COTERIE_KERNEL_ABI_NCCL);
    // The first NCCL with a device API, and its size there.
    REQUIRE(argument.version >= 22800);
    REQUIRE(argument.size >= 200 && argument.size % 8 == 0);
    RequireEqual(
        std::memcmp(argument.data, info.platform_handle, argument.size), 0);
    return;
  }
  const Coterie_KernelCommunicator argument = ArgumentOf(communicator);
  REQUIRE(kernel::IsCurrent(argument));
  RequireEqual(kernel::Rank(argument), rank.index());
  RequireEqual(kernel::NumRanks(argument), rank.size());
  RequireEqual(argument.barrier_count, 37);
  RequireEqual(static_cast<int64_t>(argument.timeout_ns / 1'000'000),
               client::Client_GetInfo({.client = rank.client()}).timeout_ms);
}

RANK_TEST(TheCliqueCachesByRankAndRequirements, HasThreeRanks(target)) {
  const OwnClique own(rank);
  Coterie_Clique* const clique = own.clique.get();
  const auto make = [&](int32_t barrier_count) {
    return MakeDeviceCommunicator(rank, barrier_count, own.communicator.get());
  };
  client::DeviceCommunicator one = make(1);
  const client::DeviceCommunicator two = make(2);
  const Bytes argument_of_one = PackedArgument(one);
  const auto require_missing = [&](int32_t barrier_count) {
    RequireError(COTERIE_CODE_NOT_FOUND, {},
                 [&] { Find(clique, rank.index(), barrier_count); });
  };

  require_missing(1);  // Creating does not add.
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"clique"},
               [&] { Add(rank.clique(), one); });
  Add(clique, one);
  Add(clique, two);
  require_missing(3);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"rank"},
               [&] { Find(clique, (rank.index() + 1) % rank.size(), 1); });

  const client::DeviceCommunicator twin = make(1);
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"already"},
               [&] { Add(clique, twin); });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"already"},
               [&] { Add(clique, one); });
  one.reset();
  REQUIRE(PackedArgument(Find(clique, rank.index(), 1)) == argument_of_one);
  REQUIRE(PackedArgument(Find(clique, rank.index(), 2)) == PackedArgument(two));
  rank.Barrier();
}

bool RunsOurKernels(const Target& target) {
  return IsRepresentative(target) && target.backend != "nccl";
}

// Processes take turns on a shared GPU, at milliseconds for each barrier.
unsigned ManyRounds(const Target& target) {
  if (target.processes && target.on_real_gpu()) return 10;
  return kSanitized ? 40 : 200;
}

RANK_TEST(BarriersOrderWhatKernelsWrite, RunsOurKernels(target)) {
  const Exchange exchange(rank, /*num_blocks=*/3);
  const unsigned rounds = ManyRounds(rank.target());
  exchange.Launch({.rounds = rounds});
  exchange.Verify(rounds);
}

RANK_TEST(ArrivingDoesNotWait, RunsOurKernels(target)) {
  const Exchange exchange(rank, /*num_blocks=*/2);
  const unsigned rounds = ManyRounds(rank.target());
  exchange.Launch({.rounds = rounds, .split = true});
  exchange.Verify(rounds);
}

RANK_TEST(BarriersCarryOnAcrossLaunchesAndReplays, RunsOurKernels(target)) {
  const Exchange exchange(rank, /*num_blocks=*/2);
  rank.Barrier();
  const client::Device::Graph replay =
      exchange.Capture({.rounds = 2, .split = true});
  rank.Barrier();
  unsigned rounds = 0;
  for (int launches = 0; launches < 3; ++launches) {
    replay();
    // None, one, then two: a captured count would be off either way.
    for (int i = 0; i < launches; ++i) exchange.Launch({.rounds = 1});
    exchange.Verify(rounds += 2 + launches);
    Check(rank, {.count = 10});  // Collectives count on their own.
  }
  rank.Barrier();
}

// A new one may get the memory of an old one, where the counts stood high.
RANK_TEST(DeviceCommunicatorsHaveBarriersOfTheirOwn, RunsOurKernels(target)) {
  const Exchange lasting(rank);
  for (unsigned round = 1; round <= 3; ++round) {
    const Exchange passing(rank);
    passing.Launch({.rounds = 3});
    lasting.Launch({.rounds = 1});
    passing.Verify(3);
    lasting.Verify(round);
  }
}

}  // namespace
}  // namespace coterie::test
