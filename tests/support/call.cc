#include "tests/support/call.h"

#include <cstdint>
#include <utility>

#include "coterie/coterie.hpp"
#include "tests/support/element_type.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr size_t kMaxRanks = 64;

const char* NameOf(Operation operation) {
  constexpr std::array kNames = {
      "all_reduce", "all_gather",   "reduce_scatter",   "broadcast",
      "all_to_all", "permute",      "send_recv",        "reduce",
      "barrier",    "all_gather_v", "reduce_scatter_v", "all_to_all_v",
      "gather",     "scatter"};
  return kNames.at(static_cast<size_t>(operation));
}

// Calls a function of the table, adding the fields that all collectives have.
struct Submitter {
  template <typename Args>
  void operator()(Args (*function)(Args), Args args) const {
    args.communicator = rank.communicator();
    args.count = call.count;
    args.element_type = call.type;
    args.launch = launch;
    function(args);
  }

  const Rank& rank;
  Call call;
  Coterie_Launch launch;
};

// Tests also pass null buffers and absurd counts, on which pointer arithmetic
// is undefined.
void* Advance(const void* data, size_t bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) + bytes);
}

void SubmitAllToAll(const Submitter& submit, Coterie_ConstBuffer send,
                    Coterie_Buffer recv) {
  std::array<Coterie_ConstBuffer, kMaxRanks> sends{};
  std::array<Coterie_Buffer, kMaxRanks> recvs{};
  const size_t num_ranks = submit.rank.size();
  const size_t send_size = send.size / num_ranks;
  const size_t recv_size = recv.size / num_ranks;
  for (size_t i = 0; i < num_ranks; ++i) {
    sends.at(i) = {Advance(send.data, i * send_size), send_size};
    recvs.at(i) = {Advance(recv.data, i * recv_size), recv_size};
  }
  submit(client::Communicator_AllToAll,
         {.send = sends.data(), .recv = recvs.data(), .num_blocks = num_ranks});
}

// One side's blocks, one after another.
template <typename Buffer>
struct Packed {
  template <typename CountOf>
  Packed(const Submitter& submit, Buffer whole, CountOf count_of) {
    size_t offset = 0;
    for (int block = 0; block < submit.rank.size(); ++block) {
      counts.at(block) = (submit.call.*count_of)(submit.rank.index(), block);
      const size_t size = counts.at(block) * TypeOf(submit.call.type).size();
      buffers.at(block) = {Advance(whole.data, offset), size};
      offset += size;
    }
  }

  std::array<Buffer, kMaxRanks> buffers{};
  std::array<uint64_t, kMaxRanks> counts{};
};

void SubmitUneven(const Submitter& submit, Coterie_ConstBuffer send,
                  Coterie_Buffer recv) {
  const auto call = [&]<typename Args>(Args (*function)(Args), Args args) {
    args.communicator = submit.rank.communicator();
    args.num_blocks = submit.rank.size();
    args.element_type = submit.call.type;
    args.launch = submit.launch;
    function(args);
  };
  const auto sends = [&] { return Packed(submit, send, &Call::SendCount); };
  const auto recvs = [&] { return Packed(submit, recv, &Call::RecvCount); };
  if (submit.call.operation == Operation::kAllGatherV) {
    call(client::Communicator_AllGatherV, {.send = send,
                                           .recv = recvs().buffers.data(),
                                           .counts = recvs().counts.data()});
  } else if (submit.call.operation == Operation::kReduceScatterV) {
    call(client::Communicator_ReduceScatterV,
         {.send = sends().buffers.data(),
          .recv = recv,
          .counts = sends().counts.data(),
          .reduction = submit.call.reduction});
  } else {
    call(client::Communicator_AllToAllV,
         {.send = sends().buffers.data(),
          .send_counts = sends().counts.data(),
          .recv = recvs().buffers.data(),
          .recv_counts = recvs().counts.data()});
  }
}

// Every rank gives a list, so that a test sees if any but the root uses it.
void SubmitRooted(const Submitter& submit, Coterie_ConstBuffer send,
                  Coterie_Buffer recv) {
  const size_t num_blocks = submit.rank.size();
  if (submit.call.operation == Operation::kGather) {
    submit(client::Communicator_Gather,
           {.send = send,
            .recv = Packed(submit, recv, &Call::SendCount).buffers.data(),
            .num_blocks = num_blocks,
            .root = submit.call.root});
  } else {
    submit(client::Communicator_Scatter,
           {.send = Packed(submit, send, &Call::SendCount).buffers.data(),
            .recv = recv,
            .num_blocks = num_blocks,
            .root = submit.call.root});
  }
}

size_t UnevenCount(const Call& call, int index) {
  constexpr std::array<size_t, 4> kThirds = {2, 0, 3, 1};
  return (call.count * kThirds[(index + call.root) % kThirds.size()] + 2) / 3;
}

void SubmitSendRecv(Submitter submit, Coterie_ConstBuffer send, int target,
                    Coterie_Buffer recv, int source) {
  Coterie_Event** event = std::exchange(submit.launch.event, nullptr);
  BeginGroup(submit.rank);
  try {
    submit(client::Communicator_Send, {.send = send, .peer = target});
    submit(client::Communicator_Recv, {.recv = recv, .peer = source});
  } catch (const client::Error&) {
    EndGroup(submit.rank, {.discard = true});
    throw;
  }
  EndGroup(submit.rank, {.event = event});
}

}  // namespace

