// What differs for CPU ranks across machines. Most other cases of this suite
// run across machines too.
#include <chrono>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "tests/conformance/call_lists.h"
#include "tests/conformance/sweep.h"
#include "tests/support/checked_call.h"
#include "tests/support/machines.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

constexpr size_t kOneMebibyte = size_t{1} << 20;

size_t ResidentBytes() {
  size_t num_pages = 0;
  std::ifstream("/proc/self/statm") >> num_pages >> num_pages;
  return num_pages * kPage;
}

size_t BytesSentByMachine() {
  size_t count = 0;
  std::ifstream("/sys/class/net/eth0/statistics/tx_bytes") >> count;
  return count;
}

void SumInPlace(const Rank& rank, std::vector<float>& values) {
  const size_t size = values.size() * sizeof(float);
  client::Communicator_AllReduce({.communicator = rank.communicator(),
                                  .send = {values.data(), size},
                                  .recv = {values.data(), size},
                                  .count = values.size(),
                                  .element_type = COTERIE_TYPE_F32});
}

// A running total of narrow floats is wider than its inputs, and only the last
// rank may round it or divide it.
RANK_TEST(RunningTotalsKeepTheBits, target.spans_machines()) {
  for (const char* algorithm : {"chain", "two_shot"}) {
    rank.Rejoin({{"algorithm", algorithm}});
    for (const Coterie_ElementType type :
         {COTERIE_TYPE_BF16, COTERIE_TYPE_F8E4M3FN, COTERIE_TYPE_F32}) {
      Check(rank, {.type = type,
                   .reduction = COTERIE_REDUCTION_AVERAGE,
                   .count = size_t{rank.size() > 8 ? 20'011U : 150'001U}});
      RequireEqual(rank.LastAlgorithm(), Cat("network/", algorithm));
    }
    for (const int root : {0, rank.size() / 2, rank.size() - 1})
      Check(rank,
            {.operation = Operation::kReduce, .count = 70'001, .root = root});
    Check(rank, {.operation = Operation::kReduceScatter,
                 .count = size_t{300'001} / rank.size(),
                 .in_place = true});
  }
}

RANK_TEST(EachMachineSendsAboutTwoCopiesOfALargeSum,
          target.spans_machines() && target.num_ranks > 3) {
  if (!HasNamespaces()) throw Skip("only namespaces count a machine's bytes");
  std::vector<float> values(4 * kOneMebibyte / sizeof(float), 1);
  rank.Barrier();
  const size_t before = BytesSentByMachine();
  rank.Barrier();
  SumInPlace(rank, values);
  rank.Barrier();
  const size_t sent = BytesSentByMachine() - before;
  REQUIRE(values == std::vector<float>(values.size(), rank.size()));
  // The first and the last machine send one copy. TCP adds a little.
  REQUIRE(sent >= 4 * kOneMebibyte && sent <= 10 * kOneMebibyte);
}

RANK_TEST(StagingDoesNotGrowWithTheMessage,
          target.machines == "aab" && !kSanitized) {
  std::vector<float> values(96 * kOneMebibyte / sizeof(float), 1);
  const size_t size = values.size() * sizeof(float);
  const size_t before = ResidentBytes();
  client::Event event;
  if (rank.index() == 0) {
    Coterie_Event* started = nullptr;
    client::Communicator_Send(
        {.communicator = rank.communicator(),
         .send = {values.data(), size},
         .count = values.size(),
         .element_type = COTERIE_TYPE_F32,
         .peer = 2,
         .launch = {.stream = rank.side_stream(), .event = &started}});
    event.reset(started);
    // The receiver has not begun, and so holds this send back.
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, [&] {
      client::Event_Await({.event = started, .timeout_ms = 300});
    });
  }
  rank.Barrier();
  if (rank.index() == 0) client::Event_Await({.event = event.get()});
  if (rank.index() == 2) {
    client::Communicator_Recv({.communicator = rank.communicator(),
                               .recv = {values.data(), size},
                               .count = values.size(),
                               .element_type = COTERIE_TYPE_F32,
                               .peer = 0});
  }
  SumInPlace(rank, values);
  REQUIRE(values.front() == 3 && values.back() == 3);
  REQUIRE(ResidentBytes() < before + 24 * kOneMebibyte);
}

RANK_TEST(SymmetricMemoryReachesOnlyItsOwnMachine, target.machines == "aab") {
  const SharedBuffer buffer(rank, kPage);
  const client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  *static_cast<int*>(buffer.range.data) = 100 + rank.index();
  rank.Barrier();
  const std::string& machines = rank.target().machines;
  for (int peer = 0; peer < rank.size(); ++peer) {
    const void* address = ArgumentOf(memory).peer_addresses[peer];
    RequireEqual(address != nullptr, machines[peer] == machines[rank.index()]);
    if (address != nullptr)
      RequireEqual(*static_cast<const int*>(address), 100 + peer);
  }
  rank.Barrier();
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"all on one machine"}, [&] {
    const Coterie_DeviceRequirements requirements = Barriers(1);
    client::DeviceCommunicator_Create(
        {.communicator = rank.communicator(), .requirements = &requirements});
  });
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"needs one machine"},
               [&] { MakeMultimem(rank, {.range = buffer.range}); });
}

}  // namespace
}  // namespace coterie::test
