// What NCCL leaves to its caller: that the ranks make the same calls, and that
// in a graph it treats their buffers alike.
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/fake_control.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

bool CanUseNccl(const Target& target) {
  return HasThreeRanks(target) && target.may_use_nccl();
}

// Collective. On `cuda` too, NCCL will move all the data.
void RejoinOnNccl(Rank& rank, client::Options options = {}) {
  if (!rank.HasPath("nccl")) throw Skip("the clique does without NCCL");
  options.emplace_back("algorithm", "nccl");
  options.emplace_back("timeout", "20s");
  rank.Rejoin(options);
}

// Collective. No rank launches while another makes its graph, and none is
// refused because another's launch has already failed.
client::Device::Graph CaptureInStep(Rank& rank,
                                    const std::function<void()>& launch) {
  rank.Barrier();
  client::Device::Graph graph = rank.device().Capture(launch);
  rank.Barrier();
  return graph;
}

client::Error RequireDisagreement(Rank& rank,
                                  const std::vector<std::string>& sides) {
  rank.device().Synchronize();
  return RequireError(COTERIE_CODE_FAILED_PRECONDITION, sides,
                      [&] { AwaitFailure(rank.clique()); });
}

void RequireLaterCallOfAGroupIsShown(Rank& rank) {
  Check(rank, {.count = 5});
  const CheckedCall first(rank, {.count = 5});
  const CheckedCall second(
      rank, {.reduction = rank.index() == 2 ? COTERIE_REDUCTION_MAX
                                            : COTERIE_REDUCTION_SUM,
             .count = 5});
  const client::Device::Graph replay = CaptureInStep(rank, [&] {
    BeginGroup(rank);
    first.Launch();
    second.Launch();
    EndGroup(rank);
  });
  replay();
  RequireBlame(RequireDisagreement(rank, {"collective 3", "sum", "max"}), {2});
  second.VerifyPoisoned();
  rank.Barrier();
}

RANK_TEST(ChecksShowALaterCallOfAGroup, CanUseNccl(target)) {
  RejoinOnNccl(rank);
  RequireLaterCallOfAGroupIsShown(rank);
}

RANK_TEST(ChecksCrossMachinesUnasked, target.Name() == "nccl_processes_3") {
  RejoinOnNccl(rank, AcrossMachines(rank));
  RequireLaterCallOfAGroupIsShown(rank);
}

// NCCL sees no difference between these calls, so only the commit can.
RANK_TEST(ChecksPoisonWhatNcclFinishesAcrossMachines,
          target.Name() == "nccl_processes_3") {
  rank.Rejoin(AcrossMachines(rank, Patient()));
  Check(rank, {.operation = Operation::kAllGather, .count = 5});
  const CheckedCall checked(
      rank, {.operation = Operation::kAllGather,
             .type = rank.index() == 2 ? COTERIE_TYPE_U32 : COTERIE_TYPE_F32,
             .count = 5});
  const client::Device::Graph replay =
      CaptureInStep(rank, [&] { checked.Launch(); });
  replay();
  RequireBlame(RequireDisagreement(rank, {"collective 2", "f32", "u32"}), {2});
  checked.VerifyPoisoned();
  rank.Barrier();
}

// The headers of its transfers differ too, but they show only two ranks.
RANK_TEST(ChecksBlameTheOddRankOfAnUnevenAllToAll,
          target.Name() == "nccl_processes_3") {
  RejoinOnNccl(rank, AcrossMachines(rank));
  Check(rank, {.operation = Operation::kAllToAllV, .count = 60});
  const CheckedCall checked(
      rank, {.operation = Operation::kAllToAllV,
             .type = rank.index() == 2 ? COTERIE_TYPE_U32 : COTERIE_TYPE_F32,
             .count = 60});
  const client::Device::Graph replay =
      CaptureInStep(rank, [&] { checked.Launch(); });
  replay();
  RequireBlame(RequireDisagreement(rank, {"collective 2", "f32", "u32"}), {2});
  rank.Barrier();
}

