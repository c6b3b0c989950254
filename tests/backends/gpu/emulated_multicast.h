// What the tests of multicast on the fake driver share.
#ifndef COTERIE_TESTS_BACKENDS_GPU_EMULATED_MULTICAST_H_
#define COTERIE_TESTS_BACKENDS_GPU_EMULATED_MULTICAST_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "coterie/kernel_abi.h"
#include "tests/backends/gpu/emulated_memory.h"

namespace coterie::test {

inline bool HasMulticast(const Target& target) {
  return (target.backend == "peer" && HasGpuPerRank(target)) ||
         (target.backend == "cuda" && target.num_ranks == 2);
}

inline client::Multimem MakeMultimem(Coterie_Communicator* communicator,
                                     Coterie_Buffer range,
                                     Coterie_MultimemNeed need) {
  return client::Multimem(
      client::Multimem_Create(
          {.communicator = communicator, .range = range, .need = need})
          .multimem);
}

inline const Coterie_KernelWindow& WindowOf(
    const Coterie_KernelArgument& argument) {
  return *static_cast<const Coterie_KernelWindow*>(argument.data);
}

// Collective. A kernel with this argument must reach both ends of every rank's
// range, and through `multicast`, unless it is null, those of its own.
inline void RequireReach(Rank& rank, Coterie_Buffer range,
                         const Coterie_KernelArgument& argument,
                         void* multicast) {
  const Coterie_KernelWindow& window = WindowOf(argument);
  const int device = rank.device_ordinal();
  RequireEqual(window.multimem_address, multicast);
  for (const size_t offset : {size_t{0}, range.size - sizeof(uint32_t)}) {
    const auto word_of = [&](void* start) {
      auto* word = static_cast<uint32_t*>(start) + (offset / sizeof(uint32_t));
      REQUIRE(COTERIE_FAKE(FakeCudaCanAccess)(device, word));
      return word;
    };
    const auto mark = static_cast<uint32_t>(rank.NextSeed());
    *word_of(range.data) = mark + rank.index();
    rank.Barrier();
    for (int peer = 0; peer < rank.size(); ++peer)
      RequireEqual(*word_of(window.peer_addresses[peer]), mark + peer);
    if (multicast != nullptr) {
      uint32_t bound = 0;
      REQUIRE(COTERIE_FAKE(FakeCudaReadMulticast)(device, word_of(multicast),
                                                  &bound));
      RequireEqual(bound, mark + rank.index());
    }
    rank.Barrier();
  }
}

inline void RequireHardware(Rank& rank, Coterie_Buffer range) {
  const client::Multimem multimem =
      MakeMultimem(rank.communicator(), range, COTERIE_MULTIMEM_NEED_HARDWARE);
  const auto info = InfoOf(multimem);
  RequireEqual(info.kind, COTERIE_MULTIMEM_KIND_HARDWARE);
  REQUIRE(info.address != nullptr);
  RequireReach(rank, range, info.kernel_argument, info.address);

  const client::SymmetricMemory memory = Register(rank.communicator(), range);
  const auto registered = test::InfoOf(memory);
  REQUIRE(registered.multimem_address != nullptr);
  RequireReach(rank, range, registered.kernel_argument,
               registered.multimem_address);
}

inline void RequireFallback(Rank& rank, Coterie_Buffer range,
                            const char* reason) {
  const client::Multimem multimem =
      MakeMultimem(rank.communicator(), range, COTERIE_MULTIMEM_NEED_ANY);
  const auto info = InfoOf(multimem);
  RequireEqual(info.kind, COTERIE_MULTIMEM_KIND_SOFTWARE);
  REQUIRE(info.address == nullptr);
  RequireMention(info.debug_string, reason);
  RequireReach(rank, range, info.kernel_argument, nullptr);

  const client::SymmetricMemory memory = Register(rank.communicator(), range);
  const auto registered = test::InfoOf(memory);
  REQUIRE(registered.multimem_address == nullptr);
  RequireMention(registered.debug_string, reason);
  RequireReach(rank, range, registered.kernel_argument, nullptr);

  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {reason}, [&] {
    MakeMultimem(rank.communicator(), range, COTERIE_MULTIMEM_NEED_HARDWARE);
  });
  client::Clique_CheckHealth({.clique = rank.clique()});
}

// Checks a sum in registered memory, and gives the algorithm that did it.
inline std::string SumFloats(Rank& rank, size_t count = size_t{1} << 20) {
  const Block block(rank, count * sizeof(float));
  const client::SymmetricMemory memory =
      Register(rank.communicator(), block.whole());
  const std::span values(reinterpret_cast<float*>(block.data), count);
  std::ranges::fill(values, 1.0F);
  client::Communicator_AllReduce({.communicator = rank.communicator(),
                                  .send = {block.data, block.size},
                                  .recv = block.whole(),
                                  .count = count,
                                  .element_type = COTERIE_TYPE_F32,
                                  .launch = rank.device().launch()});
  rank.device().Synchronize();
  RequireEqual(std::ranges::count(values, rank.size()), std::ssize(values));
  return client::Communicator_GetInfo({.communicator = rank.communicator()})
      .last_algorithm;
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_BACKENDS_GPU_EMULATED_MULTICAST_H_
