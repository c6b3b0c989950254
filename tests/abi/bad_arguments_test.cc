// Calls that are refused for their own arguments. Only rank 0 makes them, so
// the good call that follows shows that they changed nothing.
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr size_t kCount = 8;
constexpr size_t kBlockSize = kCount * sizeof(float);

bool IsChosen(const Target& target) {
  return target.Name() == "host_threads_3" || target.Name() == "cuda_threads_3";
}

// Buffers with room for any call, and a way to see a call refused.
class BadCallFixture {
 public:
  explicit BadCallFixture(Rank& rank)
      : rank_(rank),
        input_(rank, Bytes(8 * kBlockSize, 1)),
        output_(rank, Bytes(8 * kBlockSize, 2)) {}

  Coterie_ConstBuffer send(int blocks = 1, size_t offset = 0) const {
    return {input_.data() + offset, blocks * kBlockSize};
  }
  Coterie_Buffer recv(int blocks = 1, size_t offset = 0) const {
    return {output_.data() + offset, blocks * kBlockSize};
  }
  // An output inside the input's buffer.
  Coterie_Buffer overlap(int blocks, size_t offset) const {
    return {input_.data() + offset, blocks * kBlockSize};
  }

  void Refuses(const std::string& field, const std::function<void()>& call,
               Location location = Location::current()) const {
    if (rank_.index() != 0) return;
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {field}, call, location);
    input_.RequireHolds(Bytes(8 * kBlockSize, 1), location);
    output_.RequireHolds(Bytes(8 * kBlockSize, 2), location);
  }

  // The same for a function of the table, with the common fields added.
  template <typename Args>
  void Refuses(const std::string& field, Args (*function)(Args), Args args,
               Location location = Location::current()) const {
    args.communicator = rank_.communicator();
    args.count = kCount;
    args.element_type = COTERIE_TYPE_F32;
    args.launch = rank_.device().launch();
    Refuses(field, [&] { function(args); }, location);
  }

 private:
  Rank& rank_;
  GuardedBuffer input_;
  GuardedBuffer output_;
};

// The arguments of Submit, for a test to spoil one of them.
struct Arguments {
  Call call;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  Coterie_Launch launch;
};

RANK_TEST(EveryOperationRefusesBadFields, IsChosen(target)) {
  const BadCallFixture fixture(rank);
  Coterie_Stream* stream = rank.side_stream();
  for (const Operation operation : kEvenOperations) {
    const int sends = SendBlocks(operation, rank.size());
    const int recvs = RecvBlocks(operation, rank.size());
    const Arguments good = {{.operation = operation, .count = kCount},
                            fixture.send(sends),
                            fixture.recv(recvs),
                            rank.device().launch()};
    Arguments bad = good;
    const auto refuses = [&](const char* field,
                             Location location = Location::current()) {
      fixture.Refuses(
          field,
          [&] { Submit(rank, bad.call, bad.send, bad.recv, bad.launch); },
          location);
      bad = good;
    };

    for (const Coterie_ElementType type : {-1, 0, COTERIE_TYPE_BC32 + 1}) {
      bad.call.type = type;
      refuses("element_type");
    }
    for (const uint64_t count : {uint64_t{1} << 62, UINT64_MAX}) {
      bad.call.count = count;
      refuses("count");
    }
    bad.send.size -= 1;
    refuses("send");
    bad.recv.size -= 1;
    refuses("recv");
    bad.send.data = nullptr;
    refuses("send");
    bad.recv.data = nullptr;
    refuses("recv");
    bad.send = fixture.send(sends, /*offset=*/2);
    refuses("send");
    bad.recv = fixture.recv(recvs, /*offset=*/2);
    refuses("recv");
    bad.launch = {.stream = stream, .cuda_stream = &bad};
    refuses("stream");
    if (operation != Operation::kSendRecv) {
      bad.recv = fixture.overlap(recvs, /*offset=*/sizeof(float));
      refuses("overlap");
    }
    Check(rank, good.call);
  }
}

