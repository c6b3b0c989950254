// The table of every parameter's address on every rank, in OpenXLA's layout.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(Metadata);

constexpr uint8_t kJunk = 0xee;

void CopyToDevice(const client::KernelMetadata& metadata, Coterie_Buffer block,
                  Coterie_Launch launch) {
  client::KernelMetadata_CopyToDevice(
      {.metadata = metadata.get(), .block = block, .launch = launch});
}

Coterie_Buffer ViewOf(const client::KernelMetadata& metadata,
                      Coterie_Buffer block, size_t index) {
  return client::KernelMetadata_GetParameter({.metadata = metadata.get(),
                                              .block = block,
                                              .parameter_index = index})
      .view;
}

void* const* AddressesOf(const client::KernelMetadata& metadata,
                         size_t parameter) {
  const auto info = InfoOf(metadata);
  return info.addresses + parameter * info.num_ranks;
}

// `count` parameters of one byte each.
std::vector<Coterie_Buffer> Bytewise(Coterie_Buffer range, size_t count) {
  std::vector<Coterie_Buffer> parameters(count);
  for (size_t p = 0; p < count; ++p) parameters[p] = PartOf(range, p, 1);
  return parameters;
}

// Written from OpenXLA's layout, not from kernel_abi.h: 8-byte little-endian
// fields of the rank, the table's address, the multicast base, then the table.
Bytes ExpectedBlock(const Rank& rank, const client::KernelMetadata& metadata,
                    const GuardedBuffer& block, void* multicast) {
  Bytes bytes;
  const auto append = [&](uint64_t field) {
    for (int shift = 0; shift < 64; shift += 8) bytes.push_back(field >> shift);
  };
  append(rank.index());
  append(reinterpret_cast<uintptr_t>(block.data()) + 24);
  append(reinterpret_cast<uintptr_t>(multicast));
  const auto info = InfoOf(metadata);
  for (size_t i = 0; i < info.num_parameters * info.num_ranks; ++i) {
    append(reinterpret_cast<uintptr_t>(info.addresses[i]));
  }
  return bytes;
}

RANK_TEST(MetadataHasAddressesThatTheReaderCanUse, IsRepresentative(target)) {
  const SharedBuffer first(rank, 8 * kPage);
  const SharedBuffer second(rank, kPage);
  // Sizes and offsets differ between parameters and between ranks.
  const std::vector<Coterie_Buffer> parameters = {
      PartOf(first.range, 3 + 100 * rank.index(), 50 + rank.index()),
      second.range,
      {},
      PartOf(first.range, 5 * kPage, 3 * kPage),
      PartOf(first.range, kPage, 0),
      second.range};
  const client::KernelMetadata metadata = MakeMetadata(rank, parameters);
  RequireEqual(InfoOf(metadata).num_parameters, parameters.size());
  RequireEqual(InfoOf(metadata).num_ranks, static_cast<size_t>(rank.size()));

  for (size_t p = 0; p < parameters.size(); ++p) {
    void* const* addresses = AddressesOf(metadata, p);
    if (parameters[p].size == 0) {
      RequireEqual(std::count(addresses, addresses + rank.size(), nullptr),
                   rank.size());
      continue;
    }
    RequireEqual(addresses[rank.index()], parameters[p].data);
    RequireReach(rank,
                 PartOf(parameters[p], 0, p == 0 ? 50 : parameters[p].size),
                 addresses);
  }
}

RANK_TEST(AParameterMayBeEmptyOnSomeRanks, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  const Bytes contents(kPage, rank.index());
  Write(rank, buffer.range.data, contents);
  const client::KernelMetadata metadata =
      MakeMetadata(rank, {rank.index() == 1 ? Coterie_Buffer{} : buffer.range});
  REQUIRE(AddressesOf(metadata, 0)[1] == nullptr);
  REQUIRE(Read(rank, AddressesOf(metadata, 0)[2], kPage) == Bytes(kPage, 2));
  rank.Barrier();
}

RANK_TEST(AParameterMayLieInSymmetricMemory, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, 4 * kPage);
  client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  const Coterie_Buffer parameter =
      PartOf(buffer.range, kPage * rank.index() + 8, 100);
  const client::KernelMetadata metadata = MakeMetadata(rank, {parameter});
  memory.reset();
  RequireReach(rank, parameter, AddressesOf(metadata, 0));
}

RANK_TEST(MetadataTakes4096Parameters, HasThreeRanks(target)) {
  constexpr size_t kCount = 4096;
  const SharedBuffer buffer(rank, kCount);
  const client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  const client::KernelMetadata metadata =
      MakeMetadata(rank, Bytewise(buffer.range, kCount));
  for (int peer = 0; peer < rank.size(); ++peer) {
    const auto* start =
        static_cast<std::byte*>(InfoOf(memory).peer_addresses[peer]);
    for (size_t p = 0; p < kCount; ++p)
      REQUIRE(AddressesOf(metadata, p)[peer] == start + p);
  }
}

