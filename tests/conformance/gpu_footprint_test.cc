// A clique takes GPU memory, and connects NCCL, only for the calls that it
// makes.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/fake_control.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

// Past the sizes that the low-latency protocol takes among three ranks.
constexpr size_t kStagedCount = 140'003;

// What a process has taken from the emulated driver and NCCL.
struct Footprint {
  int64_t bytes;
  int nccl_initialized;
  int nccl_connected;
};

// Collective. Returns what `body` takes. On a real GPU it cannot count, and
// only runs `body`.
std::optional<Footprint> Measure(const Rank& rank,
                                 const std::function<void()>& body) {
  const auto read = [&]() -> std::optional<Footprint> {
    rank.Barrier();
    std::optional<Footprint> total;
    if (!rank.target().on_real_gpu()) {
      total = {COTERIE_FAKE(FakeCudaCountAllocatedBytes)(),
               COTERIE_FAKE(FakeNcclCountInitialized)(),
               COTERIE_FAKE(FakeNcclCountConnected)()};
    }
    rank.Barrier();
    return total;
  };
  const std::optional<Footprint> before = read();
  body();
  const std::optional<Footprint> after = read();
  if (!before.has_value()) return std::nullopt;
  return Footprint{after->bytes - before->bytes,
                   after->nccl_initialized - before->nccl_initialized,
                   after->nccl_connected - before->nccl_connected};
}

void MakeSmallCalls(Rank& rank) {
  for (const Operation operation :
       {Operation::kAllReduce, Operation::kAllGather, Operation::kReduceScatter,
        Operation::kBroadcast, Operation::kBarrier})
    Check(rank, {.operation = operation, .count = 1000});
  // Between separate GPUs, `cuda` gives every send to NCCL.
  if (rank.target().shares_gpu())
    Check(rank, {.operation = Operation::kSendRecv, .count = 1000});
}

bool DefersBulkMemory(const Target& target) {
  return target.Name() == "peer_processes_3" && target.shares_gpu();
}

RANK_TEST(SmallCallsOnCudaInitializeNcclOnceAndConnectNothing,
          HasThreeRanks(target) && target.backend == "cuda") {
  if (rank.target().on_real_gpu()) throw Skip("only the fakes count");
  const auto measure = [&](const char* library) {
    return *Measure(rank, [&] {
      rank.Rejoin({{"nccl_library", library}, {"algorithm", "auto"}});
      MakeSmallCalls(rank);
    });
  };
  const Footprint alone = measure("/no/such/libnccl.so");
  REQUIRE(!rank.HasPath("nccl"));
  const Footprint on_cuda = measure("libnccl.so.2");
  REQUIRE(rank.HasPath("nccl"));
  RequireEqual(on_cuda.bytes, alone.bytes);
  RequireEqual(on_cuda.nccl_initialized,
               rank.target().processes ? 1 : rank.size());
  RequireEqual(on_cuda.nccl_connected, 0);
}

RANK_TEST(NcclGetsScratchMemoryOnlyForOrderedReductions,
          target.Name() == "nccl_processes_3") {
  const auto plain = Measure(rank, [&] {
    rank.Rejoin();
    MakeSmallCalls(rank);
  });
  // NCCL has no bitwise reductions. Each size is first seen in a capture, and
  // the first graph must still work after the scratch memory has grown.
  Call call = {.type = COTERIE_TYPE_U32,
               .reduction = COTERIE_REDUCTION_XOR,
               .count = 1000};
  const CheckedCall small(rank, call);
  call.count = 300'001;
  const CheckedCall large(rank, call);
  client::Device::Graph replay_small;
  client::Device::Graph replay_large;
  const auto for_small = Measure(rank, [&] {
    replay_small = rank.device().Capture([&] { small.Launch(); });
  });
  const auto for_large = Measure(rank, [&] {
    replay_large = rank.device().Capture([&] { large.Launch(); });
  });
  replay_large();
  replay_small();
  large.Verify();
  small.Verify();
  const auto again = Measure(rank, [&] { Check(rank, call); });
  if (!plain.has_value()) return;
  RequireEqual(plain->bytes, 0);
  RequireEqual(plain->nccl_initialized, 1);
  RequireEqual(plain->nccl_connected, 1);
  REQUIRE(for_small->bytes > 0 && for_small->bytes <= 2 << 20);
  RequireEqual(for_large->bytes, 32 << 20);
  RequireEqual(again->bytes, 0);
}

RANK_TEST(ACaptureOnOneRankGetsBulkMemoryForAll, DefersBulkMemory(target)) {
  rank.Rejoin({{"algorithm", "auto"}});
  const auto small = Measure(rank, [&] { MakeSmallCalls(rank); });
  CheckedCall checked(rank, {.count = kStagedCount});
  client::Device::Graph sum = [&] { checked.Launch(); };
  // The other ranks wait at a barrier meanwhile.
  const auto capture = Measure(rank, [&] {
    if (rank.index() == 1) sum = rank.device().Capture(sum);
  });
  const auto later = Measure(rank, [&] {
    for (int round = 0; round < 2; ++round) {
      sum();
      checked.Verify();
      checked.Refill();
    }
    Check(rank, {.operation = Operation::kSendRecv, .count = kStagedCount});
  });
  if (!small.has_value()) return;
  RequireEqual(small->bytes, 0);
  RequireEqual(capture->bytes > 0, rank.index() == 1);
  RequireEqual(later->bytes, 0);
}

RANK_TEST(ASendDeliversBeforeItsReceiverHasBulkMemory,
          DefersBulkMemory(target)) {
  rank.Rejoin();
  const Bytes message(20'000, 0x5a);
  const client::Device::Memory buffer = rank.Allocate(message.size());
  if (rank.index() == 2) {
    Write(rank, buffer.get(), message);
    client::Communicator_Send({.communicator = rank.communicator(),
                               .send = {buffer.get(), message.size()},
                               .count = message.size(),
                               .element_type = COTERIE_TYPE_U8,
                               .peer = 0,
                               .launch = rank.device().launch()});
    rank.device().Synchronize();
  }
  rank.Barrier();
  if (rank.index() == 0) {
    Write(rank, buffer.get(), Bytes(message.size()));
    client::Communicator_Recv({.communicator = rank.communicator(),
                               .recv = {buffer.get(), message.size()},
                               .count = message.size(),
                               .element_type = COTERIE_TYPE_U8,
                               .peer = 2,
                               .launch = rank.device().launch()});
    REQUIRE(Read(rank, buffer.get(), message.size()) == message);
  }
  rank.Barrier();
}

RANK_TEST(ALackOfBulkMemoryFailsEveryRank, DefersBulkMemory(target)) {
  if (rank.target().on_real_gpu()) throw Skip("only the fakes fail on request");
  for (const char* step : {"cuMemCreate", "cuMemImportFromShareableHandle"}) {
    rank.Rejoin(Patient());
    const CheckedCall checked(
        rank, {.operation = Operation::kSendRecv, .count = kStagedCount});
    const ScopedVariable fail("FAKE_CUDA_FAIL", step);
    RequireError(COTERIE_CODE_RESOURCE_EXHAUSTED, {"large calls", step}, [&] {
      checked.Launch();
      while (true) client::Clique_CheckHealth({.clique = rank.clique()});
    });
    rank.device().Synchronize();
    rank.Barrier();
  }
}

}  // namespace
}  // namespace coterie::test
