// GPU virtual memory that the framework's own allocator made.
#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "clients/common/cuda_driver.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/program_spec.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

constexpr CUmemAllocationHandleType kExportable =
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// One granule, which only the rank's own GPU may access at first.
class VirtualMemory {
 public:
  VirtualMemory(const Rank& rank, CUmemAllocationHandleType exports) {
    const CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE,
                                    rank.device_ordinal()};
    properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                   .requestedHandleTypes = exports,
                   .location = location};
    COTERIE_CU(cuMemGetAllocationGranularity, &size_, &properties_,
               CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    COTERIE_CU(cuMemAddressReserve, &address_, size_, 0, 0, 0);
    Back();
  }
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;
  ~VirtualMemory() {
    COTERIE_CU_FUNCTION(cuMemUnmap)(address_, size_);
    COTERIE_CU_FUNCTION(cuMemAddressFree)(address_, size_);
    COTERIE_CU_FUNCTION(cuMemRelease)(handle_);
  }

  // Frees the memory, and puts other memory at the same address.
  void Reallocate() {
    COTERIE_CU(cuMemUnmap, address_, size_);
    COTERIE_CU(cuMemRelease, handle_);
    Back();
  }

  // Not at the start, so that peers must apply an offset.
  Coterie_Buffer range() const {
    return PartOf({reinterpret_cast<void*>(address_), size_}, kPage, 2 * kPage);
  }

  // The caller closes the descriptor.
  int32_t Export() const {
    int32_t descriptor = -1;
    COTERIE_CU(cuMemExportToShareableHandle, &descriptor, handle_, kExportable,
               0);
    return descriptor;
  }

 private:
  void Back() {
    const CUmemAccessDesc access = {properties_.location,
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    COTERIE_CU(cuMemCreate, &handle_, size_, &properties_, 0);
    COTERIE_CU(cuMemMap, address_, size_, 0, handle_, 0);
    COTERIE_CU(cuMemSetAccess, address_, size_, &access, 1);
  }

  CUmemAllocationProp properties_ = {};
  size_t size_ = 0;
  CUmemGenericAllocationHandle handle_ = 0;
  CUdeviceptr address_ = 0;
};

bool IsGpuTrio(const Target& target) {
  return HasThreeRanks(target) && target.on_gpu();
}

RANK_TEST(RegistersTheCallersVirtualMemory, IsGpuTrio(target)) {
  const VirtualMemory own(rank, kExportable);
  // With a descriptor or without, as each rank likes.
  const int32_t descriptor = own.Export();
  const client::SymmetricMemory memory = MakeSymmetricMemory(
      rank, {.range = own.range(),
             .descriptor = rank.index() == 1 ? &descriptor : nullptr});
  RequireEqual(close(descriptor), 0);
  RequireReach(rank, own.range(), InfoOf(memory).peer_addresses);
}

RANK_TEST(OnlyThreadsShareVirtualMemoryThatCannotBeExported,
          IsGpuTrio(target) && target.backend == "peer") {
  const VirtualMemory own(
      rank, rank.index() == 1 ? CU_MEM_HANDLE_TYPE_NONE : kExportable);
  const auto registration = [&] {
    return MakeSymmetricMemory(rank, {.range = own.range()});
  };
  if (rank.target().processes) {
    RequireBlame(RequireError(COTERIE_CODE_INVALID_ARGUMENT,
                              {"export", "Allocation_Create"}, registration),
                 {1});
  } else {
    RequireReach(rank, own.range(), InfoOf(registration()).peer_addresses);
  }
}

bool IsPeerTrioOfProcesses(const Target& target) {
  return IsGpuTrio(target) && target.backend == "peer" && target.processes;
}

RANK_TEST(ARegistryNoticesNewMemoryAtAnOldAddress,
          IsPeerTrioOfProcesses(target)) {
  VirtualMemory own(rank, kExportable);
  const Registry registry(rank);
  for (int round = 0; round < 2; ++round) {
    registry.Request(own.range());
    registry.Build();
    RequireReach(rank, own.range(),
                 ArgumentOf(registry.Get(own.range())).peer_addresses);
    rank.Barrier();
    if (rank.index() != 1) continue;
    own.Reallocate();
    RequireError(COTERIE_CODE_NOT_FOUND, {},
                 [&] { registry.Get(own.range()); });
  }
}

RANK_TEST(AProgramNoticesNewMemoryAtAnOldAddress,
          IsPeerTrioOfProcesses(target)) {
  VirtualMemory own(rank, kExportable);
  const Coterie_Buffer buffer = own.range();
  const Coterie_Slice all =
      Words(0, 0, buffer.size / 4, COTERIE_MEMORY_COLLECTIVE);
  Step sum = Collective(COTERIE_THUNK_ALL_REDUCE, all, all);
  sum.use_symmetric_buffer = true;
  const client::Program program = ProgramSpec{
      .num_replicas = 3,
      .sizes = {buffer.size},
      .steps = {sum}}.Build();
  const client::Client client = rank.MakeClient({{"algorithm", "direct"}});
  const client::Executor executor(
      client::Executor_Create({.client = client.get(),
                               .program = program.get(),
                               .device = rank.index(),
                               .device_ordinal = rank.device_ordinal()})
          .executor);
  for (const uint8_t value : {1, 2}) {
    Write(rank, buffer.data, Bytes(buffer.size, value << rank.index()));
    client::Executor_Run({.executor = executor.get(),
                          .buffers = &buffer,
                          .num_buffers = 1,
                          .launch = rank.device().launch()});
    REQUIRE(Read(rank, buffer.data, buffer.size) ==
            Bytes(buffer.size, value * (1 + 2 + 4)));
    rank.Barrier();
    if (rank.index() == 1) own.Reallocate();
  }
}

// It cannot be shared with peers, so the call must stage it.
RANK_TEST(AGraphSumsVirtualMemoryThatCannotBeExported, IsGpuTrio(target)) {
  const VirtualMemory own(rank, CU_MEM_HANDLE_TYPE_NONE);
  const Coterie_Buffer range = own.range();
  const auto sum = [&] {
    Submit(rank, {.type = COTERIE_TYPE_U8, .count = range.size},
           {range.data, range.size}, range, rank.device().launch());
  };
  rank.Barrier();
  {
    const client::Device::Graph replay = rank.device().Capture(sum);
    for (const uint8_t value : {1, 2}) {
      Write(rank, range.data, Bytes(range.size, value << rank.index()));
      replay();
      REQUIRE(Read(rank, range.data, range.size) ==
              Bytes(range.size, value * (1 + 2 + 4)));
    }
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
