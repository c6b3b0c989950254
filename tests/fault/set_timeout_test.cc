// Clique_SetTimeout. Most cliques here start with a timeout that never runs
// out, so a wait that ignored the new timeout would hang its test.
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <thread>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/kernels/exchange.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

constexpr int64_t kHourInMs = 3'600'000;

void SetTimeout(Coterie_Clique* clique, int64_t timeout_ms) {
  client::Clique_SetTimeout({.clique = clique, .timeout_ms = timeout_ms});
}

int64_t TimeoutOf(Coterie_Clique* clique) {
  return client::Clique_GetInfo({.clique = clique}).timeout_ms;
}

// Collective. Threads share a clique, so none may be in a call meanwhile.
void SetTimeoutOfAll(const Rank& rank, int64_t timeout_ms) {
  rank.Barrier();
  SetTimeout(rank.clique(), timeout_ms);
  rank.Barrier();
}

bool IsThreeThreads(const Target& target) {
  return HasThreeRanks(target) && !target.processes;
}

client::Error RequireRunsOut(const std::string& waited,
                             const std::function<void()>& call,
                             Location location = Location::current()) {
  return RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {waited}, call, location);
}

RANK_TEST(SetTimeoutHasTheRangeOfTheOption, IsLoneHost(target)) {
  rank.Rejoin({{"timeout", "7s"}});
  constexpr int64_t kYear = 8760 * kHourInMs;
  for (const int64_t bad : {std::numeric_limits<int64_t>::min(), int64_t{0},
                            kYear + 1, std::numeric_limits<int64_t>::max()}) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT,
                 {"timeout_ms is " + std::to_string(bad), "8760h"},
                 [&] { SetTimeout(rank.clique(), bad); });
    RequireEqual(TimeoutOf(rank.clique()), int64_t{7000});
  }
  for (const int64_t good : {int64_t{1}, kYear}) {
    SetTimeout(rank.clique(), good);
    RequireEqual(TimeoutOf(rank.clique()), good);
  }
}

// The first call outlasts both later timeouts, and the second is still queued
// when the timeout changes again.
RANK_TEST(EachCallKeepsTheTimeoutOfItsLaunch, HasThreeRanks(target)) {
  rank.Rejoin(Patient());
  const CheckedCall checked(rank, {.count = 10});
  checked.Launch();
  checked.Verify();
  const Coterie_Launch launch = {.stream = rank.side_stream()};
  SetTimeoutOfAll(rank, 1);
  SetTimeoutOfAll(rank, kHourInMs);
  if (!IsAbsent(rank.index())) checked.Launch(launch);
  SetTimeoutOfAll(rank, 300);
  if (!IsAbsent(rank.index())) checked.Launch(launch);
  SetTimeoutOfAll(rank, 20);
  if (IsAbsent(rank.index())) {
    std::this_thread::sleep_for(std::chrono::milliseconds(450));
    CheckHealth(rank.clique());
    SetTimeout(rank.clique(), 2 * kHourInMs);
    checked.Launch(launch);
  }
  RequireRunsOut("waited 300ms", [&] { AwaitFailure(rank.clique()); });
  client::Stream_Synchronize({.stream = rank.side_stream()});
}

// The absent rank has just waited for the others, under its own long timeout.
// That wait is over, so the ranks are not in a deadlock.
RANK_TEST(AShortTimeoutBlamesARankWithALongTimeout,
          IsThreeThreads(target) && target.backend == "peer") {
  const OwnClique own(rank);
  const Sum sum(rank, own.clique.get());
  rank.Barrier();
  if (!IsAbsent(rank.index())) LetAWaitBegin();
  sum.Finish();
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    SetTimeout(own.clique.get(), 600);
    RequireBlame(RequireRunsOut("waited 600ms", [&] { sum.Finish(); }),
                 AbsentRanks(rank.size()));
  }
  rank.Barrier();
}

