// Sends, receives, permutes and all-to-alls in the shapes that a ring misses.
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

// Too large to be parked in a mailbox, so the sender has to meet the receiver.
constexpr size_t kLarge = 300'001;

Bytes Letter(int from, int to, size_t size) {
  return Inputs{.count = size, .seed = Hash(size, to)}.Of(from);
}

// Keeps the buffers of sends and receives, and checks what arrives.
class Transfers {
 public:
  explicit Transfers(Rank& rank) : rank_(rank) {}

  Coterie_ConstBuffer To(int peer, size_t size) {
    expected_.push_back(Letter(rank_.index(), peer, size));
    return buffers_.emplace_back(rank_, expected_.back()).send();
  }

  Coterie_Buffer From(int peer, size_t size) {
    expected_.push_back(Letter(peer, rank_.index(), size));
    return buffers_.emplace_back(rank_, Poison(expected_.back())).recv();
  }

  void Send(int peer, size_t size) {
    client::Communicator_Send({.communicator = rank_.communicator(),
                               .send = To(peer, size),
                               .count = size,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = rank_.device().launch()});
  }

  void Recv(int peer, size_t size) {
    client::Communicator_Recv({.communicator = rank_.communicator(),
                               .recv = From(peer, size),
                               .count = size,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = rank_.device().launch()});
  }

  void Verify() const {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      buffers_[i].RequireHolds(expected_[i]);
    }
  }

 private:
  Rank& rank_;
  std::vector<GuardedBuffer> buffers_;
  std::vector<Bytes> expected_;
};

void Permute(const Rank& rank, Coterie_ConstBuffer send, Coterie_Buffer recv,
             const int32_t* source, const std::vector<int32_t>& targets) {
  client::Communicator_Permute({.communicator = rank.communicator(),
                                .send = send,
                                .recv = recv,
                                .count = recv.size,
                                .element_type = COTERIE_TYPE_U8,
                                .source = source,
                                .targets = targets.data(),
                                .num_targets = targets.size(),
                                .launch = rank.device().launch()});
}

RANK_TEST(SendsArriveInOrderWithoutTheOtherRanks, target.num_ranks > 1) {
  Transfers transfers(rank);
  const int last = rank.size() - 1;
  for (const size_t size : std::to_array<size_t>({1, kLarge, 0, 77, 78})) {
    if (rank.index() == 0) transfers.Send(last, size);
    if (rank.index() == last) transfers.Recv(0, size);
  }
  transfers.Verify();
}

RANK_TEST(ShortSendsOnHostRunAhead, !target.on_gpu() && target.num_ranks == 2) {
  constexpr size_t kNumAhead = 16;
  Transfers transfers(rank);
  if (rank.index() == 1) rank.Barrier();
  for (size_t size = 1; size <= kNumAhead; ++size)
    rank.index() == 0 ? transfers.Send(1, size) : transfers.Recv(0, size);
  if (rank.index() == 0) rank.Barrier();
  transfers.Verify();
}

// On `host` the two kinds share a FIFO, in which long sends may not get as far
// ahead as short sends. A group starts its sends before its receives.
RANK_TEST(ShortAndLongSendsMayAlternate,
          !target.on_gpu() && target.num_ranks == 2) {
  const int other = 1 - rank.index();
  for (const size_t period : {2, 3, 5, 17}) {
    const auto size_of = [&](size_t i) {
      return i % period == 0 ? 300 + i : i;
    };
    Transfers transfers(rank);
    BeginGroup(rank);
    for (size_t i = 0; i < 100; ++i) transfers.Send(other, size_of(i));
    for (size_t i = 0; i < 100; ++i) transfers.Recv(other, size_of(i));
    EndGroup(rank);
    transfers.Verify();
  }
}

RANK_TEST(AGroupExchangesWithEveryRankAndItself, kEveryTarget) {
  Transfers transfers(rank);
  // All sends come first, so running them one by one would deadlock.
  BeginGroup(rank);
  for (int peer = 0; peer < rank.size(); ++peer) {
    transfers.Send(peer, kLarge + peer);
    transfers.Send(peer, 1 + rank.index());
  }
  for (int peer = rank.size() - 1; peer >= 0; --peer) {
    transfers.Recv(peer, kLarge + rank.index());
    transfers.Recv(peer, 1 + peer);
  }
  EndGroup(rank);
  transfers.Verify();
}

