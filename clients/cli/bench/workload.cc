// Lays out a case's buffers, makes its call, and predicts its output.
#include "clients/cli/bench/workload.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace coterie::cli {
namespace {

// About 4 MiB. It is a whole number of periods for every element size, so all
// the chunks of a block have the same contents.
constexpr size_t kChunkBytes = Pattern::kPeriod * 1024;

std::byte* At(const Coterie_Buffer& buffer, size_t offset) {
  return static_cast<std::byte*>(buffer.data) + offset;
}

uint64_t SumOfFirst(const std::vector<uint64_t>& counts, size_t length) {
  return std::accumulate(counts.begin(), counts.begin() + length, uint64_t{0});
}

client::Device::Memory AllocateShareable(const client::Client& client,
                                         int device_ordinal, size_t size) {
  const auto made = client::Allocation_Create(
      {.client = client.get(), .size = size, .device_ordinal = device_ordinal});
  return {static_cast<std::byte*>(made.data),
          [allocation = made.allocation](std::byte* /*data*/) {
            client::Allocation_Destroy({.allocation = allocation});
          }};
}

}  // namespace

Buffers::Buffers(client::Device& device, size_t capacity)
    : send(device.Allocate(capacity)), recv(device.Allocate(capacity)) {}

Buffers::Buffers(const client::Client& client, int device_ordinal,
                 size_t capacity)
    : send(AllocateShareable(client, device_ordinal, capacity)),
      recv(AllocateShareable(client, device_ordinal, capacity)) {}

Buffers::Buffers(std::byte* send_data, std::byte* recv_data)
    : send(send_data, [](std::byte*) {}), recv(recv_data, [](std::byte*) {}) {}

Workload::Workload(const Case& spec, int rank, client::Device& device,
                   const Buffers& buffers)
    : spec_(spec),
      rank_(rank),
      previous_rank_((rank + spec.num_ranks - 1) % spec.num_ranks),
      next_rank_((rank + 1) % spec.num_ranks),
      device_(device),
      recv_memory_(buffers.recv_memory),
      signals_(buffers.signals),
      launch_(device.launch()),
      pattern_(spec.type, spec.reduction, spec.num_ranks) {
  const size_t size = spec.type.size;
  for (int to = 0; to < spec.input_blocks(); ++to)
    input_counts_.push_back(spec.CountBetween(rank, to));
  const bool has_output =
      rank == kRoot || (spec.operation.id != Operation::kReduce &&
                        spec.operation.id != Operation::kGather);
  for (int from = 0; from < spec.output_blocks(); ++from)
    output_counts_.push_back(has_output ? spec.CountBetween(from, rank) : 0);

  input_ = {spec.in_place ? buffers.recv.get() : buffers.send.get(),
            SumOfFirst(input_counts_, input_counts_.size()) * size};
  output_ = {buffers.recv.get(),
             SumOfFirst(output_counts_, output_counts_.size()) * size};
  if (spec.in_place && spec.operation.gathers)
    input_.data = At(output_, SumOfFirst(output_counts_, rank) * size);
  if (spec.in_place && spec.operation.scatters)
    output_.data = At(input_, SumOfFirst(input_counts_, rank) * size);

  for (size_t i = 0, offset = 0; i < input_counts_.size();
       offset += input_counts_[i++] * size)
    input_blocks_.push_back({At(input_, offset), input_counts_[i] * size});
  for (size_t i = 0, offset = 0; i < output_counts_.size();
       offset += output_counts_[i++] * size)
    output_blocks_.push_back({At(output_, offset), output_counts_[i] * size});
}

void Workload::Load(int round) {
  first_position_ = round;
  // The output is filled first. In place, the input then overwrites some or all
  // of it.
  for (int block = 0; block < spec_.output_blocks(); ++block) {
    Repeat(output_blocks_[block], [&](std::span<std::byte> out) {
      Predict(block, out);
      for (std::byte& byte : out) byte = ~byte;
    });
  }
  Repeat(input_, [&](std::span<std::byte> out) {
    pattern_.FillInput(rank_, first_position_, out);
  });
  device_.Synchronize();
}

// Uploads only the start, because a GPU copies far faster within its own memory
// than from the host.
void Workload::Repeat(Coterie_Buffer range,
                      absl::FunctionRef<void(std::span<std::byte>)> fill) {
  constexpr size_t kAlignment = 16;
  std::vector<std::byte> start(std::min(
      range.size, Pattern::kPeriod * std::max(spec_.type.size, kAlignment)));
  fill(start);
  device_.Upload(range.data, start.data(), start.size());
  for (size_t done = start.size(); done < range.size; done *= 2)
    device_.Copy(At(range, done), range.data,
                 std::min(done, range.size - done));
}

uint64_t Workload::CountWrong() const {
  device_.Synchronize();
  const size_t size = spec_.type.size;
  uint64_t wrong = 0;
  std::vector<std::byte> expected;
  std::vector<std::byte> actual;
  for (int block = 0; block < spec_.output_blocks(); ++block) {
    const Coterie_Buffer& range = output_blocks_[block];
    expected.resize(std::min(range.size, kChunkBytes));
    Predict(block, expected);
    for (size_t offset = 0; offset < range.size; offset += kChunkBytes) {
      actual.resize(std::min(range.size - offset, kChunkBytes));
      device_.Download(actual.data(), At(range, offset), actual.size());
      if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0)
        continue;
      for (size_t i = 0; i < actual.size(); i += size) {
        if (std::memcmp(&actual[i], &expected[i], size) != 0) ++wrong;
      }
    }
  }
  return wrong;
}

