// Calls show by name in a profiler that takes NVTX ranges, as Nsight Systems
// does. Each test runs in a child, because NVTX looks for a profiler only once.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace coterie::test {
namespace {

using RangeNames = std::vector<std::string>;

// Runs `body` on two ranks under the fake profiler. Each rank must open and
// close the ranges `expected`, in any order.
void ExpectRanges(
    const std::string& backend, const RangeNames& expected,
    const std::function<void(const client::Client&, const client::Communicator&,
                             int rank)>& body) {
  const client::TemporaryDirectory folder;
  const std::string log = folder.path() + "/log";
  ChildProcess process([&] {
    // The tests' library path leads to the fakes.
    setenv("NVTX_INJECTION64_PATH", "libprofiler.so", 1);
    const client::Client client = client::MakeClient({{"backend", backend}});
    const client::Clique clique = client::MakeClique(client, 2);
    REQUIRE(std::freopen(log.c_str(), "w", stderr) != nullptr);
    REQUIRE(std::setvbuf(stderr, nullptr, _IONBF, 0) == 0);
    InParallel(2, [&](int rank) {
      body(client, client::GetCommunicator(clique, rank), rank);
    });
  });
  EXPECT_EQ(process.Wait(), 0);

  RangeNames lines;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  RangeNames wanted;
  for (const std::string& name : expected)
    wanted.insert(wanted.end(), {"push " + name, "push " + name, "pop", "pop"});
  std::ranges::sort(lines);
  std::ranges::sort(wanted);
  EXPECT_EQ(lines, wanted);
}

TEST(ProfileRanges, NameCollectivesAndTaggedTransfers) {
  ExpectRanges(
      "host", {"coterie::all_reduce", "coterie::send", "coterie::recv"},
      [](auto&, const client::Communicator& communicator, int rank) {
        int32_t value = 1;
        StartSum(communicator, &value);
        const auto send = Tagged::Send(communicator.get(), 1 - rank, 0);
        Tagged::Receive(communicator.get(), 1 - rank, 0).Expect();
        send.Await();
      });
}

TEST(ProfileRanges, NameSendsReceivesAndTheKindsOfCallInAGroup) {
  ExpectRanges(
      "host",
      {"coterie::send", "coterie::recv", "coterie::group(barrier, send, recv)"},
      [](auto&, const client::Communicator& owned, int rank) {
        Coterie_Communicator* const communicator = owned.get();
        int32_t words[2] = {};
        const auto transfer = [&](bool is_send) {
          if (is_send) {
            client::Communicator_Send({.communicator = communicator,
                                       .send = {&words[0], sizeof(int32_t)},
                                       .count = 1,
                                       .element_type = COTERIE_TYPE_S32,
                                       .peer = 1 - rank});
          } else {
            client::Communicator_Recv({.communicator = communicator,
                                       .recv = {&words[1], sizeof(int32_t)},
                                       .count = 1,
                                       .element_type = COTERIE_TYPE_S32,
                                       .peer = 1 - rank});
          }
        };
        transfer(/*is_send=*/rank == 0);
        transfer(/*is_send=*/rank == 1);
        client::Communicator_BeginGroup({.communicator = communicator});
        client::Communicator_Barrier({.communicator = communicator});
        client::Communicator_Barrier({.communicator = communicator});
        transfer(/*is_send=*/true);
        transfer(/*is_send=*/false);
        client::Communicator_EndGroup({.communicator = communicator});
      });
}

void MeetOnAStream(const client::Client& client,
                   const client::Communicator& communicator, int /*rank*/) {
  const client::Stream stream = client::MakeStream(client);
  client::Communicator_Barrier(
      {.communicator = communicator.get(), .launch = {.stream = stream.get()}});
  client::Stream_Synchronize({.stream = stream.get()});
}

TEST(ProfileRanges, CoverBothTheLaunchAndTheWorkOfACpuStream) {
  ExpectRanges("host", {"coterie::barrier", "coterie::barrier (on stream)"},
               MeetOnAStream);
}

TEST(ProfileRanges, CoverLaunchesOnAGpu) {
  ExpectRanges("peer", {"coterie::barrier"}, MeetOnAStream);
}

}  // namespace
}  // namespace coterie::test
