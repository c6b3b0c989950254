// A launch that asks for no event allocates nothing. This program replaces
// malloc to count, so it stands apart, and sanitized builds leave it out.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace {
thread_local size_t allocations = 0;
}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are glibc's names.
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* old, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
void* calloc(size_t nmemb, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(nmemb, size);
}
void* realloc(void* ptr, size_t size) noexcept {
  ++allocations;
  return __libc_realloc(ptr, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
}
// NOLINTEND(readability-identifier-naming)

namespace coterie::test {
namespace {

// A GPU's driver allocates as it pleases, so only `host` can be counted.
bool IsChosen(const Target& target) {
  return !target.on_gpu() && target.num_ranks == 3;
}

void RequireWarmLaunchesAllocateNothing(Rank& rank, Coterie_Stream* stream) {
  for (const Operation operation : kAllOperations) {
    for (const size_t count : {3, 100'003}) {
      const Call call = {.operation = operation, .count = count};
      const CheckedCall checked(rank, call);
      const auto launch_repeatedly = [&] {
        const size_t before = allocations;
        for (int i = 0; i < 8; ++i) {
          // The other ranks go to sleep in these waits.
          if (i == rank.index())
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
          checked.Launch({.stream = stream});
          if (stream != nullptr) client::Stream_Synchronize({.stream = stream});
        }
        return allocations - before;
      };
      launch_repeatedly();
      size_t made = launch_repeatedly();
      // Across machines, a pool grows whenever more frames are in flight than
      // ever before. So it may take a few more calls to become warm.
      for (int i = 0; i < (rank.target().spans_machines() ? 3 : 0); ++i)
        made = std::min(made, launch_repeatedly());
      if (made != 0) Fail(Cat(call.Describe(), ": ", made, " allocations"));
      checked.Verify();
    }
  }
}

RANK_TEST(TheCountSeesThePlugin, IsChosen(target)) {
  const CheckedCall checked(rank, {.count = 3});
  const size_t before = allocations;
  const client::Event event = checked.LaunchWithEvent({});
  REQUIRE(allocations > before);
}

RANK_TEST(ALaunchOnTheCallingThreadAllocatesNothing, IsChosen(target)) {
  RequireWarmLaunchesAllocateNothing(rank, nullptr);
}

RANK_TEST(ALaunchOnAStreamAllocatesNothing, IsChosen(target)) {
  RequireWarmLaunchesAllocateNothing(rank, rank.side_stream());
}

}  // namespace
}  // namespace coterie::test
