// Tagged transfers: how they match, and that they move whatever a rank is
// doing.
#include "tests/support/tagged.h"

#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

bool HasTags(const Target& target) {
  return !target.on_gpu() && IsRepresentative(target);
}

// A lone rank is its own neighbour.
int NextRank(const Rank& rank) { return (rank.index() + 1) % rank.size(); }
int PreviousRank(const Rank& rank) {
  return (rank.index() + rank.size() - 1) % rank.size();
}

void AwaitEach(const std::vector<Tagged>& transfers) {
  for (const Tagged& transfer : transfers) transfer.Await();
}

RANK_TEST(TaggedMessagesOfEverySizeArrive, HasTags(target)) {
  // The counts lie around a cache line, a part, the eager limit and the ring.
  for (const size_t count :
       {0, 1, 8, 9, 4096, 4097, 8191, 8192, 8193, 12288, 32768, 300'001}) {
    for (const bool receives_first : {false, true}) {
      Tagged receive;
      const auto post = [&] {
        receive =
            Tagged::Receive(rank.communicator(), PreviousRank(rank), -7, count);
      };
      if (receives_first) post();
      rank.Barrier();
      const Tagged send = Tagged::Send(rank.communicator(), NextRank(rank), -7,
                                       count, 1000 * rank.index());
      rank.Barrier();
      if (!receives_first) post();
      receive.Expect(1000 * PreviousRank(rank));
      RequireEqual(receive.Source(), PreviousRank(rank));
      send.Await();
    }
  }
}

RANK_TEST(TagsMatchInAnyOrderAndEachKeepsItsOwn, HasTags(target)) {
  const std::vector<int64_t> tags = {INT64_MIN, 0, 1, int64_t{1} << 32};
  const std::vector<size_t> counts = {kLongCount, kShortCount, 9000,
                                      9000,       5,           5};
  const auto first_of = [](size_t tag, size_t index) {
    return static_cast<int32_t>(100 * tag + index);
  };
  std::vector<Tagged> sends;
  for (size_t index = 0; index < counts.size(); ++index) {
    for (size_t tag = 0; tag < tags.size(); ++tag) {
      sends.push_back(Tagged::Send(rank.communicator(), NextRank(rank),
                                   tags[tag], counts[index],
                                   first_of(tag, index)));
    }
  }
  for (size_t tag = tags.size(); tag-- > 0;) {
    std::vector<Tagged> receives;
    receives.reserve(counts.size());
    for (const size_t count : counts) {
      receives.push_back(Tagged::Receive(
          rank.communicator(),
          receives.size() % 2 == 0 ? PreviousRank(rank) : COTERIE_ANY_SOURCE,
          tags[tag], count));
    }
    for (size_t index = counts.size(); index-- > 0;)
      receives[index].Expect(first_of(tag, index));
  }
  AwaitEach(sends);
}

RANK_TEST(AReceiveFromAnySourceTellsItsSource, HasTags(target)) {
  for (const size_t count : {kShortCount, kLongCount}) {
    const Tagged send =
        Tagged::Send(rank.communicator(), 0, count, count, rank.index());
    std::vector<bool> has_sent(rank.index() == 0 ? rank.size() : 0);
    for (size_t i = 0; i < has_sent.size(); ++i) {
      const Tagged receive = Tagged::Receive(rank.communicator(),
                                             COTERIE_ANY_SOURCE, count, count);
      receive.Await();
      receive.Expect(receive.Source());
      REQUIRE(!has_sent.at(receive.Source()));
      has_sent[receive.Source()] = true;
    }
    send.Await();
  }
}

// The receiver takes every packet off the wire to reach the last tag.
RANK_TEST(AReceiverKeepsOnlySoManyUnmatchedMessages, HasTags(target)) {
  constexpr int kNumMessages = 300;
  constexpr size_t kCount = 1024;
  std::vector<Tagged> sends;
  sends.reserve(kNumMessages);
  for (int i = 0; i < kNumMessages; ++i)
    sends.push_back(
        Tagged::Send(rank.communicator(), NextRank(rank), 0, kCount, i));
  const Tagged last = Tagged::Send(rank.communicator(), NextRank(rank), 1);
  Tagged::Receive(rank.communicator(), PreviousRank(rank), 1).Expect();
  last.Await();
  REQUIRE(sends.front().IsReady());
  REQUIRE(!sends.back().IsReady());
  rank.Barrier();

  for (int i = 0; i < kNumMessages; ++i)
    Tagged::Receive(rank.communicator(), PreviousRank(rank), 0, kCount)
        .Expect(i);
  AwaitEach(sends);
  // The credit has come back, so a send again ends without its receive.
  Tagged::Send(rank.communicator(), NextRank(rank), 0, kCount).Await();
  rank.Barrier();
  Tagged::Receive(rank.communicator(), PreviousRank(rank), 0, kCount).Expect();
}

RANK_TEST(TaggedTransfersMoveWhileNobodyWaits, HasTags(target)) {
  std::atomic<int> num_ended = 0;
  const Tagged send =
      Tagged::Send(rank.communicator(), NextRank(rank), 0, kLongCount);
  const Tagged receive =
      Tagged::Receive(rank.communicator(), PreviousRank(rank), 0, kLongCount);
  for (const Tagged* transfer : {&send, &receive}) {
    client::Event_OnReady({.event = transfer->event.get(),
                           .callback =
                               [](Coterie_Error* error, void* user_arg) {
                                 if (error == nullptr)
                                   ++*static_cast<std::atomic<int>*>(user_arg);
                               },
                           .user_arg = &num_ended});
  }
  Eventually([&] { return num_ended == 2; });
  receive.Expect();
}

RANK_TEST(TaggedTransfersAreIndependentOfOtherCalls, HasTags(target)) {
  // Rank 0 joins the collective only once the others, which are in it, have
  // sent their messages. They start them inside a group.
  Tagged send;
  if (rank.index() != 0) {
    client::Communicator_BeginGroup({.communicator = rank.communicator()});
    send = Tagged::Send(rank.communicator(), 0, 0, kLongCount);
    client::Communicator_EndGroup(
        {.communicator = rank.communicator(), .discard = true});
  }
  for (int peer = 1; peer < rank.size() && rank.index() == 0; ++peer)
    Tagged::Receive(rank.communicator(), peer, 0, kLongCount).Expect();
  Check(rank, {.operation = Operation::kAllReduce, .count = 100});
  if (rank.index() != 0) send.Await();
}

RANK_TEST(ManyThreadsMakeTaggedTransfersAtOnce, HasTags(target)) {
  const auto exchange = [&](int tag) {
    for (int step = 0; step < 30; ++step) {
      const size_t count = step % 10 == tag ? kLongCount : step;
      const Tagged send =
          Tagged::Send(rank.communicator(), NextRank(rank), tag, count, step);
      Tagged::Receive(rank.communicator(), PreviousRank(rank), tag, count)
          .Expect(step);
      send.Await();
    }
  };
  std::vector<std::future<void>> threads;
  for (const int tag : {0, 1, 2})
    threads.push_back(std::async(std::launch::async, exchange, tag));
  Check(rank, {.operation = Operation::kAllReduce, .count = 100'000});
  for (std::future<void>& thread : threads) thread.get();
}

RANK_TEST(BadTaggedTransfersAreRefused, HasTags(target)) {
  Coterie_Communicator* const communicator = rank.communicator();
  RequireError(kInvalid, {"peer"},
               [&] { Tagged::Send(communicator, COTERIE_ANY_SOURCE, 0); });
  for (const int peer : {-2, rank.size()})
    RequireError(kInvalid, {"peer"},
                 [&] { Tagged::Receive(communicator, peer, 0); });
  RequireError(kInvalid, {"element_type"},
               [&] { Tagged::Receive(communicator, 0, 0, 1, 0); });
  RequireError(kInvalid, {"recv"}, [&] {
    Tagged::Receive(communicator, 0, 0, 1, COTERIE_TYPE_F64);
  });

  const Tagged receive = Tagged::Receive(communicator, rank.index(), 0);
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"ready"},
               [&] { receive.Source(); });
  RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"not ready"},
               [&] { receive.Await(/*timeout_ms=*/1); });
  const Tagged send = Tagged::Send(communicator, rank.index(), 0);
  receive.Expect();
  RequireError(kInvalid, {"no source"}, [&] { send.Source(); });
}

RANK_TEST(AGpuRefusesTagsAndStreamCallbacks,
          target.on_gpu() && HasThreeRanks(target) && !target.processes) {
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"host", "Communicator_Send"},
               [&] { Tagged::Send(rank.communicator(), 0, 0); });
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"host", "Communicator_Recv"},
               [&] { Tagged::Receive(rank.communicator(), 0, 0); });
  RequireError(COTERIE_CODE_UNIMPLEMENTED, {"host"}, [&] {
    client::Stream_AddCallback(
        {.stream = rank.side_stream(),
         .callback = [](void*) -> Coterie_Error* { return nullptr; }});
  });
}

}  // namespace
}  // namespace coterie::test
