// Cliques that come and go leave nothing behind. This program replaces `new` to
// count the heap, so it stands apart, and sanitized builds leave it out.
#include <dlfcn.h>
#include <malloc.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <new>
#include <string>
#include <thread>
#include <utility>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/fake_control.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace {

std::atomic<int64_t> heap_bytes = 0;

void* Counted(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  heap_bytes += malloc_usable_size(block);
  return block;
}

void Free(void* block) {
  heap_bytes -= malloc_usable_size(block);
  std::free(block);
}

}  // namespace

// The library's other forms call these.
void* operator new(size_t size) { return Counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return Counted(memalign(static_cast<size_t>(alignment), size));
}
void operator delete(void* block) noexcept { Free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { Free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  Free(block);
}

namespace coterie::test {
namespace {

// Each further arena would look like a leak of 64 MiB.
const int kHasOneArena = mallopt(M_ARENA_MAX, 1);

int64_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// Of the GPU whose context the rank's device has made current.
int64_t FreeGpuMemory() {
  const auto get_info = reinterpret_cast<int (*)(size_t*, size_t*)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2"));
  size_t free = 0;
  size_t total = 0;
  RequireEqual(get_info(&free, &total), 0);
  return static_cast<int64_t>(free);
}

// What this process holds.
struct ResourceUsage {
  explicit ResourceUsage(const Target& target) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      size_t length = 0;
      const uint64_t begin = std::stoull(line, &length, 16);
      mapped_bytes += std::stoull(line.substr(length + 1), nullptr, 16) - begin;
      file_mappings += line.find('/') != std::string::npos;
    }
    if (target.on_real_gpu() && !target.processes)
      free_gpu_bytes = FreeGpuMemory();
    if (!target.on_gpu() || target.on_real_gpu()) return;
    const FakeCudaCounts counts = COTERIE_FAKE(FakeCudaGetCounts)();
    gpu_objects = counts.violations + counts.handles + counts.reservations +
                  counts.mappings + counts.ipc_mappings;
  }

  bool IsWithin(const ResourceUsage& baseline) const {
    // The C library keeps up to 40 MiB of stacks for later threads.
    constexpr int64_t kCachedStacks = 64 << 20;
    // A pool or a table may have grown once. A leak of the smallest block, in
    // only one kind of cycle, comes to more.
    constexpr int64_t kPools = 2 << 10;
    // Less than one clique takes.
    constexpr int64_t kGpuPools = 16 << 20;
    return free_gpu_bytes >= baseline.free_gpu_bytes - kGpuPools &&
           descriptors <= baseline.descriptors && threads <= baseline.threads &&
           file_mappings <= baseline.file_mappings &&
           gpu_objects <= baseline.gpu_objects &&
           mapped_bytes <= baseline.mapped_bytes + kCachedStacks &&
           heap <= baseline.heap + kPools;
  }

  std::string ToString() const {
    return Cat(descriptors, " descriptors, ", threads, " threads, ",
               file_mappings, " mapped files, ", gpu_objects, " GPU objects, ",
               mapped_bytes >> 20, " MiB mapped, ", heap, " bytes of heap, ",
               free_gpu_bytes >> 20, " MiB free on the GPU");
  }

  int64_t heap = heap_bytes;
  int64_t descriptors = CountEntries("/proc/self/fd");
  int64_t threads = CountEntries("/proc/self/task");
  int64_t file_mappings = 0;
  int64_t mapped_bytes = 0;
  int64_t gpu_objects = 0;
  int64_t free_gpu_bytes = 0;
};

// The ways in which a clique lives and ends. All are collective.

void SumAndDestroy(Rank& rank, const client::Client& client) {
  RequireSums(rank, Form(rank, client));
}

void SumOnANewClient(Rank& rank, const client::Client& /*client*/) {
  RequireSums(rank, Form(rank, rank.MakeClient()));
}

void AbortDuringASum(Rank& rank, const client::Client& client) {
  const client::Clique clique = Form(rank, client);
  if (rank.index() == 0) {
    client::Clique_Abort({.clique = clique.get()});
  } else {
    RequireError(COTERIE_CODE_ABORTED, {}, [&] { RequireSums(rank, clique); });
  }
  rank.device().Synchronize();
}

void AbortWithRegisteredMemory(Rank& rank, const client::Client& client) {
  const SharedBuffer buffer(rank, kPage);
  const client::Clique clique = Form(rank, client);
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank.index());
  const client::SymmetricMemory memory = MakeSymmetricMemory(
      rank, {.communicator = communicator.get(), .range = buffer.range});
  rank.Barrier();
  client::Clique_Abort({.clique = clique.get()});
}

