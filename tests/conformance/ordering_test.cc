// When work runs and when it has finished: streams, events and graphs.
#include <array>
#include <chrono>
#include <cstddef>
#include <future>
#include <thread>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/reference.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Counts that take different algorithms.
constexpr std::array<size_t, 3> kCounts = {3, 2053, 40'009};

// A shared GPU has too few hardware queues for many ranks with several streams.
bool CanAddStreams(const Target& target) {
  return !target.on_gpu() || target.num_ranks <= 3;
}

bool IsReady(const client::Event& event) {
  return client::Event_IsReady({.event = event.get()}).is_ready;
}

std::future<void> WhenReady(const client::Event& event) {
  auto* promise = new std::promise<void>;
  std::future<void> future = promise->get_future();
  const auto callback = [](Coterie_Error* error, void* user_arg) {
    auto* ready = static_cast<std::promise<void>*>(user_arg);
    if (error == nullptr) {
      ready->set_value();
    } else {
      ready->set_exception(std::make_exception_ptr(client::TakeError(error)));
    }
    delete ready;
  };
  client::Event_OnReady(
      {.event = event.get(), .callback = callback, .user_arg = promise});
  return future;
}

bool HasRun(const std::future<void>& callback) {
  return callback.wait_for(std::chrono::seconds(0)) ==
         std::future_status::ready;
}

// Verify does not wait for a stream of the plugin's, so in the tests that use
// one, only the event or the synchronization can make the output right.
RANK_TEST(AnEventMeansFinished, CanAddStreams(target)) {
  Coterie_Stream* stream = rank.side_stream();
  const Coterie_Launch launch = {.stream = stream};
  for (const Operation operation : kAllOperations) {
    CheckedCall checked(rank, {.operation = operation, .count = kCounts[1]});
    client::Event event = checked.LaunchWithEvent(launch);
    client::Event_Await({.event = event.get()});
    checked.Verify();

    checked.Refill();
    event = checked.LaunchWithEvent(launch);
    while (!IsReady(event)) std::this_thread::yield();
    checked.Verify();

    checked.Refill();
    // The event is destroyed at once, which leaves its callback alone.
    std::future<void> callback = WhenReady(checked.LaunchWithEvent(launch));
    callback.get();
    checked.Verify();
  }
}

RANK_TEST(AReadyEventCallsBackAtOnce, kEveryTarget) {
  const CheckedCall checked(rank, {.count = 3});
  const client::Event event = checked.LaunchWithEvent(rank.device().launch());
  client::Event_Await({.event = event.get()});
  REQUIRE(IsReady(event));
  REQUIRE(HasRun(WhenReady(event)));
  checked.Verify();
}

// Threads that share a GPU share that stream, and would wait for each other.
RANK_TEST(NoStreamMeansTheDefaultStream,
          target.on_gpu() && (target.processes || target.num_ranks == 1)) {
  const CheckedCall checked(rank, {.count = kCounts[1]});
  client::Event_Await({.event = checked.LaunchWithEvent({}).get()});
  checked.Verify();
}

RANK_TEST(WorkIsPendingUntilTheLastRankArrives,
          CanAddStreams(target) && target.num_ranks > 1) {
  Coterie_Stream* stream = rank.side_stream();
  // NCCL connects ranks during the first call of a kind, which then blocks.
  Check(rank, {.count = 3});
  const CheckedCall checked(rank, {.count = 3});
  const bool is_last = rank.index() == rank.size() - 1;
  if (is_last) rank.Barrier();
  const client::Event event = checked.LaunchWithEvent({.stream = stream});
  std::future<void> callback = WhenReady(event);
  if (!is_last) {
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, [&] {
      client::Event_Await({.event = event.get(), .timeout_ms = 1});
    });
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, [&] {
      client::Stream_Synchronize({.stream = stream, .timeout_ms = 1});
    });
    REQUIRE(!IsReady(event));
    REQUIRE(!HasRun(callback));
    rank.Barrier();
  }
  client::Event_Await({.event = event.get()});
  callback.get();
  checked.Verify();
}

RANK_TEST(AStreamQueuesManyCalls, CanAddStreams(target)) {
  Coterie_Stream* stream = rank.side_stream();
  std::vector<CheckedCall> checked_calls;
  for (const size_t count : kCounts) {
    for (const Operation operation : kAllOperations) {
      checked_calls.emplace_back(rank,
                                 Call{.operation = operation, .count = count});
    }
  }
  for (const CheckedCall& checked : checked_calls)
    checked.Launch({.stream = stream});
  client::Stream_Synchronize({.stream = stream});
  for (const CheckedCall& checked : checked_calls) checked.Verify();
}