// Past the capacity of either of peer's kernels for transfers.
RANK_TEST(AGroupTakesManyTransfers, HasThreeRanks(target)) {
  const int next = (rank.index() + 1) % rank.size();
  const int previous = (rank.index() + rank.size() - 1) % rank.size();
  for (const size_t num_letters : {20, 490}) {
    Transfers transfers(rank);
    BeginGroup(rank);
    for (size_t i = 0; i < num_letters; ++i)
      transfers.Send(next, i == 7 ? 70'001 : i);
    for (size_t i = 0; i < num_letters; ++i)
      transfers.Recv(previous, i == 7 ? 70'001 : i);
    EndGroup(rank);
    transfers.Verify();
  }
}

RANK_TEST(AllToAllTakesScatteredBuffers, kEveryTarget) {
  constexpr size_t kSize = 1001;
  Transfers transfers(rank);
  std::vector<Coterie_ConstBuffer> sends(rank.size());
  std::vector<Coterie_Buffer> recvs(rank.size());
  for (int peer = rank.size() - 1; peer >= 0; --peer) {
    sends[peer] = transfers.To(peer, kSize);
    recvs[peer] = transfers.From(peer, kSize);
  }
  client::Communicator_AllToAll({.communicator = rank.communicator(),
                                 .send = sends.data(),
                                 .recv = recvs.data(),
                                 .num_blocks = recvs.size(),
                                 .count = kSize,
                                 .element_type = COTERIE_TYPE_U8,
                                 .launch = rank.device().launch()});
  transfers.Verify();
}

RANK_TEST(PermuteFansOutFromARankThatNamesItself, kEveryTarget) {
  constexpr int32_t kSource = 0;
  const Bytes letter = Letter(kSource, 0, kLarge);
  std::vector<int32_t> everyone(rank.size());
  std::iota(everyone.begin(), everyone.end(), 0);

  for (const bool in_place : {false, true}) {
    const GuardedBuffer input(rank, letter);
    const GuardedBuffer output(rank, Poison(letter));
    const bool is_source = rank.index() == kSource;
    const GuardedBuffer& result = is_source && in_place ? input : output;
    if (is_source) {
      Permute(rank, input.send(), result.recv(), &kSource, everyone);
    } else {
      Permute(rank, {}, result.recv(), &kSource, {});
    }
    result.RequireHolds(letter);
    input.RequireHolds(letter);
  }
}

RANK_TEST(PermuteWithNoSourceZeroesAfterSending, kEveryTarget) {
  // A shift towards the last rank, as in a pipeline.
  const int32_t source = rank.index() - 1;
  std::vector<int32_t> targets;
  if (rank.index() + 1 < rank.size()) targets.push_back(rank.index() + 1);
  const Bytes expected =
      source < 0 ? Bytes(kLarge) : Letter(source, rank.index(), kLarge);

  for (const bool in_place : {false, true}) {
    const GuardedBuffer input(rank,
                              Letter(rank.index(), rank.index() + 1, kLarge));
    const GuardedBuffer output(rank, Poison(expected));
    const GuardedBuffer& result = source < 0 && in_place ? input : output;
    Permute(rank, input.send(), result.recv(), source < 0 ? nullptr : &source,
            targets);
    result.RequireHolds(expected);
  }
}

RANK_TEST(PermuteNeedsOnlyTheRanksItNames, target.num_ranks > 2) {
  Transfers transfers(rank);
  if (rank.index() < 2) {
    const int32_t other = 1 - rank.index();
    Permute(rank, transfers.To(other, kLarge), transfers.From(other, kLarge),
            &other, {other});
  }
  transfers.Verify();
}

RANK_TEST(BroadcastIgnoresSendExceptAtTheRoot, kEveryTarget) {
  const Call call = {.operation = Operation::kBroadcast,
                     .type = COTERIE_TYPE_U8,
                     .count = 1001,
                     .root = rank.size() - 1};
  const Bytes letter = Letter(call.root, 0, call.count);
  const GuardedBuffer input(rank, letter);
  const GuardedBuffer output(rank, Poison(letter));
  Submit(rank, call,
         rank.index() == call.root ? input.send() : Coterie_ConstBuffer{},
         output.recv(), rank.device().launch());
  output.RequireHolds(letter);
}

}  // namespace
}  // namespace coterie::test