// NCCL never ends these calls, and rank 1 never comes, so only the store can
// show the difference. It is too early to say which of the two is right.
RANK_TEST(ChecksEndAHangAcrossMachines, target.Name() == "nccl_processes_3") {
  rank.Rejoin(AcrossMachines(rank, Patient()));
  Check(rank, {.count = 5});
  const CheckedCall checked(rank, {.count = rank.index() == 2 ? 6U : 5U});
  const client::Device::Graph replay =
      CaptureInStep(rank, [&] { checked.Launch(); });
  if (rank.index() != 1) replay();
  RequireDisagreement(rank,
                      {"collective 2", "count 5", "count 6", "too few ranks"});
  if (rank.index() != 1) checked.VerifyPoisoned();
  rank.Barrier();
}

// The others stall for long enough to compare their calls through the store.
RANK_TEST(ChecksLetARankBeLateAcrossMachines,
          target.Name() == "nccl_processes_3") {
  rank.Rejoin(AcrossMachines(rank, Patient()));
  Check(rank, {.count = 5});
  if (rank.index() == 1) std::this_thread::sleep_for(std::chrono::seconds(2));
  Check(rank, {.count = 5});
  rank.Barrier();
  CheckHealth(rank.clique());
}

// One kernel moves the data, and one commits.
RANK_TEST(ChecksAddNoStepAcrossMachines, target.Name() == "nccl_processes_3") {
  if (rank.target().on_real_gpu()) throw Skip("only the emulated NCCL counts");
  RejoinOnNccl(rank, AcrossMachines(rank));
  const int before = COTERIE_FAKE(FakeNcclCountKernels)();
  Check(rank, {.count = 7});
  RequireEqual(COTERIE_FAKE(FakeNcclCountKernels)() - before, 2);
}

RANK_TEST(ChecksLeaveAGroupWhole, CanUseNccl(target) && target.processes) {
  if (rank.target().on_real_gpu()) throw Skip("only the emulated NCCL counts");
  RejoinOnNccl(rank);
  std::vector<CheckedCall> checked_calls;
  while (checked_calls.size() < 20)
    checked_calls.emplace_back(rank, Call{.count = 7});
  const int before = COTERIE_FAKE(FakeNcclCountKernels)();
  BeginGroup(rank);
  for (const CheckedCall& checked : checked_calls) checked.Launch();
  EndGroup(rank);
  RequireEqual(COTERIE_FAKE(FakeNcclCountKernels)() - before, 1);
  for (const CheckedCall& checked : checked_calls) checked.Verify();
}

// The two calls move the same bytes, so NCCL itself sees no difference.
RANK_TEST(ChecksCanBeTurnedOff, CanUseNccl(target) && !target.processes) {
  RejoinOnNccl(rank, {{"check_calls", "false"}});
  const CheckedCall checked(
      rank, {.operation = Operation::kAllGather,
             .type = rank.index() == 2 ? COTERIE_TYPE_U32 : COTERIE_TYPE_F32,
             .count = 5});
  checked.Launch();
  rank.device().Synchronize();
  rank.Barrier();
  CheckHealth(rank.clique());
}

// Above the size from which NCCL registers the buffers of a graph's transfers.
constexpr size_t kRegisteredCount = 300'000;

// While it lives, rank 0's checked calls lie in virtual memory and the others'
// do not.
class MixedAllocators {
 public:
  explicit MixedAllocators(Rank& rank) : buffer_(rank, 16 << 20) {
    if (rank.index() == 0) arena_.emplace(rank, buffer_.range);
  }

 private:
  SharedBuffer buffer_;
  std::optional<SymmetricArena> arena_;
};

RANK_TEST(CheckedCallsInAGraphMayMixAllocators, CanUseNccl(target)) {
  RejoinOnNccl(rank);
  const MixedAllocators mixed(rank);
  for (Call call : std::vector<Call>{
           {.operation = Operation::kSendRecv},
           {.operation = Operation::kAllToAll},
           {.operation = Operation::kAllToAllV},
           {.operation = Operation::kAllReduce},
           {.operation = Operation::kAllGather},
           {.operation = Operation::kAllGather, .in_place = true},
           {.operation = Operation::kAllGatherV},
           {.operation = Operation::kGather, .in_place = true},
           {.operation = Operation::kScatter},
           {.operation = Operation::kBroadcast},
           {.operation = Operation::kBroadcast, .in_place = true}}) {
    call.type = COTERIE_TYPE_U8;
    call.count = kRegisteredCount;
    Check(rank, call);
    CheckedCall checked(rank, call);
    const client::Device::Graph replay =
        CaptureInStep(rank, [&] { checked.Launch(); });
    for (int round = 0; round < 2; ++round) {
      replay();
      checked.Verify();
      checked.Refill();
    }
    rank.Barrier();
  }
}