RANK_TEST(CallsKeepTheirOrderAcrossStreams, CanAddStreams(target)) {
  const auto launches =
      std::to_array<Coterie_Launch>({{.stream = rank.side_stream(0)},
                                     {.stream = rank.side_stream(1)},
                                     rank.device().launch()});
  const Call call = {.type = COTERIE_TYPE_U32, .count = kCounts[2]};
  const Inputs inputs = {.type = call.type,
                         .count = call.count,
                         .seed = rank.NextSeed(),
                         .num_ranks = rank.size()};

  // Each call sums the output of the one before.
  std::vector<GuardedBuffer> chain;
  chain.emplace_back(rank, inputs.Of(rank.index()));
  Bytes expected = inputs.Reduced();
  chain.emplace_back(rank, Poison(expected));
  while (chain.size() <= 2 * launches.size()) {
    expected = Reduce(TypeOf(call.type), call.reduction,
                      std::vector(rank.size(), expected));
    chain.emplace_back(rank, Poison(expected));
  }
  for (size_t i = 0; i + 1 < chain.size(); ++i) {
    Submit(rank, call, chain[i].send(), chain[i + 1].recv(),
           launches[i % launches.size()]);
  }
  // The last call is on the rank's own stream.
  chain.back().RequireHolds(expected);
}

// A rank that runs ahead must not overwrite what a slow one has yet to read.
RANK_TEST(SkewedRanksGetFreshData, target.num_ranks > 1) {
  const std::vector<Operation>& operations = kAllOperations;
  const int rounds = rank.target().on_gpu() ? 4 : 12;
  for (int round = 0; round < rounds; ++round) {
    std::vector<CheckedCall> burst;
    while (burst.size() < 6) {
      burst.emplace_back(
          rank,
          Call{.operation = operations[rank.NextSeed() % operations.size()],
               .count = kCounts[rank.NextSeed() % kCounts.size()],
               .root = round % rank.size()});
    }
    for (const CheckedCall& checked : burst) {
      if (Hash(rank.NextSeed(), rank.index()) % 4 == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(300));
      }
      checked.Launch();
    }
    for (const CheckedCall& checked : burst) checked.Verify();
  }
}

// Small calls back to back are where flags race. It takes real GPUs, and best
// several, to reorder them.
RANK_TEST(ALongRunOfSkewedSmallSumsIsRight,
          IsRepresentative(target) && target.num_ranks > 1 &&
              !target.processes && target.backend != "nccl") {
  const int rounds = rank.target().on_real_gpu() ? 250
                     : rank.target().on_gpu()    ? 2
                                                 : 20;
  std::vector<CheckedCall> burst;
  while (burst.size() < 8)
    burst.emplace_back(rank, Call{.type = COTERIE_TYPE_F16, .count = 4096});
  for (int round = 0; round < rounds; ++round) {
    for (const CheckedCall& checked : burst) {
      if (Hash(rank.NextSeed(), rank.index()) % 8 == 0)
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      checked.Launch();
    }
    for (CheckedCall& checked : burst) {
      checked.Verify();
      checked.Refill();
    }
  }
}

// Making and destroying a graph may wait for the whole device, hence the
// barriers around both.
RANK_TEST(GraphsReplayBetweenEagerCalls, target.on_gpu()) {
  std::vector<CheckedCall> checked_calls;
  checked_calls.emplace_back(rank, Call{.count = kCounts[0]});
  checked_calls.emplace_back(rank, Call{.count = kCounts[2]});
  for (const Operation operation : kAllOperations) {
    checked_calls.emplace_back(
        rank, Call{.operation = operation, .count = kCounts[1]});
  }
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture([&] {
    for (const CheckedCall& checked : checked_calls) checked.Launch();
  });
  for (const CheckedCall& checked : checked_calls) checked.VerifyUntouched();
  rank.Barrier();

  for (int round = 0; round < 3; ++round) {
    replay();
    for (const CheckedCall& checked : checked_calls) checked.Verify();
    // None, one, then two: a captured round number would be off either way.
    for (int i = 0; i < round; ++i) Check(rank, {.count = kCounts[i]});
    for (CheckedCall& checked : checked_calls) checked.Refill();
  }
  rank.Barrier();
}

RANK_TEST(CaptureRefusesEventsAndGoesOn, target.on_gpu()) {
  const CheckedCall checked(rank, {.count = 3});
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture([&] {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"event"},
                 [&] { checked.LaunchWithEvent(rank.device().launch()); });
    checked.Launch();
  });
  rank.Barrier();
  replay();
  checked.Verify();
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
