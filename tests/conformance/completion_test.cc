// The ways to continue after asynchronous work: a stream's callbacks, waiters
// that run the work, callbacks that may wait, and interrupted waits.
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace coterie::test {
namespace {

bool IsOneHostRank(const Target& target) {
  return target.Name() == "host_threads_1";
}

// These two run `body` once, and then destroy it.
client::Event CallOn(Coterie_Stream* stream, std::function<void()> body) {
  Coterie_Event* event = nullptr;
  client::Stream_AddCallback(
      {.stream = stream,
       .callback = [](void* user_arg) -> Coterie_Error* {
         (*std::unique_ptr<std::function<void()>>(
             static_cast<std::function<void()>*>(user_arg)))();
         return nullptr;
       },
       .user_arg = new std::function(std::move(body)),
       .event = &event});
  return client::Event(event);
}

void WhenReady(const client::Event& event, std::function<void()> body,
               bool may_wait = true) {
  client::Event_OnReady(
      {.event = event.get(),
       .callback =
           [](Coterie_Error* error, void* user_arg) {
             client::Error_Destroy({.error = error});
             (*std::unique_ptr<std::function<void()>>(
                 static_cast<std::function<void()>*>(user_arg)))();
           },
       .user_arg = new std::function(std::move(body)),
       .may_wait = may_wait});
}

void AwaitOrRun(const client::Event& event) {
  client::Event_Await({.event = event.get(), .may_run_work = true});
}

client::Event StartSumOf(int32_t& value, Coterie_Communicator* communicator,
                         Coterie_Stream* stream) {
  Coterie_Event* event = nullptr;
  client::Communicator_AllReduce(
      {.communicator = communicator,
       .send = {&value, sizeof value},
       .recv = {&value, sizeof value},
       .count = 1,
       .element_type = COTERIE_TYPE_S32,
       .launch = {.stream = stream, .event = &event}});
  return client::Event(event);
}

RANK_TEST(CallbacksKeepTheStreamsOrderWhoeverRunsThem,
          !target.on_gpu() && IsRepresentative(target)) {
  Coterie_Stream* const stream = rank.side_stream();
  for (int step = 0; step < 60; ++step) {
    int32_t value = 0;
    CallOn(stream, [&] { value = step; });
    StartSumOf(value, rank.communicator(), stream);
    CallOn(stream, [&] { ++value; });
    const client::Event last = StartSumOf(value, rank.communicator(), stream);
    int32_t other = 1;
    switch ((step / 4 + rank.index()) % 4) {
      case 0:
        AwaitOrRun(last);
        break;
      case 1:
        client::Event_Await({.event = last.get()});
        break;
      case 2:
        client::Stream_Synchronize({.stream = stream});
        break;
      default:  // Only the blocking call waits.
        break;
    }
    StartSumOf(other, rank.communicator(), nullptr);
    RequireEqual(value, (step * rank.size() + 1) * rank.size());
    RequireEqual(other, rank.size());
  }
}

RANK_TEST(ACallbacksErrorIsOnlyItsEvents, IsOneHostRank(target)) {
  Coterie_Event* event = nullptr;
  client::Stream_AddCallback(
      {.stream = rank.side_stream(),
       .callback =
           [](void*) {
             return client::Error_Create(
                        {.code = COTERIE_CODE_DATA_LOSS, .message = "torn"})
                 .error;
           },
       .event = &event});
  const client::Event failed(event);
  AwaitOrRun(CallOn(rank.side_stream(), [] {}));
  RequireError(COTERIE_CODE_DATA_LOSS, {"torn"}, [&] { AwaitOrRun(failed); });
  RequireError(kInvalid, {"callback"}, [&] {
    client::Stream_AddCallback({.stream = rank.side_stream()});
  });
}

// The stream's thread may come first, so each way is tried until it works.
RANK_TEST(AWaiterRunsTheWorkAsTheStreamWould, IsOneHostRank(target)) {
  for (const bool makes_blocking_call : {false, true}) {
    Eventually([&] {
      std::thread::id runner;
      int rounding = 0;
      std::atomic<std::thread::id> notified_on;
      int32_t value = 1;
      std::fesetround(FE_UPWARD);
      const client::Event event = CallOn(rank.side_stream(), [&] {
        runner = std::this_thread::get_id();
        const volatile float tiny = 1e-20F;
        rounding = 1 + tiny > 1 ? FE_UPWARD : FE_TONEAREST;
      });
      WhenReady(
          event, [&] { notified_on = std::this_thread::get_id(); },
          /*may_wait=*/false);
      if (makes_blocking_call) {
        StartSumOf(value, rank.communicator(), rank.side_stream());
        StartSumOf(value, rank.communicator(), nullptr);
      } else {
        AwaitOrRun(event);
      }
      RequireEqual(std::fegetround(), FE_UPWARD);
      std::fesetround(FE_TONEAREST);
      RequireEqual(rounding, FE_TONEAREST);
      Eventually([&] { return notified_on.load() != std::thread::id(); });
      if (runner != std::this_thread::get_id()) return false;
      // The waiter may hold a lock that the event's callback needs.
      REQUIRE(notified_on.load() != runner);
      return true;
    });
  }
  // Work that no waiter comes for still runs.
  std::atomic<bool> has_run = false;
  CallOn(rank.side_stream(), [&] { has_run = true; });
  Eventually([&] { return has_run.load(); });
}

RANK_TEST(ContinuationsRunInOrderOnAnotherThread, HasThreeRanks(target)) {
  constexpr int kNumCalls = 8;
  std::list<CheckedCall> calls;
  for (int i = 0; i < kNumCalls; ++i)
    calls.emplace_back(rank, Call{.count = 9});
  rank.Barrier();
  const std::thread::id caller = std::this_thread::get_id();
  std::vector<client::Event> events;
  events.reserve(kNumCalls);
  std::vector<int> order;
  std::atomic<int> num_ended = 0;
  for (const CheckedCall& call : calls) {
    const int index = static_cast<int>(events.size());
    Coterie_Event* const event =
        events
            .emplace_back(call.LaunchWithEvent({.stream = rank.side_stream()}))
            .get();
    WhenReady(events.back(), [&, index, event] {
      client::Event_Await({.event = event});
      if (std::this_thread::get_id() != caller) order.push_back(index);
      ++num_ended;
    });
  }
  Eventually([&] { return num_ended == kNumCalls; });
  std::vector<int> expected(kNumCalls);
  std::iota(expected.begin(), expected.end(), 0);
  REQUIRE(order == expected);
  for (const CheckedCall& call : calls) call.Verify();
}

// Two clients, whose callbacks are independent, sit out the second together.
RANK_TEST(OnlyAContinuationOutsideThePluginIsOvertaken, IsOneHostRank(target)) {
  const OwnClique own(rank);
  const Tagged awaited = Tagged::Receive(own.communicator.get(), 0, 1);
  const Tagged inside = Tagged::Send(own.communicator.get(), 0, 0);
  std::atomic<int> num_inside_ended = 0;
  WhenReady(inside.event, [&] {
    awaited.Await();
    ++num_inside_ended;
  });
  WhenReady(inside.event, [&] { ++num_inside_ended; });

  const client::Event outside = CallOn(rank.side_stream(), [] {});
  std::atomic<int> num_outside_ended = 0;
  WhenReady(outside, [&] {
    Eventually([&] { return num_outside_ended == 1; });
    ++num_outside_ended;
  });
  WhenReady(outside, [&] { ++num_outside_ended; });
  Eventually([&] { return num_outside_ended == 2; });

  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  RequireEqual(num_inside_ended.load(), 0);
  Tagged::Send(own.communicator.get(), 0, 1).Await();
  Eventually([&] { return num_inside_ended == 2; });
}

// Two ranks of one client, which interrupts a wait when it is asked twice.
struct InterruptingPair {
  InterruptingPair() {
    const Coterie_Option host = {"backend", "host"};
    const auto on_wait = [](void* user_arg) {
      auto& self = *static_cast<InterruptingPair*>(user_arg);
      if (std::this_thread::get_id() != self.owner) self.is_misplaced = true;
      return ++self.num_asked % 2 == 0;
    };
    client.reset(client::Client_Create({.options = &host,
                                        .num_options = 1,
                                        .on_wait = on_wait,
                                        .on_wait_user_arg = this})
                     .client);
    clique = client::MakeClique(client, 2);
    first = client::GetCommunicator(clique, 0);
    second = client::GetCommunicator(clique, 1);
    stream = client::MakeStream(client);
  }

  bool IsCancelled() const {
    return client::Clique_IsCancelled({.clique = clique.get()}).is_cancelled;
  }

  const std::thread::id owner = std::this_thread::get_id();
  std::atomic<int> num_asked = 0;
  std::atomic<bool> is_misplaced = false;
  client::Client client;
  client::Clique clique;
  client::Communicator first;
  client::Communicator second;
  client::Stream stream;
};

RANK_TEST(AnInterruptedWaitLetsItsWorkGoOn, IsOneHostRank(target)) {
  static_cast<void>(rank);
  const InterruptingPair pair;
  int32_t values[] = {1, 2};
  const client::Event sum =
      StartSumOf(values[0], pair.first.get(), pair.stream.get());
  const Tagged receive = Tagged::Receive(pair.first.get(), 1, 0);
  for (const std::function<void()>& wait : std::vector<std::function<void()>>{
           [&] { client::Event_Await({.event = sum.get()}); },
           [&] { client::Stream_Synchronize({.stream = pair.stream.get()}); },
           [&] { receive.Await(); }})
    RequireError(COTERIE_CODE_CANCELLED, {"interrupted"}, wait);
  RequireEqual(pair.num_asked.load(), 6);
  REQUIRE(!pair.is_misplaced && !pair.IsCancelled());

  const client::Stream other = client::MakeStream(pair.client);
  const client::Event other_sum =
      StartSumOf(values[1], pair.second.get(), other.get());
  const Tagged send = Tagged::Send(pair.second.get(), 0, 0);
  for (const client::Event* event : {&sum, &other_sum, &receive.event}) {
    Eventually([&] {
      return client::Event_IsReady({.event = event->get()}).is_ready;
    });
  }
  receive.Expect();
  RequireEqual(values[0], 3);
}

RANK_TEST(AnInterruptedCallCancelsItsClique, IsOneHostRank(target)) {
  static_cast<void>(rank);
  int32_t value = 1;
  for (const bool follows_queued_call : {false, true}) {
    const InterruptingPair pair;
    if (follows_queued_call)
      StartSumOf(value, pair.first.get(), pair.stream.get());
    RequireBlame(
        RequireError(COTERIE_CODE_CANCELLED, {"interrupted"},
                     [&] { StartSumOf(value, pair.first.get(), nullptr); }),
        {0});
    REQUIRE(pair.IsCancelled() && !pair.is_misplaced);
  }
  // A waiter cancels the clique only if it was running the call itself.
  Eventually([&] {
    const InterruptingPair pair;
    value = 1;
    AwaitOrRun(CallOn(pair.stream.get(), [] {}));
    const client::Event sum =
        StartSumOf(value, pair.first.get(), pair.stream.get());
    RequireError(COTERIE_CODE_CANCELLED, {"interrupted"},
                 [&] { AwaitOrRun(sum); });
    const bool was_cancelled = pair.IsCancelled();
    client::Clique_Cancel({.clique = pair.clique.get()});
    Eventually(
        [&] { return client::Event_IsReady({.event = sum.get()}).is_ready; });
    RequireEqual(value, -1);
    return was_cancelled;
  });
}

}  // namespace
}  // namespace coterie::test
