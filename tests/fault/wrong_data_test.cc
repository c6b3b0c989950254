// Mistakes and failures after which a buffer could pass for a right result.
#include <cstdint>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr size_t kLength = 16;

void SendBytes(const Rank& rank, const GuardedBuffer& buffer, int peer) {
  client::Communicator_Send({.communicator = rank.communicator(),
                             .send = buffer.send(),
                             .count = kLength,
                             .element_type = COTERIE_TYPE_U8,
                             .peer = peer,
                             .launch = rank.device().launch()});
}

void RecvBytes(const Rank& rank, const GuardedBuffer& buffer, int peer) {
  client::Communicator_Recv({.communicator = rank.communicator(),
                             .recv = buffer.recv(),
                             .count = kLength,
                             .element_type = COTERIE_TYPE_U8,
                             .peer = peer,
                             .launch = rank.device().launch()});
}

// The send has the size and the type of the block, so the two could be swapped.
// Between machines they have separate channels, and never meet.
RANK_TEST(ASendIsNotTakenForABlockOfAnUnevenAllToAll,
          target.num_ranks == 2 && !target.reproducible &&
              !target.spans_machines()) {
  rank.Rejoin();
  // NCCL would otherwise fail earlier, while it connects the two ranks.
  Check(rank, {.operation = Operation::kSendRecv, .count = kLength});
  const GuardedBuffer message(rank, Bytes(kLength, 1));
  const GuardedBuffer out(rank, Bytes(kLength, 2));
  const GuardedBuffer in(rank, Bytes(kLength, 0));
  const int other = 1 - rank.index();
  std::vector<Coterie_ConstBuffer> send(2);
  std::vector<Coterie_Buffer> recv(2);
  std::vector<uint64_t> counts(2);
  send[other] = out.send();
  recv[other] = in.recv();
  counts[other] = kLength;
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"all_to_all_v"}, [&] {
    if (rank.index() == 0) SendBytes(rank, message, 1);
    client::Communicator_AllToAllV({.communicator = rank.communicator(),
                                    .send = send.data(),
                                    .send_counts = counts.data(),
                                    .recv = recv.data(),
                                    .recv_counts = counts.data(),
                                    .num_blocks = 2,
                                    .element_type = COTERIE_TYPE_U8,
                                    .launch = rank.device().launch()});
    if (rank.index() == 1) RecvBytes(rank, message, 0);
    Sum(rank, rank.clique()).Finish();
  });
}

RANK_TEST(AGroupWhoseCallReadsAnothersOutputIsRefused,
          target.num_ranks == 2 && !target.processes && !target.reproducible) {
  const GuardedBuffer first(rank, Bytes(kLength, 1 + rank.index()));
  const GuardedBuffer second(rank, Bytes(kLength, 0));
  const int other = 1 - rank.index();
  const auto sum = [&](const GuardedBuffer& from, const GuardedBuffer& to) {
    Submit(rank, {.type = COTERIE_TYPE_U8, .count = kLength}, from.send(),
           to.recv(), rank.device().launch());
  };

  BeginGroup(rank);
  RecvBytes(rank, second, other);
  SendBytes(rank, first, other);
  sum(second, second);
  RequireError(kInvalid, {"all_reduce overlaps the output of its receive"},
               [&] { EndGroup(rank); });

  BeginGroup(rank);
  SendBytes(rank, first, other);
  RecvBytes(rank, first, other);
  RequireError(kInvalid, {"send overlaps"}, [&] { EndGroup(rank); });
  second.RequireHolds(Bytes(kLength, 0));

  // Calls may share an input, and each may work in place.
  const GuardedBuffer third(rank, Bytes(kLength, 5));
  const GuardedBuffer fourth(rank, Bytes(kLength, 0));
  BeginGroup(rank);
  sum(first, second);
  sum(third, third);
  SendBytes(rank, first, other);
  RecvBytes(rank, fourth, other);
  EndGroup(rank);
  second.RequireHolds(Bytes(kLength, 3));
  third.RequireHolds(Bytes(kLength, 10));
  fourth.RequireHolds(Bytes(kLength, 1 + other));
}

RANK_TEST(AFailedCallOnAHostStreamPoisonsItsOutput,
          target.Name() == "host_threads_3") {
  rank.Rejoin(Patient());
  if (rank.index() != 0) return;
  const Coterie_Launch launch = {.stream = rank.side_stream()};
  const Bytes data(kLength, 7);
  const GuardedBuffer sum(rank, data);
  const GuardedBuffer gathered(rank, Bytes(3 * kLength, 7));
  const GuardedBuffer input(rank, data);
  const GuardedBuffer received(rank, data);
  Submit(rank, {.type = COTERIE_TYPE_U8, .count = kLength}, sum.send(),
         sum.recv(), launch);
  Submit(rank,
         {.operation = Operation::kAllGather,
          .type = COTERIE_TYPE_U8,
          .count = kLength},
         {gathered.data(), kLength}, gathered.recv(), launch);
  Submit(rank,
         {.operation = Operation::kPermute,
          .type = COTERIE_TYPE_U8,
          .count = kLength},
         input.send(), received.recv(), launch);
  client::Clique_Cancel({.clique = rank.clique()});
  client::Stream_Synchronize({.stream = launch.stream});

  const Bytes poison(kLength, 0xff);
  sum.RequireHolds(poison);
  received.RequireHolds(poison);
  input.RequireHolds(data);
  Bytes own_block_alone = data;
  own_block_alone.resize(3 * kLength, 0xff);
  gathered.RequireHolds(own_block_alone);
}

}  // namespace
}  // namespace coterie::test
