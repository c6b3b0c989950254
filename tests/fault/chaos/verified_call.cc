#include "tests/fault/chaos/verified_call.h"

#include <algorithm>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/guarded_buffer.h"
#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

using test::Bytes;
using test::Operation;

size_t Padded(size_t size) { return (size + 255) / 256 * 256; }

void Append(Bytes& whole, const Bytes& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

}  // namespace

VerifiedCall::VerifiedCall(client::Device& device,
                           Coterie_Communicator* communicator,
                           const test::Call& call, uint64_t seed,
                           std::byte* memory)
    : device_(&device), communicator_(communicator), call_(call), seed_(seed) {
  const auto info =
      client::Communicator_GetInfo({.communicator = communicator});
  rank_ = info.rank;
  num_ranks_ = info.num_ranks;
  Bytes input;
  for (int block = 0; block < SendBlocks(call.operation, num_ranks_); ++block)
    Append(input, InputsOf(block).Of(rank_));
  expected_ = ExpectedOutput();
  send_ = {memory, input.size()};
  recv_ = {memory + Padded(input.size()), expected_.size()};
  device.Upload(memory, input.data(), input.size());
  SpoilOutput();
}

size_t VerifiedCall::size() const {
  return Padded(send_.size) + Padded(recv_.size);
}

test::Inputs VerifiedCall::InputsOf(int block) const {
  return {.type = call_.type,
          .count = call_.count,
          .seed = test::Hash(seed_, block),
          .num_ranks = num_ranks_,
          .reduction = call_.reduction,
          .any_order = true};
}

Bytes VerifiedCall::ExpectedOutput() const {
  const test::Inputs ours =
      InputsOf(rank_ % SendBlocks(call_.operation, num_ranks_));
  if (Reduces(call_.operation)) return ours.Reduced();
  if (call_.operation == Operation::kBroadcast) return ours.Of(call_.root);
  if (RecvBlocks(call_.operation, num_ranks_) == 1) return ours.Of(previous());
  Bytes gathered;
  for (int from = 0; from < num_ranks_; ++from) Append(gathered, ours.Of(from));
  return gathered;
}

void VerifiedCall::SpoilOutput() const {
  const Bytes spoiled = test::Poison(expected_);
  device_->Upload(recv_.data, spoiled.data(), spoiled.size());
}

template <typename Args>
void VerifiedCall::Submit(Args (*function)(Args), Args args,
                          Coterie_Launch launch) const {
  args.communicator = communicator_;
  args.count = call_.count;
  args.element_type = call_.type;
  args.launch = launch;
  function(args);
}

void VerifiedCall::Launch(Coterie_Launch launch) const {
  const int32_t source = previous();
  const int32_t target = next();
  switch (call_.operation) {
    case Operation::kAllReduce:
      return Submit(
          client::Communicator_AllReduce,
          {.send = send_, .recv = recv_, .reduction = call_.reduction}, launch);
    case Operation::kAllGather:
      return Submit(client::Communicator_AllGather,
                    {.send = send_, .recv = recv_}, launch);
    case Operation::kReduceScatter:
      return Submit(
          client::Communicator_ReduceScatter,
          {.send = send_, .recv = recv_, .reduction = call_.reduction}, launch);
    case Operation::kBroadcast:
      return Submit(client::Communicator_Broadcast,
                    {.send = send_, .recv = recv_, .root = call_.root}, launch);
    case Operation::kAllToAll:
      return LaunchAllToAll(launch);
    case Operation::kPermute:
      return Submit(client::Communicator_Permute,
                    {.send = send_,
                     .recv = recv_,
                     .source = &source,
                     .targets = &target,
                     .num_targets = 1},
                    launch);
    case Operation::kSendRecv:  // The caller has opened a group.
      Submit(client::Communicator_Send, {.send = send_, .peer = target},
             launch);
      return Submit(client::Communicator_Recv, {.recv = recv_, .peer = source},
                    launch);
    case Operation::kReduce:
    case Operation::kBarrier:
    case Operation::kAllGatherV:
    case Operation::kReduceScatterV:
    case Operation::kAllToAllV:
    case Operation::kGather:
    case Operation::kScatter:
      throw std::logic_error("a verified call is one of kEvenOperations");
  }
}

void VerifiedCall::LaunchAllToAll(Coterie_Launch launch) const {
  const size_t size = send_.size / num_ranks_;
  std::vector<Coterie_ConstBuffer> sends;
  std::vector<Coterie_Buffer> recvs;
  for (int i = 0; i < num_ranks_; ++i) {
    sends.push_back(
        {static_cast<const std::byte*>(send_.data) + i * size, size});
    recvs.push_back({static_cast<std::byte*>(recv_.data) + i * size, size});
  }
  Submit(
      client::Communicator_AllToAll,
      {.send = sends.data(), .recv = recvs.data(), .num_blocks = recvs.size()},
      launch);
}

void VerifiedCall::Verify() const {
  Bytes actual(expected_.size());
  device_->Download(actual.data(), recv_.data, actual.size());
  if (actual == expected_) return;
  test::Fail(
      test::Cat("wrong bits, with no error, from byte ",
                std::ranges::mismatch(actual, expected_).in1 - actual.begin(),
                " of ", call_.Describe()));
}

}  // namespace coterie::chaos