// Afterwards the two ends have launched different numbers of transfers from the
// host, and must still be compared.
RANK_TEST(CheckedTransfersMayBeCapturedAtOneEnd, CanUseNccl(target)) {
  RejoinOnNccl(rank);
  const SharedBuffer buffer(rank, 16 << 20);
  const SymmetricArena virtual_memory(rank, buffer.range);
  Call call = {.operation = Operation::kSendRecv, .count = kRegisteredCount};
  Check(rank, call);
  CheckedCall checked(rank, call);
  client::Device::Graph exchange = CaptureInStep(rank, [&] {
    if (rank.index() == 0) checked.Launch();
  });
  for (int round = 0; round < 2; ++round) {
    rank.index() == 0 ? exchange() : checked.Launch();
    checked.Verify();
    checked.Refill();
  }

  call.type = rank.index() == 0 ? COTERIE_TYPE_U32 : COTERIE_TYPE_F32;
  const CheckedCall other_type(rank, call);
  rank.Barrier();
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"u32", "f32"}, [&] {
    other_type.Launch();
    AwaitFailure(rank.clique());
  });
  rank.device().Synchronize();
  rank.Barrier();
}

// Collective. Rank 0 captures `call`, and the other ranks make it eagerly.
void RequireOneCapturingRankIsRefused(Rank& rank, const Call& call) {
  Check(rank, call);
  const CheckedCall checked(rank, call);
  const client::Device::Graph replay = CaptureInStep(rank, [&] {
    if (rank.index() == 0) checked.Launch();
  });
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"registered by a graph"},
               [&] {
                 rank.index() == 0 ? replay() : checked.Launch();
                 AwaitFailure(rank.clique());
               });
  rank.device().Synchronize();
  rank.Barrier();
}

// No staging keeps such an NCCL from registering the captured end alone.
RANK_TEST(ChecksRefuseOneCapturedEndIfNcclRegistersAnyMemory,
          target.Name() == "nccl_processes_3") {
  const ScopedVariable legacy("NCCL_LEGACY_CUDA_REGISTER", "1");
  for (const Operation operation :
       {Operation::kSendRecv, Operation::kAllToAll}) {
    RejoinOnNccl(rank);
    RequireOneCapturingRankIsRefused(rank,
                                     {.operation = operation, .count = 10});
  }
}

// Symmetric buffers do not help, since it sends from its own scratch memory.
RANK_TEST(ChecksRefuseAnOrderedReductionThatOneRankHasCaptured,
          target.Name() == "nccl_processes_3") {
  RejoinOnNccl(rank, {{"reproducible", "true"}});
  const SharedBuffer buffer(rank, 2 << 20);
  const client::SymmetricMemory window =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  const SymmetricArena symmetric(rank, buffer.range);
  RequireOneCapturingRankIsRefused(rank, {.count = 10});
}