void Workload::Predict(int block, std::span<std::byte> out) const {
  const int source = SourceOfBlock(block);
  uint64_t position = first_position_;
  for (int to = 0; spec_.operation.scatters && to < rank_; ++to)
    position += spec_.CountBetween(source, to);
  if (spec_.reduction) {
    pattern_.FillReduced(position, out);
  } else {
    pattern_.FillInput(source, position, out);
  }
}

int Workload::SourceOfBlock(int block) const {
  if (spec_.operation.gathers) return block;
  const bool is_from_root = spec_.operation.id == Operation::kBroadcast ||
                            spec_.operation.id == Operation::kScatter;
  return is_from_root ? kRoot : previous_rank_;
}

void Workload::Enqueue(Coterie_Communicator* communicator) const {
  // Fills in the arguments that all the operations share.
  const auto with_common_fields = [&](auto args) {
    args.communicator = communicator;
    args.count = spec_.count;
    args.element_type = spec_.type.id;
    args.launch = launch_;
    return args;
  };
  const Coterie_ConstBuffer send = {input_.data, input_.size};
  const Coterie_Reduction reduction =
      spec_.reduction ? spec_.reduction->id : Coterie_Reduction{};
  switch (spec_.operation.id) {
    case Operation::kAllReduce:
      client::Communicator_AllReduce(
          with_common_fields(Coterie_Communicator_AllReduce_Args{
              .send = send, .recv = output_, .reduction = reduction}));
      break;
    case Operation::kBroadcast:
      client::Communicator_Broadcast(
          with_common_fields(Coterie_Communicator_Broadcast_Args{
              .send = send, .recv = output_, .root = kRoot}));
      break;
    case Operation::kReduceScatter:
      client::Communicator_ReduceScatter(
          with_common_fields(Coterie_Communicator_ReduceScatter_Args{
              .send = send, .recv = output_, .reduction = reduction}));
      break;
    case Operation::kAllGather:
      client::Communicator_AllGather(with_common_fields(
          Coterie_Communicator_AllGather_Args{.send = send, .recv = output_}));
      break;
    case Operation::kAllToAll:
      client::Communicator_AllToAll(
          with_common_fields(Coterie_Communicator_AllToAll_Args{
              .send = input_blocks_.data(),
              .recv = output_blocks_.data(),
              .num_blocks = output_blocks_.size()}));
      break;
    case Operation::kPermute:
      client::Communicator_Permute(with_common_fields(
          Coterie_Communicator_Permute_Args{.send = send,
                                            .recv = output_,
                                            .source = &previous_rank_,
                                            .targets = &next_rank_,
                                            .num_targets = 1}));
      break;
    case Operation::kSendRecv:
      client::Group(communicator, [&] {
        client::Communicator_Send(with_common_fields(
            Coterie_Communicator_Send_Args{.send = send, .peer = next_rank_}));
        client::Communicator_Recv(
            with_common_fields(Coterie_Communicator_Recv_Args{
                .recv = output_, .peer = previous_rank_}));
      });
      break;
    case Operation::kPutSignal:
      // Every call of a round puts the same bytes, so none needs to be
      // acknowledged.
      client::Group(communicator, [&] {
        client::Communicator_Put(with_common_fields(
            Coterie_Communicator_Put_Args{.send = send,
                                          .peer = next_rank_,
                                          .symmetric_memory = recv_memory_,
                                          .signals = signals_}));
        client::Communicator_WaitSignal({.communicator = communicator,
                                         .peer = previous_rank_,
                                         .signals = signals_,
                                         .num_raises = 1,
                                         .recv = output_,
                                         .launch = launch_});
      });
      break;
    case Operation::kReduce:
      client::Communicator_Reduce(with_common_fields(
          Coterie_Communicator_Reduce_Args{.send = send,
                                           .recv = output_,
                                           .reduction = reduction,
                                           .root = kRoot}));
      break;
    case Operation::kGather:
      client::Communicator_Gather(with_common_fields(
          Coterie_Communicator_Gather_Args{.send = send,
                                           .recv = output_blocks_.data(),
                                           .num_blocks = output_blocks_.size(),
                                           .root = kRoot}));
      break;
    case Operation::kScatter:
      client::Communicator_Scatter(with_common_fields(
          Coterie_Communicator_Scatter_Args{.send = input_blocks_.data(),
                                            .recv = output_,
                                            .num_blocks = input_blocks_.size(),
                                            .root = kRoot}));
      break;
    case Operation::kBarrier:
      client::Communicator_Barrier(
          {.communicator = communicator, .launch = launch_});
      break;
    case Operation::kAllGatherV:
    case Operation::kReduceScatterV:
    case Operation::kAllToAllV:
      EnqueueUneven(communicator);
      break;
  }
}

void Workload::EnqueueUneven(Coterie_Communicator* communicator) const {
  const auto call = [&]<typename Args>(Args (*function)(Args), Args args) {
    args.communicator = communicator;
    args.num_blocks = spec_.num_ranks;
    args.element_type = spec_.type.id;
    args.launch = launch_;
    function(args);
  };
  if (spec_.reduction) {
    call(client::Communicator_ReduceScatterV,
         {.send = input_blocks_.data(),
          .recv = output_,
          .counts = input_counts_.data(),
          .reduction = spec_.reduction->id});
  } else if (spec_.operation.scatters) {
    call(client::Communicator_AllToAllV,
         {.send = input_blocks_.data(),
          .send_counts = input_counts_.data(),
          .recv = output_blocks_.data(),
          .recv_counts = output_counts_.data()});
  } else {
    call(client::Communicator_AllGatherV, {.send = input_blocks_[0],
                                           .recv = output_blocks_.data(),
                                           .counts = output_counts_.data()});
  }
}

}  // namespace coterie::cli
