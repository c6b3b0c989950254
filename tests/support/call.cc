#include "tests/support/call.h"

#include <utility>

#include "clients/common/api.h"
#include "tests/support/element_type.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

const char* NameOf(Operation operation) {
  constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter",
                                 "broadcast",  "all_to_all", "permute",
                                 "send_recv"};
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

void SubmitAllToAll(const Submitter& submit, Coterie_ConstBuffer send,
                    Coterie_Buffer recv) {
  constexpr size_t kMaxRanks = 64;
  std::array<Coterie_ConstBuffer, kMaxRanks> sends{};
  std::array<Coterie_Buffer, kMaxRanks> recvs{};
  const size_t num_ranks = submit.rank.size();
  const size_t send_size = send.size / num_ranks;
  const size_t recv_size = recv.size / num_ranks;
  for (size_t i = 0; i < num_ranks; ++i) {
    sends.at(i) = {static_cast<const std::byte*>(send.data) + i * send_size,
                   send_size};
    recvs.at(i) = {static_cast<std::byte*>(recv.data) + i * recv_size,
                   recv_size};
  }
  submit(client::Communicator_AllToAll, {.send = sends.data(),
                                         .num_send = num_ranks,
                                         .recv = recvs.data(),
                                         .num_recv = num_ranks});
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
         operation == Operation::kReduceScatter;
}

bool CanRunInPlace(Operation operation) {
  return Reduces(operation) || operation == Operation::kAllGather ||
         operation == Operation::kBroadcast;
}

int SendBlocks(Operation operation, int num_ranks) {
  const bool scatters = operation == Operation::kReduceScatter ||
                        operation == Operation::kAllToAll;
  return scatters ? num_ranks : 1;
}

int RecvBlocks(Operation operation, int num_ranks) {
  const bool gathers =
      operation == Operation::kAllGather || operation == Operation::kAllToAll;
  return gathers ? num_ranks : 1;
}

bool Offers(const Rank& rank, Operation operation) {
  // These are all that `peer` has kernels for.
  if (operation == Operation::kAllReduce ||
      operation == Operation::kAllGather) {
    return true;
  }
  const std::string& backend = rank.target().backend;
  return backend == "cuda" ? rank.HasPath("nccl") : backend != "peer";
}

std::vector<Operation> OfferedOperations(const Rank& rank) {
  std::vector<Operation> offered;
  for (const Operation operation : kAllOperations) {
    if (Offers(rank, operation)) offered.push_back(operation);
  }
  return offered;
}

void SkipUnlessOffered(const Rank& rank, Operation operation) {
  if (Offers(rank, operation)) return;
  throw Skip(Cat(NameOf(operation), " needs NCCL, which this clique lacks"));
}

std::string Call::Describe() const {
  constexpr std::array kReductionNames = {"sum", "product", "min", "max",
                                          "average"};
  std::string text =
      Cat(NameOf(operation), " of ", TypeOf(type).name, "[", count, "]");
  if (Reduces(operation)) text += Cat(", ", kReductionNames.at(reduction));
  if (operation == Operation::kBroadcast) text += Cat(", root ", root);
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