bool Reduces(Operation operation) {
  return operation == Operation::kAllReduce ||
         operation == Operation::kReduceScatter ||
         operation == Operation::kReduce ||
         operation == Operation::kReduceScatterV;
}

bool CanRunInPlace(Operation operation) {
  return Reduces(operation) || operation == Operation::kAllGather ||
         operation == Operation::kAllGatherV ||
         operation == Operation::kBroadcast ||
         operation == Operation::kGather || operation == Operation::kScatter;
}

int SendBlocks(Operation operation, int num_ranks) {
  const bool scatters = operation == Operation::kReduceScatter ||
                        operation == Operation::kAllToAll ||
                        operation == Operation::kReduceScatterV ||
                        operation == Operation::kAllToAllV ||
                        operation == Operation::kScatter;
  return scatters ? num_ranks : 1;
}

int RecvBlocks(Operation operation, int num_ranks) {
  const bool gathers =
      operation == Operation::kAllGather || operation == Operation::kAllToAll ||
      operation == Operation::kAllGatherV ||
      operation == Operation::kAllToAllV || operation == Operation::kGather;
  return gathers ? num_ranks : 1;
}

size_t Call::SendCount(int rank, int block) const {
  switch (operation) {
    case Operation::kBarrier:
      return 0;
    case Operation::kAllGatherV:
      return UnevenCount(*this, rank);
    case Operation::kReduceScatterV:
      return UnevenCount(*this, block);
    case Operation::kAllToAllV:
      return UnevenCount(*this, rank + 2 * block);
    case Operation::kAllReduce:
    case Operation::kAllGather:
    case Operation::kReduceScatter:
    case Operation::kBroadcast:
    case Operation::kAllToAll:
    case Operation::kPermute:
    case Operation::kSendRecv:
    case Operation::kReduce:
    case Operation::kGather:
    case Operation::kScatter:
      break;
  }
  return count;
}

size_t Call::RecvCount(int rank, int block) const {
  if ((operation == Operation::kReduce || operation == Operation::kGather) &&
      rank != root)
    return 0;
  const int source = block;
  const int block_of_source = rank;
  return SendCount(source, block_of_source);
}

std::string Call::Describe() const {
  constexpr std::array kReductionNames = {"sum",     "product", "min", "max",
                                          "average", "and",     "or",  "xor"};
  std::string text =
      Cat(NameOf(operation), " of ", TypeOf(type).name, "[", count, "]");
  if (Reduces(operation)) text += Cat(", ", kReductionNames.at(reduction));
  if (operation == Operation::kBroadcast || operation >= Operation::kReduce)
    text += Cat(", root ", root);
  if (in_place) text += ", in place";
  if (misaligned) text += ", misaligned";
  return text;
}

void Submit(const Rank& rank, const Call& call, Coterie_ConstBuffer send,
            Coterie_Buffer recv, Coterie_Launch launch) {
  const Submitter submit = {rank, call, launch};
  const int32_t next = (rank.index() + 1) % rank.size();
  const int32_t previous = (rank.index() + rank.size() - 1) % rank.size();
  switch (call.operation) {
    case Operation::kAllReduce:
      submit(client::Communicator_AllReduce,
             {.send = send, .recv = recv, .reduction = call.reduction});
      break;
    case Operation::kAllGather:
      submit(client::Communicator_AllGather, {.send = send, .recv = recv});
      break;
    case Operation::kReduceScatter:
      submit(client::Communicator_ReduceScatter,
             {.send = send, .recv = recv, .reduction = call.reduction});
      break;
    case Operation::kBroadcast:
      submit(client::Communicator_Broadcast,
             {.send = send, .recv = recv, .root = call.root});
      break;
    case Operation::kAllToAll:
      SubmitAllToAll(submit, send, recv);
      break;
    case Operation::kPermute:
      submit(client::Communicator_Permute, {.send = send,
                                            .recv = recv,
                                            .source = &previous,
                                            .targets = &next,
                                            .num_targets = 1});
      break;
    case Operation::kSendRecv:
      SubmitSendRecv(submit, send, next, recv, previous);
      break;
    case Operation::kReduce:
      submit(client::Communicator_Reduce, {.send = send,
                                           .recv = recv,
                                           .reduction = call.reduction,
                                           .root = call.root});
      break;
    case Operation::kBarrier:
      client::Communicator_Barrier(
          {.communicator = rank.communicator(), .launch = launch});
      break;
    case Operation::kAllGatherV:
    case Operation::kReduceScatterV:
    case Operation::kAllToAllV:
      SubmitUneven(submit, send, recv);
      break;
    case Operation::kGather:
    case Operation::kScatter:
      SubmitRooted(submit, send, recv);
      break;
  }
}

void BeginGroup(const Rank& rank) {
  client::Communicator_BeginGroup({.communicator = rank.communicator()});
}

void EndGroup(const Rank& rank, Coterie_Communicator_EndGroup_Args args) {
  args.communicator = rank.communicator();
  client::Communicator_EndGroup(args);
}

}  // namespace coterie::test