RANK_TEST(RefusesBadReductions, IsChosen(target)) {
  const BadCallFixture fixture(rank);
  for (const Operation operation : kAllOperations) {
    if (!Reduces(operation)) continue;
    for (const ElementType& type : AllTypes()) {
      for (Coterie_Reduction reduction = -1;
           reduction <= COTERIE_REDUCTION_XOR + 1; ++reduction) {
        const bool is_known =
            reduction >= 0 && reduction <= COTERIE_REDUCTION_XOR;
        if (is_known && type.Has(reduction)) continue;
        fixture.Refuses("reduction", [&] {
          Submit(rank, {operation, type.id, reduction, /*count=*/1},
                 fixture.send(3), fixture.recv(), rank.device().launch());
        });
      }
    }
  }
  const auto explains = [&](const char* reason, const Call& call) {
    fixture.Refuses(reason, [&] {
      Submit(rank, call, fixture.send(), fixture.recv(),
             rank.device().launch());
    });
  };
  explains("f32; bitwise reductions take only integers and bool",
           {.reduction = COTERIE_REDUCTION_AND});
  explains("f8e8m0fnu; that type can be moved, but not reduced",
           {.type = COTERIE_TYPE_F8E8M0FNU});
  Check(rank, {.count = kCount});
}

RANK_TEST(RefusesRanksOutsideTheClique, IsChosen(target)) {
  const BadCallFixture fixture(rank);
  const Coterie_ConstBuffer send = fixture.send();
  const Coterie_Buffer recv = fixture.recv();
  for (const int32_t outsider : {-1, rank.size(), INT32_MAX}) {
    fixture.Refuses("root", client::Communicator_Broadcast,
                    {.send = send, .recv = recv, .root = outsider});
    fixture.Refuses("root", client::Communicator_Reduce,
                    {.send = send, .recv = recv, .root = outsider});
    fixture.Refuses("root", client::Communicator_Gather,
                    {.send = send, .root = outsider});
    fixture.Refuses("root", client::Communicator_Scatter,
                    {.recv = recv, .root = outsider});
    fixture.Refuses("peer", client::Communicator_Send,
                    {.send = send, .peer = outsider});
    fixture.Refuses("peer", client::Communicator_Recv,
                    {.recv = recv, .peer = outsider});
    fixture.Refuses("source", client::Communicator_Permute,
                    {.send = send, .recv = recv, .source = &outsider});
    fixture.Refuses(
        "targets", client::Communicator_Permute,
        {.send = send, .recv = recv, .targets = &outsider, .num_targets = 1});
    fixture.Refuses("rank", [&] {
      client::Clique_GetCommunicator(
          {.clique = rank.clique(), .rank = outsider});
    });
  }
  Check(rank, {.count = kCount});
}

RANK_TEST(RefusesBadLists, IsChosen(target)) {
  const BadCallFixture fixture(rank);
  std::vector<Coterie_ConstBuffer> sends;
  std::vector<Coterie_Buffer> recvs;
  for (int peer = 0; peer < 3; ++peer) {
    sends.push_back(fixture.send(1, peer * kBlockSize));
    recvs.push_back(fixture.recv(1, peer * kBlockSize));
  }
  const auto refuses = [&](const char* field, const Coterie_ConstBuffer* send,
                           const Coterie_Buffer* recv, size_t num_blocks) {
    fixture.Refuses(field, client::Communicator_AllToAll,
                    {.send = send, .recv = recv, .num_blocks = num_blocks});
  };
  refuses("num_blocks", sends.data(), recvs.data(), 2);
  refuses("num_blocks", sends.data(), recvs.data(), SIZE_MAX);
  refuses("send", nullptr, recvs.data(), 3);
  refuses("recv", sends.data(), nullptr, 3);
  recvs[2] = recvs[0];
  refuses("overlap", sends.data(), recvs.data(), 3);

  const std::array<int32_t, 2> twice = {1, 1};
  const int32_t* const missing = nullptr;
  for (const int32_t* targets : {twice.data(), missing}) {
    fixture.Refuses("targets", client::Communicator_Permute,
                    {.send = fixture.send(),
                     .recv = fixture.recv(),
                     .targets = targets,
                     .num_targets = twice.size()});
  }
  Check(rank, {.count = kCount});
}

RANK_TEST(RefusesWhatOnlyLooksInPlace, IsChosen(target)) {
  const BadCallFixture fixture(rank);
  // Rank 0 may use block 0 in place, and no other.
  fixture.Refuses(
      "overlap", client::Communicator_AllGather,
      {.send = fixture.send(1, kBlockSize), .recv = fixture.overlap(3, 0)});
  fixture.Refuses(
      "overlap", client::Communicator_ReduceScatter,
      {.send = fixture.send(3), .recv = fixture.overlap(1, kBlockSize)});
  for (const Operation operation :
       {Operation::kAllToAll, Operation::kPermute}) {
    fixture.Refuses("overlap", [&] {
      Submit(rank, {.operation = operation, .count = kCount}, fixture.send(3),
             fixture.overlap(3, 0), rank.device().launch());
    });
  }
  Check(rank, {.count = kCount});
}

}  // namespace
}  // namespace coterie::test
