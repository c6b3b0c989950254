#include "tests/support/symmetric.h"

#include <cstring>

#include "tests/support/inputs.h"

namespace coterie::test {
namespace {

Coterie_Communicator* OrOwn(const Rank& rank,
                            Coterie_Communicator* communicator) {
  return communicator != nullptr ? communicator : rank.communicator();
}

template <typename Args>
Args CreateOrSkip(const Rank& rank, Args (*create)(Args), Args args) {
  args.communicator = OrOwn(rank, args.communicator);
  try {
    return create(args);
  } catch (const client::Error& error) {
    if (error.code() == COTERIE_CODE_UNIMPLEMENTED && rank.HasOnlyNccl()) {
      throw Skip(error.what());
    }
    throw;
  }
}

template <typename Layout>
Layout Unpack(const Coterie_KernelArgument& argument) {
  RequireEqual(argument.abi, COTERIE_KERNEL_ABI_COTERIE);
  RequireEqual(argument.version, COTERIE_KERNEL_ABI_VERSION);
  RequireEqual(argument.size, sizeof(Layout));
  RequireEqual(reinterpret_cast<uintptr_t>(argument.data) % 8, 0U);
  Layout layout;
  std::memcpy(&layout, argument.data, sizeof layout);
  RequireEqual(layout.version, argument.version);
  return layout;
}

}  // namespace

SharedBuffer::SharedBuffer(const Rank& rank, size_t size) {
  const auto made =
      client::Allocation_Create({.client = rank.client(),
                                 .size = size,
                                 .device_ordinal = rank.device_ordinal()});
  allocation.reset(made.allocation);
  range = {made.data, size};
}

Coterie_Buffer PartOf(Coterie_Buffer whole, size_t offset, size_t size) {
  REQUIRE(offset + size <= whole.size);
  return {static_cast<std::byte*>(whole.data) + offset, size};
}

void Write(const Rank& rank, void* address, const Bytes& contents) {
  rank.device().Upload(address, contents.data(), contents.size());
}

Bytes Read(const Rank& rank, const void* address, size_t size) {
  Bytes contents(size);
  rank.device().Download(contents.data(), address, size);
  return contents;
}

client::SymmetricMemory MakeSymmetricMemory(
    const Rank& rank, Coterie_SymmetricMemory_Create_Args args) {
  return client::SymmetricMemory(
      CreateOrSkip(rank, client::SymmetricMemory_Create, args)
          .symmetric_memory);
}

client::DeviceCommunicator MakeDeviceCommunicator(
    const Rank& rank, int32_t barrier_count,
    Coterie_Communicator* communicator) {
  const Coterie_DeviceRequirements requirements = Barriers(barrier_count);
  return client::DeviceCommunicator(
      CreateOrSkip(
          rank, client::DeviceCommunicator_Create,
          {.communicator = communicator, .requirements = &requirements})
          .device_communicator);
}

client::Multimem MakeMultimem(const Rank& rank,
                              Coterie_Multimem_Create_Args args) {
  args.communicator = OrOwn(rank, args.communicator);
  return client::Multimem(client::Multimem_Create(args).multimem);
}

client::KernelMetadata MakeMetadata(
    const Rank& rank, const std::vector<Coterie_Buffer>& parameters,
    Coterie_KernelMetadata_Create_Args args) {
  args.communicator = OrOwn(rank, args.communicator);
  args.parameters = parameters.data();
  args.num_parameters = parameters.size();
  return client::KernelMetadata(client::KernelMetadata_Create(args).metadata);
}

Coterie_DeviceRequirements Barriers(int32_t count) {
  return {.struct_size = Coterie_DeviceRequirements_STRUCT_SIZE,
          .lsa_barrier_count = count};
}

Registry::Registry(const Rank& rank, Coterie_MultimemNeed need)
    : rank_(rank),
      registry_(client::MultimemRegistry_Create({.need = need}).registry) {}

void Registry::Request(Coterie_Buffer range,
                       Coterie_Communicator* communicator) const {
  client::MultimemRegistry_Request({.registry = registry_.get(),
                                    .communicator = OrOwn(rank_, communicator),
                                    .range = range});
}

void Registry::Build() const {
  client::MultimemRegistry_Build({.registry = registry_.get()});
}

client::Multimem Registry::Get(Coterie_Buffer range,
                               Coterie_Communicator* communicator) const {
  return client::Multimem(
      client::MultimemRegistry_Get({.registry = registry_.get(),
                                    .communicator = OrOwn(rank_, communicator),
                                    .range = range})
          .multimem);
}

Coterie_SymmetricMemory_GetInfo_Args InfoOf(
    const client::SymmetricMemory& memory) {
  return client::SymmetricMemory_GetInfo({.symmetric_memory = memory.get()});
}

Coterie_DeviceCommunicator_GetInfo_Args InfoOf(
    const client::DeviceCommunicator& communicator) {
  return client::DeviceCommunicator_GetInfo(
      {.device_communicator = communicator.get()});
}

Coterie_Multimem_GetInfo_Args InfoOf(const client::Multimem& multimem) {
  return client::Multimem_GetInfo({.multimem = multimem.get()});
}

Coterie_KernelMetadata_GetInfo_Args InfoOf(
    const client::KernelMetadata& metadata) {
  return client::KernelMetadata_GetInfo({.metadata = metadata.get()});
}

Coterie_KernelWindow ArgumentOf(const client::SymmetricMemory& memory) {
  return Unpack<Coterie_KernelWindow>(InfoOf(memory).kernel_argument);
}

Coterie_KernelWindow ArgumentOf(const client::Multimem& multimem) {
  return Unpack<Coterie_KernelWindow>(InfoOf(multimem).kernel_argument);
}

Coterie_KernelCommunicator ArgumentOf(
    const client::DeviceCommunicator& communicator) {
  return Unpack<Coterie_KernelCommunicator>(
      InfoOf(communicator).kernel_argument);
}

void RequireReach(Rank& rank, Coterie_Buffer range, void* const* addresses,
                  Location location) {
  const Inputs contents = {.count = range.size, .seed = rank.NextSeed()};
  Write(rank, range.data, contents.Of(rank.index()));
  rank.Barrier();
  for (int peer = 0; peer < rank.size(); ++peer) {
    if (addresses[peer] == nullptr ||
        Read(rank, addresses[peer], range.size) != contents.Of(peer)) {
      Fail(Cat("cannot read rank ", peer, " at ", addresses[peer]), location);
    }
  }
  rank.Barrier();

  // Each rank writes its own slice of every range.
  const Inputs slices = {.count = range.size / rank.size(),
                         .seed = rank.NextSeed()};
  for (int peer = 0; peer < rank.size(); ++peer) {
    const Coterie_Buffer slice =
        PartOf({addresses[peer], range.size}, rank.index() * slices.count,
               slices.count);
    Write(rank, slice.data, slices.Of(rank.index() * rank.size() + peer));
  }
  rank.Barrier();
  for (int peer = 0; peer < rank.size(); ++peer) {
    const Coterie_Buffer slice =
        PartOf(range, peer * slices.count, slices.count);
    if (Read(rank, slice.data, slice.size) !=
        slices.Of(peer * rank.size() + rank.index())) {
      Fail(Cat("what rank ", peer, " wrote did not arrive"), location);
    }
  }
  rank.Barrier();
}

}  // namespace coterie::test
