// What can be registered, and what a registration tells about itself.
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"
#include "tests/support/mapped_file.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(PeerAddresses);

// Collective.
client::SymmetricMemory RegisterAndReach(
    Rank& rank, const Coterie_SymmetricMemory_Create_Args& args,
    Location location = Location::current()) {
  client::SymmetricMemory memory = MakeSymmetricMemory(rank, args);
  RequireEqual(InfoOf(memory).size, args.range.size, location);
  RequireReach(rank, args.range, InfoOf(memory).peer_addresses, location);
  return memory;
}

RANK_TEST(AllocationsAreAlignedAndInvolveNoOtherRank,
          IsRepresentative(target)) {
  if (rank.index() != 0) return;
  for (const size_t size : {size_t{1}, kPage + 1, 600 * kPage}) {
    const SharedBuffer buffer(rank, size);
    RequireEqual(reinterpret_cast<uintptr_t>(buffer.range.data) % kPage, 0U);
    const Bytes contents(size, 0x5c);
    Write(rank, buffer.range.data, contents);
    REQUIRE(Read(rank, buffer.range.data, size) == contents);
  }
}

RANK_TEST(SymmetricMemoryDescribesItself, kEveryTarget) {
  const SharedBuffer buffer(rank, 3 * kPage + 5);
  const client::SymmetricMemory memory =
      RegisterAndReach(rank, {.range = buffer.range});
  const auto info = InfoOf(memory);
  RequireEqual(info.num_ranks, static_cast<size_t>(rank.size()));
  RequireEqual(info.peer_addresses[rank.index()], buffer.range.data);
  REQUIRE(std::string_view(info.debug_string).find(Cat(info.size)) !=
          std::string_view::npos);
  if (!rank.target().on_gpu()) REQUIRE(info.multimem_address == nullptr);

  if (rank.HasOnlyNccl()) {
    RequireEqual(info.kernel_argument.abi, COTERIE_KERNEL_ABI_NCCL);
    RequireEqual(info.kernel_argument.size, sizeof(void*));
    REQUIRE(info.kernel_argument.version >= 22700);
    REQUIRE(*static_cast<void* const*>(info.kernel_argument.data) != nullptr);
    return;
  }
  const Coterie_KernelWindow window = ArgumentOf(memory);
  RequireEqual(window.rank, rank.index());
  RequireEqual(window.num_ranks, rank.size());
  RequireEqual(window.size, info.size);
  RequireEqual(window.multimem_address, info.multimem_address);
  REQUIRE(std::equal(window.peer_addresses, window.peer_addresses + rank.size(),
                     info.peer_addresses));
}

RANK_TEST(RegistersPartsOfAnAllocation, IsRepresentative(target)) {
  const SharedBuffer buffer(rank, 1024 * kPage);
  // The offset is each rank's own affair. The last part lies past the first
  // granule of GPU memory, and ends with the allocation.
  std::vector<Coterie_Buffer> parts = {
      PartOf(buffer.range, 0, 1),
      PartOf(buffer.range, (1 + rank.index()) * kPage, kPage + 100),
      PartOf(buffer.range, 1021 * kPage, 3 * kPage)};
  if (!rank.HasOnlyNccl()) {
    parts.push_back(PartOf(buffer.range, 20 * kPage - 1 - rank.index(), 777));
  }
  std::vector<client::SymmetricMemory> registered;
  registered.reserve(parts.size());
  for (const Coterie_Buffer& part : parts) {
    registered.push_back(RegisterAndReach(rank, {.range = part}));
  }
}

RANK_TEST(RegisteringNeitherChangesNorOwnsTheRange, IsRepresentative(target)) {
  const SharedBuffer buffer(rank, kPage);
  const Bytes contents(kPage, 1 + rank.index());
  Write(rank, buffer.range.data, contents);
  MakeSymmetricMemory(rank, {.range = buffer.range}).reset();
  REQUIRE(Read(rank, buffer.range.data, kPage) == contents);
  RegisterAndReach(rank, {.range = buffer.range});
}

// A mapping kept under the old address would lead to the old memory.
RANK_TEST(ANewAllocationMayTakeAnOldOnesAddress, HasThreeRanks(target)) {
  for (int round = 0; round < 3; ++round) {
    const SharedBuffer buffer(rank, kPage);
    RegisterAndReach(rank, {.range = buffer.range});
    rank.Barrier();
  }
}

RANK_TEST(OneRangeJoinsSeveralCommunicators, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, 2 * kPage);
  client::SymmetricMemory first =
      RegisterAndReach(rank, {.range = buffer.range});
  const OwnClique other(rank);
  const client::SymmetricMemory second = RegisterAndReach(
      rank, {.communicator = other.communicator.get(), .range = buffer.range});
  RequireReach(rank, buffer.range, InfoOf(first).peer_addresses);
  first.reset();
  RequireReach(rank, buffer.range, InfoOf(second).peer_addresses);
}

// Processes can share cuMemAlloc's memory, but not malloc's.
RANK_TEST(RegistersOrdinaryMemory, IsRepresentative(target) &&
                                       target.backend != "nccl" &&
                                       (target.on_gpu() || !target.processes)) {
  if (rank.HasOnlyNccl()) throw Skip("NCCL takes only virtual memory");
  const client::Device::Memory memory = rank.Allocate(4 * kPage);
  const Coterie_Buffer whole = {memory.get(), 4 * kPage};
  const Coterie_Buffer inner = PartOf(whole, kPage + 8 * rank.index(), 1000);
  // Both are in one allocation, which CUDA lets a process open only once.
  client::SymmetricMemory first = RegisterAndReach(rank, {.range = whole});
  const client::SymmetricMemory second =
      RegisterAndReach(rank, {.range = inner});
  first.reset();
  RequireReach(rank, inner, InfoOf(second).peer_addresses);
}

RANK_TEST(RegistersAFileThatTheCallerMapped,
          IsRepresentative(target) && !target.on_gpu()) {
  const MappedFile file(64 * kPage);
  // On a page boundary for rank 0 only.
  const size_t offset = 32 * kPage + 1000 * rank.index();
  const Coterie_Buffer range = PartOf(file.range, offset, 5000);
  const int32_t descriptor = dup(file.descriptor);
  const client::SymmetricMemory memory = MakeSymmetricMemory(
      rank,
      {.range = range, .descriptor = &descriptor, .descriptor_offset = offset});
  // The descriptor stays the caller's, who need not keep it open.
  RequireEqual(close(descriptor), 0);
  RequireReach(rank, range, InfoOf(memory).peer_addresses);
}

}  // namespace
}  // namespace coterie::test