RANK_TEST(AParameterMayBeOrdinaryMemory,
          HasThreeRanks(target) && (target.on_gpu() || !target.processes)) {
  const client::Device::Memory first = rank.Allocate(100);
  const client::Device::Memory second = rank.Allocate(100);
  const client::KernelMetadata metadata =
      MakeMetadata(rank, {{first.get(), 100}, {second.get(), 100}});
  RequireReach(rank, {first.get(), 100}, AddressesOf(metadata, 0));
  RequireReach(rank, {second.get(), 100}, AddressesOf(metadata, 1));
}

RANK_TEST(TheMetadataBlockHasOpenXlasBytes, IsRepresentative(target)) {
  const SharedBuffer buffer(rank, kPage);
  const client::Multimem multimem = MakeMultimem(
      rank, {.range = buffer.range, .need = COTERIE_MULTIMEM_NEED_ANY});
  const size_t row_size = 8 * rank.size();
  for (const size_t count : {0, 1, 2}) {
    const std::vector<Coterie_Buffer> parameters =
        Bytewise(buffer.range, count);
    const bool has_multimem = count == 2;
    const client::KernelMetadata metadata =
        MakeMetadata(rank, parameters,
                     {.multimem = has_multimem ? multimem.get() : nullptr});
    RequireEqual(InfoOf(metadata).block_size, 24 + count * row_size);

    const GuardedBuffer block(rank, Bytes(24 + count * row_size, kJunk), 8);
    CopyToDevice(metadata, block.recv(), rank.device().launch());
    block.RequireHolds(
        ExpectedBlock(rank, metadata, block,
                      has_multimem ? InfoOf(multimem).address : nullptr));
    for (size_t p = 0; p < count; ++p) {
      const Coterie_Buffer view = ViewOf(metadata, block.recv(), p);
      REQUIRE(view.data == block.data() + 24 + p * row_size);
      RequireEqual(view.size, row_size);
    }
    RequireError(kInvalid, {"parameter_index", Cat(count)},
                 [&] { ViewOf(metadata, block.recv(), count); });
  }
}

RANK_TEST(AKernelFollowsTheMetadataBlock, IsRepresentative(target)) {
  const Launcher<MarkParameterKernel> launcher(rank);
  const SharedBuffer buffer(rank, kPage);
  const size_t size = rank.size();
  const Coterie_Buffer marked = PartOf(buffer.range, 64 + rank.index(), size);
  Write(rank, marked.data, Bytes(size, kJunk));
  const client::KernelMetadata metadata =
      MakeMetadata(rank, {PartOf(buffer.range, 0, 64), marked});
  const GuardedBuffer block(rank, Bytes(InfoOf(metadata).block_size));
  CopyToDevice(metadata, block.recv(), rank.device().launch());

  launcher.Launch(
      {.metadata =
           reinterpret_cast<const Coterie_KernelMetadataHeader*>(block.data()),
       .num_ranks = rank.size(),
       .parameter = 1,
       .base = 100});
  rank.device().Synchronize();
  rank.Barrier();
  REQUIRE(Read(rank, marked.data, size) == Bytes(size, 100 + rank.index()));
}

RANK_TEST(AWrongMetadataBlockIsRefusedUntouched, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  const client::KernelMetadata metadata = MakeMetadata(rank, {buffer.range});
  const size_t size = InfoOf(metadata).block_size;
  const Bytes junk(size + 8, kJunk);
  const GuardedBuffer space(rank, junk);
  Coterie_Launch launch = rank.device().launch();

  for (const size_t wrong : {size - 8, size + 8}) {
    const Coterie_Buffer block = PartOf(space.recv(), 0, wrong);
    RequireError(kInvalid, {Cat(wrong), Cat(size)},
                 [&] { CopyToDevice(metadata, block, launch); });
    RequireError(kInvalid, {Cat(wrong), Cat(size)},
                 [&] { ViewOf(metadata, block, 0); });
  }
  RequireError(kInvalid, {"null"},
               [&] { CopyToDevice(metadata, {nullptr, size}, launch); });
  RequireError(kInvalid, {"align"}, [&] {
    CopyToDevice(metadata, PartOf(space.recv(), 4, size), launch);
  });
  Coterie_Event* event = nullptr;
  launch.event = &event;
  RequireError(kInvalid, {"event"}, [&] {
    CopyToDevice(metadata, PartOf(space.recv(), 0, size), launch);
  });
  space.RequireHolds(junk);
}

}  // namespace
}  // namespace coterie::test