// The ranks must agree on a call's windows only if the call is symmetric, and
// even then not on an all-gather's input or a reduce-scatter's output.
RANK_TEST(CheckedCollectivesMayHaveSomeBuffersInAWindow,
          CanUseNccl(target) && !target.processes) {
  RejoinOnNccl(rank);
  constexpr size_t kHalf = 8 << 20;
  const SharedBuffer buffer(rank, 2 * kHalf);
  const client::SymmetricMemory window =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  // Of the three ranks, the first few have that buffer in the window.
  struct Case {
    Operation operation;
    int num_inputs;
    int num_outputs;
  };
  constexpr Case kCases[] = {
      {Operation::kAllGather, 1, 3},     {Operation::kAllGather, 1, 0},
      {Operation::kReduceScatter, 3, 1}, {Operation::kReduceScatter, 0, 1},
      {Operation::kAllReduce, 1, 0},     {Operation::kAllReduce, 0, 1},
      {Operation::kAllReduce, 3, 0}};
  for (const auto& [operation, num_inputs, num_outputs] : kCases) {
    for (const size_t size : {size_t{1} << 10, size_t{2} << 20}) {
      const size_t input_size = size * SendBlocks(operation, 3);
      const size_t output_size = size * RecvBlocks(operation, 3);
      const GuardedBuffer plain_input(rank, Bytes(input_size));
      const GuardedBuffer plain_output(rank, Bytes(output_size));
      const Coterie_Buffer input = rank.index() < num_inputs
                                       ? PartOf(buffer.range, 0, input_size)
                                       : plain_input.recv();
      const Coterie_Buffer output =
          rank.index() < num_outputs ? PartOf(buffer.range, kHalf, output_size)
                                     : plain_output.recv();
      Write(rank, input.data, Bytes(input_size, rank.index() + 1));
      Write(rank, output.data, Bytes(output_size));
      rank.Barrier();
      Submit(rank,
             {.operation = operation, .type = COTERIE_TYPE_U8, .count = size},
             {input.data, input.size}, output, rank.device().launch());
      Bytes expected;
      for (uint8_t block = 1; expected.size() < output_size; ++block)
        expected.insert(expected.end(), size,
                        Reduces(operation) ? 1 + 2 + 3 : block);
      REQUIRE(Read(rank, output.data, output_size) == expected);
      rank.Barrier();
    }
  }
}

// Each rank replays the graph of another size, as when they pick different
// batch sizes. Verifying a call also checks the bytes around its output.
RANK_TEST(ChecksKeepLongerCallsOutOfAShorterOutput, CanUseNccl(target)) {
  RejoinOnNccl(rank);
  const SharedBuffer buffer(rank, 64 << 20);
  const SymmetricArena virtual_memory(rank, buffer.range);
  Call call = {.operation = Operation::kAllGather, .count = 1 << 20};
  Check(rank, call);
  const CheckedCall longer(rank, call);
  call.count = 3 << 18;
  call.in_place = true;
  const CheckedCall shorter(rank, call);
  const client::Device::Graph replays[] = {
      CaptureInStep(rank, [&] { longer.Launch(); }),
      CaptureInStep(rank, [&] { shorter.Launch(); })};
  replays[rank.index() == 1]();
  RequireBlame(RequireDisagreement(rank, {"count 786432", "count 1048576"}),
               {1});
  (rank.index() == 1 ? shorter : longer).VerifyRightOrPoisoned();
  rank.Barrier();
}

// Rank 1 sends a short message and then a long one, and rank 0 expects the long
// one first. NCCL would hang, and peer has stripes that only the long one uses.
RANK_TEST(ChecksKeepALaterMessageOutOfAReceive,
          HasThreeRanks(target) && target.on_gpu()) {
  rank.Rejoin({{"timeout", "20s"}});
  constexpr size_t kLong = 200'000;
  const GuardedBuffer buffer(rank, Bytes(kLong, rank.index()));
  const auto transfer = [&](size_t count) {
    if (rank.index() == 0) {
      client::Communicator_Recv({.communicator = rank.communicator(),
                                 .recv = buffer.recv(),
                                 .count = kLong,
                                 .element_type = COTERIE_TYPE_U8,
                                 .peer = 1,
                                 .launch = rank.device().launch()});
    } else if (rank.index() == 1) {
      client::Communicator_Send({.communicator = rank.communicator(),
                                 .send = buffer.send(),
                                 .count = count,
                                 .element_type = COTERIE_TYPE_U8,
                                 .peer = 0,
                                 .launch = rank.device().launch()});
    }
  };
  transfer(kLong);
  rank.device().Synchronize();
  const client::Device::Graph replay = CaptureInStep(rank, [&] {
    if (rank.index() == 1) transfer(10);
    transfer(kLong);
  });
  if (rank.index() == 0) LetAWaitBegin();
  replay();
  RequireDisagreement(rank, {"count 10)", "count 200000)"});
  if (rank.index() == 0) buffer.RequireHolds(Bytes(kLong, 0xff));
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