void SplitAndRegroup(Rank& rank, const client::Client& client) {
  const client::Clique parent = Form(rank, client);
  const auto children = Split(parent.get(), {{AllDevices(rank)}});
  const client::Clique regrouped = Regroup(children[0].get());
  rank.Barrier();
  RequireSums(rank, regrouped);
}

void AcquireAndEvict(Rank& rank, const client::Client& client) {
  const Run run = Acquire({.client = client.get(),
                           .device = rank.index(),
                           .device_ordinal = rank.device_ordinal()},
                          {{{AllDevices(rank)}}});
  rank.Barrier();
  RequireSums(rank, run.cliques[0]);
  rank.Barrier();
  client::Clique_Abort({.clique = run.cliques[0].get()});
}

void FailToForm(Rank& rank, const client::Client& /*client*/) {
  const client::Client client =
      rank.MakeClient({{"check_calls", rank.index() == 0 ? "on" : "off"}});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"check_calls"},
               [&] { Form(rank, client); });
}

constexpr std::array kCycles = {SumAndDestroy,   SumOnANewClient,
                                AbortDuringASum, AbortWithRegisteredMemory,
                                SplitAndRegroup, AcquireAndEvict,
                                FailToForm};

void RunCycles(Rank& rank, const client::Client& client, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    kCycles[i % kCycles.size()](rank, client);
    rank.Barrier();
  }
}

// The plugin lets go of some things in the background.
template <typename Condition>
ResourceUsage AwaitUsage(const Target& target, const Condition& is_settled) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::seconds(20);
  while (true) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const ResourceUsage now(target);
    if (is_settled(now) || steady_clock::now() > deadline) return now;
  }
}

bool IsChosen(const Target& target) {
  return target.num_ranks == 2 && !target.reproducible;
}

size_t CountCycles(const Target& target) {
  // A few cycles show any leak but a few bytes of heap. Threads on `host` and
  // on an emulated `peer` show those too, in the code that the others share.
  const bool counts_bytes =
      !target.processes && !target.may_use_nccl() && !target.on_real_gpu();
  if (IsSet("COTERIE_TEST_EXHAUSTIVE")) return 1000;
  return (counts_bytes ? 100 : 5) * kCycles.size();
}

RANK_TEST(ManyCliquesLeaveNothingBehind, IsChosen(target)) {
  const Target& target = rank.target();
  const bool is_observer = target.processes || rank.index() == 0;
  // It lives on, as a framework's does, so that it cannot hide what it gathers.
  const client::Client client = rank.MakeClient();

  // The first of each kind loads libraries and fills pools.
  RunCycles(rank, client, 2 * kCycles.size());
  ResourceUsage baseline(target);
  if (is_observer) {
    baseline = AwaitUsage(target, [&](const ResourceUsage& now) {
      return std::exchange(baseline, now).ToString() == now.ToString();
    });
  }
  rank.Barrier();

  RunCycles(rank, client, CountCycles(target));
  if (is_observer) {
    const ResourceUsage after = AwaitUsage(
        target,
        [&](const ResourceUsage& now) { return now.IsWithin(baseline); });
    if (!after.IsWithin(baseline))
      Fail(Cat("from ", baseline.ToString(), "\nto ", after.ToString()));
  }
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
