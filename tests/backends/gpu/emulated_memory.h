// What the tests of registered memory on the fakes share.
#ifndef COTERIE_TESTS_BACKENDS_GPU_EMULATED_MEMORY_H_
#define COTERIE_TESTS_BACKENDS_GPU_EMULATED_MEMORY_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "coterie/coterie.hpp"
#include "tests/support/fake_control.h"
#include "tests/support/rank.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {

// Larger cliques share GPUs.
inline constexpr int kNumGpus = 3;
inline const ScopedVariable kGpus("FAKE_CUDA_DEVICES", Cat(kNumGpus));
inline const ScopedVariable kSlots("FAKE_CUDA_MULTICAST", "on");

// The fake driver's, for allocations and multicast alike.
inline constexpr size_t kGranularity = size_t{64} << 10;

inline bool HasGpuPerRank(const Target& target) {
  return target.num_ranks > 1 && target.num_ranks <= kNumGpus;
}

struct Block {
  explicit Block(const Rank& rank, size_t bytes = 3 * kGranularity)
      : size(bytes) {
    const auto made =
        client::Allocation_Create({.client = rank.client(),
                                   .size = size,
                                   .device_ordinal = rank.device_ordinal()});
    allocation.reset(made.allocation);
    data = static_cast<std::byte*>(made.data);
  }

  Coterie_Buffer whole() const { return {data, size}; }

  client::Allocation allocation;
  std::byte* data;
  size_t size;
};

inline client::SymmetricMemory Register(Coterie_Communicator* communicator,
                                        Coterie_Buffer range) {
  return client::SymmetricMemory(
      client::SymmetricMemory_Create(
          {.communicator = communicator, .range = range})
          .symmetric_memory);
}

inline void RequireMention(std::string_view text, std::string_view part,
                           Location location = Location::current()) {
  if (text.find(part) == std::string_view::npos)
    Fail(Cat('"', text, "\" does not mention \"", part, '"'), location);
}

// Collective. Runs `body` with a variable set in every rank's process.
inline void WithVariable(const Rank& rank, const char* name,
                         const std::string& value,
                         const std::function<void()>& body) {
  rank.Barrier();
  {
    std::optional<ScopedVariable> variable;
    if (rank.target().processes || rank.index() == 0)
      variable.emplace(name, value);
    rank.Barrier();
    body();
    rank.Barrier();
  }
  rank.Barrier();
}

inline std::string DescribeCounts() {
  const FakeCudaCounts counts = COTERIE_FAKE(FakeCudaGetCounts)();
  return Cat(counts.violations, " violations, ", counts.handles, " handles, ",
             counts.reservations, " reservations, ", counts.mappings,
             " mappings, ", counts.ipc_mappings, " IPC mappings, ",
             counts.multicast_objects, " multicast objects, ",
             counts.multicast_bindings, " bindings");
}

// The plugin may release in the background. This waits until `has_ended`, but
// for no longer than ten seconds.
inline void AwaitRelease(const std::function<bool()>& has_ended) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::seconds(10);
  while (!has_ended() && steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

inline bool HasNoMulticastLeft() {
  const FakeCudaCounts counts = COTERIE_FAKE(FakeCudaGetCounts)();
  return counts.multicast_bindings == 0 && counts.multicast_objects == 0;
}

// Collective. Runs `body` on a new clique. By that clique's end it must have
// given back all that it took, and broken none of the fakes' rules.
inline void RequireClean(Rank& rank, const std::function<void()>& body,
                         Location location = Location::current()) {
  AwaitRelease(HasNoMulticastLeft);
  rank.Rejoin();
  const std::string before = DescribeCounts();
  rank.Barrier();
  body();
  rank.Rejoin();
  AwaitRelease([&] { return DescribeCounts() == before; });
  RequireEqual(DescribeCounts(), before, location);
  rank.Barrier();
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_BACKENDS_GPU_EMULATED_MEMORY_H_
