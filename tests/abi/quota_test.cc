// Under a CPU quota, waiting ranks sleep and do not spin. This program replaces
// `fopen64`, through which streams open files, to show the plugin a cgroup of
// the test's own. It also replaces `sched_yield`, to count the calls. So it
// stands apart, and sanitized builds leave it out.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <string>
#include <thread>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel.h"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/require.h"
#include "tests/support/tagged.h"

namespace {

// The folder that stands for the cgroup's files in /proc/self, if any.
const std::string* process_folder = nullptr;
thread_local int num_yields = 0;

}  // namespace

// NOLINTBEGIN(readability-i*): these are glibc's names.
extern "C" [[gnu::visibility("default")]] FILE* fopen64(const char* path,
                                                        const char* mode) {
  std::string name = path;
  if (process_folder != nullptr &&
      (name == "/proc/self/cgroup" || name == "/proc/self/mountinfo"))
    name = *process_folder + name.substr(name.rfind('/'));
  return reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"))(
      name.c_str(), mode);
}

extern "C" [[gnu::visibility("default")]] int sched_yield() noexcept {
  ++num_yields;
  return static_cast<int>(syscall(SYS_sched_yield));
}
// NOLINTEND(readability-i*)

namespace coterie::test {
namespace {

using Wait = std::function<void(Coterie_Communicator*, int rank)>;

// Returns how often rank 0 yields while it waits for rank 1, which is late.
int CountYields(const Wait& wait) {
  const client::Client client = HostClient();
  const client::Clique clique = client::MakeClique(client, 2);
  int count = 0;
  InParallel(2, [&](int rank) {
    wait(client::GetCommunicator(clique, rank).get(), rank);
    if (rank == 0) count = num_yields;
  });
  return count;
}

// Runs `call` several times, with rank 1 late. Rank 0 counts its yields in
// them.
void RepeatWithLateRank(int rank, const std::function<void()>& call) {
  num_yields = 0;
  for (int i = 0; i < 10; ++i) {
    if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    call();
  }
}

void WaitInCollective(Coterie_Communicator* communicator, int rank) {
  RepeatWithLateRank(rank, [&] {
    client::Communicator_Barrier({.communicator = communicator});
  });
}

void WaitInTaggedTransfer(Coterie_Communicator* communicator, int rank) {
  RepeatWithLateRank(rank, [&] {
    (rank == 0 ? Tagged::Receive(communicator, 1, 0)
               : Tagged::Send(communicator, 0, 0))
        .Await();
  });
}

void WaitInOwnKernel(Coterie_Communicator* communicator, int rank) {
  const Coterie_DeviceRequirements requirements = {
      .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE,
      .lsa_barrier_count = 1};
  const client::DeviceCommunicator handle(
      client::DeviceCommunicator_Create(
          {.communicator = communicator, .requirements = &requirements})
          .device_communicator);
  const auto& packed = *static_cast<const Coterie_KernelCommunicator*>(
      client::DeviceCommunicator_GetInfo({.device_communicator = handle.get()})
          .kernel_argument.data);
  RepeatWithLateRank(rank, [&] { REQUIRE(kernel::Barrier(packed, 0).Sync()); });
}

// Runs `body` in a process whose cgroup has `cpu_max`.
void UnderQuota(const std::string& cpu_max, const std::function<void()>& body) {
  const client::TemporaryDirectory folder;
  std::ofstream(folder.path() + "/cgroup") << "0::/\n";
  std::ofstream(folder.path() + "/mountinfo")
      << "36 27 0:32 / " << folder.path() << " rw - cgroup2 cgroup2 rw\n";
  std::ofstream(folder.path() + "/cpu.max") << cpu_max << '\n';
  ChildProcess process([&] {
    process_folder = &folder.path();
    body();
  });
  EXPECT_EQ(process.Wait(), 0) << "with a cpu.max of " << cpu_max;
}

void ExpectYieldsOnlyWithACoreForEachRank(const Wait& wait) {
  UnderQuota("max 100000", [&] { REQUIRE(CountYields(wait) > 0); });
  UnderQuota("200000 100000", [&] { REQUIRE(CountYields(wait) > 0); });
  UnderQuota("90000 100000", [&] { RequireEqual(CountYields(wait), 0); });
}

TEST(Quota, StopsTheSpinningOfCollectives) {
  ExpectYieldsOnlyWithACoreForEachRank(WaitInCollective);
}

TEST(Quota, StopsTheSpinningOfTaggedTransfers) {
  ExpectYieldsOnlyWithACoreForEachRank(WaitInTaggedTransfer);
}

TEST(Quota, StopsTheSpinningOfKernelBarriers) {
  ExpectYieldsOnlyWithACoreForEachRank(WaitInOwnKernel);
}

// An abort polls for the end of its clique's work, with the same Backoff as the
// waits for a GPU. Here that work is queued behind a callback.
TEST(Quota, StopsTheSpinningOfPolls) {
  const auto count_yields = [] {
    static std::atomic<bool> may_go_on = false;
    const client::Client client = HostClient();
    const client::Clique clique = client::MakeClique(client, 2);
    const client::Stream stream = client::MakeStream(client);
    client::Stream_AddCallback(
        {.stream = stream.get(), .callback = [](void*) -> Coterie_Error* {
           may_go_on.wait(false);
           return nullptr;
         }});
    client::Communicator_Barrier(
        {.communicator = client::GetCommunicator(clique, 0).get(),
         .launch = {.stream = stream.get()}});
    num_yields = 0;
    for (int i = 0; i < 3; ++i)
      REQUIRE(!client::Clique_Abort({.clique = clique.get()}).is_idle);
    return num_yields;
  };
  UnderQuota("max 100000", [&] { REQUIRE(count_yields() > 0); });
  UnderQuota("90000 100000", [&] { RequireEqual(count_yields(), 0); });
}

}  // namespace
}  // namespace coterie::test