// On `cuda`, the call goes to NCCL while `peer` compares the signatures.
RANK_TEST(AReplayKeepsTheTimeoutOfItsCapture,
          IsThreeThreads(target) && target.on_gpu()) {
  client::Options options = Patient();
  if (rank.HasPath("nccl")) options.emplace_back("algorithm", "nccl");
  rank.Rejoin(options);
  const CheckedCall checked(rank, {.count = 10});
  checked.Launch();
  checked.Verify();
  SetTimeoutOfAll(rank, 900);
  const client::Device::Graph replay =
      rank.device().Capture([&] { checked.Launch(); });
  SetTimeoutOfAll(rank, kHourInMs);
  checked.Launch();
  checked.Verify();
  rank.Barrier();
  if (!IsAbsent(rank.index())) replay();
  RequireRunsOut("waited 900ms", [&] { AwaitFailure(rank.clique()); });
  checked.VerifyRightOrPoisoned();
}

RANK_TEST(ATaggedTransferKeepsTheTimeoutOfItsStart,
          target.Name() == "host_threads_3") {
  rank.Rejoin(Patient());
  if (rank.index() != 0) return;
  int32_t word = 0;
  SetTimeout(rank.clique(), 100);
  const client::Event received(
      client::Communicator_RecvTagged({.communicator = rank.communicator(),
                                       .recv = {&word, sizeof word},
                                       .count = 1,
                                       .element_type = COTERIE_TYPE_S32,
                                       .peer = 1})
          .event);
  SetTimeout(rank.clique(), kHourInMs);
  RequireRunsOut("waited 100ms",
                 [&] { client::Event_Await({.event = received.get()}); });
}

RANK_TEST(ARegistrationTakesTheNewTimeout, IsThreeThreads(target)) {
  rank.Rejoin(Patient());
  const SharedBuffer buffer(rank, kPage);
  const auto registration = [&] {
    MakeSymmetricMemory(rank, {.range = buffer.range});
  };
  registration();
  SetTimeoutOfAll(rank, 100);
  if (!IsAbsent(rank.index())) RequireRunsOut("waited 100ms", registration);
  rank.Barrier();
}

RANK_TEST(ADeviceCommunicatorKeepsTheTimeoutOfItsCreation,
          IsThreeThreads(target) && !target.may_use_nccl()) {
  rank.Rejoin(Patient());
  SetTimeoutOfAll(rank, 900);
  const Exchange exchange(rank);
  SetTimeoutOfAll(rank, kHourInMs);
  if (!IsAbsent(rank.index())) {
    exchange.Launch({});
    exchange.Verify(/*rounds=*/0, /*failures=*/1);
    RequireRunsOut("waited 900ms in a kernel's barrier;",
                   [&] { CheckHealth(rank.clique()); });
  }
  rank.Barrier();
}

RANK_TEST(NewCliquesInheritEachMembersTimeout, IsThreeThreads(target)) {
  const OwnClique parent(rank);
  const int64_t own = kHourInMs + rank.index();
  SetTimeout(parent.clique.get(), own);
  const auto children = Split(parent.clique.get(), {{AllDevices(rank)}});
  RequireSums(rank, children[0]);
  SetTimeout(parent.clique.get(), 2 * own);
  RequireEqual(TimeoutOf(children[0].get()), own);
  rank.Barrier();
  RequireEqual(TimeoutOf(Regroup(parent.clique.get()).get()), 2 * own);
}

RANK_TEST(ASplitAndARegroupingTakeTheNewTimeout,
          target.Name() == "host_threads_3") {
  const client::Client client = rank.MakeClient(Patient());
  const client::Clique clique = Form(rank, client);
  if (rank.index() == 0) {
    SetTimeout(clique.get(), 300);
    RequireRunsOut("waited 300ms",
                   [&] { Split(clique.get(), {{AllDevices(rank)}}); });
    REQUIRE(DevicesOf(Regroup(clique.get())) == Devices{0});
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
