#include "clients/cli/workload.h"

#include <algorithm>
#include <cstring>

namespace coterie::cli {
namespace {

constexpr int kRoot = 0;

// A multiple of every element size.
constexpr size_t kChunkBytes = size_t{4} << 20U;

// Calls `visit` with each piece's offset and with host memory of its size.
void ForEachChunk(size_t size,
                  absl::FunctionRef<void(size_t, std::span<std::byte>)> visit) {
  std::vector<std::byte> chunk(std::min(size, kChunkBytes));
  for (size_t offset = 0; offset < size; offset += kChunkBytes) {
    visit(offset, {chunk.data(), std::min(size - offset, kChunkBytes)});
  }
}

std::byte* At(const Coterie_Buffer& buffer, size_t offset) {
  return static_cast<std::byte*>(buffer.data) + offset;
}

void InGroup(Coterie_Communicator* communicator,
             absl::FunctionRef<void()> calls) {
  client::Communicator_BeginGroup({.communicator = communicator});
  try {
    calls();
  } catch (const client::Error&) {
    client::Communicator_EndGroup(
        {.communicator = communicator, .discard = true});
    throw;
  }
  client::Communicator_EndGroup({.communicator = communicator});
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

Workload::Workload(const Case& spec, int rank, client::Device& device,
                   const Buffers& buffers)
    : spec_(spec),
      rank_(rank),
      previous_rank_((rank + spec.num_ranks - 1) % spec.num_ranks),
      next_rank_((rank + 1) % spec.num_ranks),
      device_(device),
      launch_(device.launch()),
      pattern_(spec.type, spec.reduction, spec.num_ranks),
      input_{buffers.send.get(), spec.block_bytes() * spec.input_blocks()},
      output_{buffers.recv.get(), spec.block_bytes() * spec.output_blocks()} {
  const size_t block = spec.block_bytes();
  if (spec.in_place) {
    std::byte* whole = buffers.recv.get();
    std::byte* own_block = whole + (spec.blocks() > 1 ? rank * block : 0);
    input_.data = spec.operation.gathers ? own_block : whole;
    output_.data = spec.operation.scatters ? own_block : whole;
  }
  for (int i = 0; i < spec.input_blocks(); ++i) {
    input_blocks_.push_back({At(input_, i * block), block});
  }
  for (int i = 0; i < spec.output_blocks(); ++i) {
    output_blocks_.push_back({At(output_, i * block), block});
  }
}

void Workload::Load(int round) {
  first_position_ = round;
  // In place, the inputs then overwrite some or all of the poison.
  ForEachOutputChunk([&](std::byte* device, std::span<std::byte> expected) {
    for (std::byte& byte : expected) byte = ~byte;
    device_.Upload(device, expected.data(), expected.size());
  });
  ForEachChunk(input_.size, [&](size_t offset, std::span<std::byte> chunk) {
    pattern_.FillInput(rank_, first_position_ + (offset / spec_.type.size),
                       chunk);
    device_.Upload(At(input_, offset), chunk.data(), chunk.size());
  });
}

uint64_t Workload::CountWrong() const {
  device_.Synchronize();
  const size_t size = spec_.type.size;
  uint64_t wrong = 0;
  std::vector<std::byte> actual;
  ForEachOutputChunk([&](std::byte* device, std::span<std::byte> expected) {
    actual.resize(expected.size());
    device_.Download(actual.data(), device, actual.size());
    if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return;
    for (size_t i = 0; i < actual.size(); i += size) {
      if (std::memcmp(&actual[i], &expected[i], size) != 0) ++wrong;
    }
  });
  return wrong;
}

void Workload::ForEachOutputChunk(ChunkVisitor visit) const {
  const uint64_t first =
      first_position_ + (spec_.operation.scatters ? rank_ * spec_.count : 0);
  for (int block = 0; block < spec_.output_blocks(); ++block) {
    ForEachChunk(spec_.block_bytes(),
                 [&](size_t offset, std::span<std::byte> chunk) {
                   const uint64_t position = first + (offset / spec_.type.size);
                   if (spec_.reduction) {
                     pattern_.FillReduced(position, chunk);
                   } else {
                     pattern_.FillInput(SourceOfBlock(block), position, chunk);
                   }
                   visit(At(output_blocks_[block], offset), chunk);
                 });
  }
}

int Workload::SourceOfBlock(int block) const {
  if (spec_.operation.gathers) return block;
  return spec_.operation.id == Operation::kBroadcast ? kRoot : previous_rank_;
}

void Workload::Enqueue(Coterie_Communicator* communicator) const {
  // Adds the fields that every collective has to those that are its own.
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
              .num_send = input_blocks_.size(),
              .recv = output_blocks_.data(),
              .num_recv = output_blocks_.size()}));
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
      InGroup(communicator, [&] {
        client::Communicator_Send(with_common_fields(
            Coterie_Communicator_Send_Args{.send = send, .peer = next_rank_}));
        client::Communicator_Recv(
            with_common_fields(Coterie_Communicator_Recv_Args{
                .recv = output_, .peer = previous_rank_}));
      });
      break;
  }
}

}  // namespace coterie::cli
