// Ranks in containers and sandboxes. Each is a child that confines itself.
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/child_process.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

namespace fs = std::filesystem;

constexpr int kNumConfinedRanks = 2;

// Makes `calls` fail with `error`, on this thread and those that it starts.
void Forbid(const std::vector<uint32_t>& calls, uint32_t error) {
  std::vector<sock_filter> steps = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t call : calls) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program = {static_cast<uint16_t>(steps.size()),
                              steps.data()};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void ForbidNewerCalls(uint32_t error) {
  Forbid({SYS_memfd_create, SYS_getrandom, SYS_set_robust_list,
          SYS_get_robust_list, SYS_pidfd_open, SYS_pidfd_getfd,
          SYS_pidfd_send_signal, SYS_process_vm_readv, SYS_process_vm_writev,
          SYS_close_range, SYS_membarrier, SYS_statx, SYS_renameat2,
          SYS_openat2, SYS_faccessat2},
         error);
  // With any other error, the C library itself starts no thread.
  Forbid({SYS_clone3}, ENOSYS);
}

// From here on, no other process sees this one's mounts.
void EnterOwnMounts() {
  const std::string user = Cat(geteuid(), " ", geteuid(), " 1");
  const std::string group = Cat(getegid(), " ", getegid(), " 1");
  REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
  REQUIRE(!!(std::ofstream("/proc/self/uid_map") << user << std::flush));
  std::ofstream("/proc/self/setgroups") << "deny";
  REQUIRE(!!(std::ofstream("/proc/self/gid_map") << group << std::flush));
  REQUIRE(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
}

void CoverWithOnePage(const std::string& folder) {
  REQUIRE(mount("tmpfs", folder.c_str(), "tmpfs", 0, "size=1") == 0);
}

// Uses each kind of shared memory: the clique's, and an Allocation.
void Work(const client::Client& client, int rank) {
  const client::Clique clique =
      client::MakeClique(client, kNumConfinedRanks, {rank});
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank);
  constexpr size_t kSize = size_t{1} << 20;
  const auto made =
      client::Allocation_Create({.client = client.get(), .size = kSize});
  const client::Allocation allocation(made.allocation);
  std::fill_n(static_cast<char*>(made.data), kSize, 'a' + rank);
  const client::SymmetricMemory memory(
      client::SymmetricMemory_Create(
          {.communicator = communicator.get(), .range = {made.data, kSize}})
          .symmetric_memory);
  const std::span theirs(
      static_cast<const char*>(
          client::SymmetricMemory_GetInfo({.symmetric_memory = memory.get()})
              .peer_addresses[1 - rank]),
      kSize);
  RequireEqual(std::ranges::count(theirs, 'b' - rank), std::ssize(theirs));
  RequireSums(clique, rank);
}

class Sandbox : public testing::Test {
 protected:
  void SetUp() override {
    if (ChildProcess([] { Forbid({}, EPERM); }).Wait() != 0)
      GTEST_SKIP() << "a process cannot filter its system calls here";
  }

  // Runs `job` in one process for each rank, in the sandbox that `confine`
  // makes. They must leave no file in TMPDIR.
  void Run(const std::function<void()>& confine,
           const std::function<void(const client::Client&, int)>& job = Work) {
    const client::TemporaryDirectory store;
    ChildProcess container([&] {
      setenv("TMPDIR", scratch_.path().c_str(), 1);
      confine();
      const auto be_rank = [&](int rank) {
        job(HostClient({{"store_directory", store.path()}}), rank);
      };
      ChildProcess other([&] { be_rank(1); });
      be_rank(0);
      RequireEqual(other.Wait(), 0);
      REQUIRE(fs::is_empty(scratch_.path()));
    });
    EXPECT_EQ(container.Wait(), 0);
  }

  const client::TemporaryDirectory scratch_;
};

TEST_F(Sandbox, WorksWhereNewerCallsAreForbiddenOrUnknown) {
  for (const uint32_t error : {EPERM, ENOSYS})
    Run([&] { ForbidNewerCalls(error); });
}

class Container : public Sandbox {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    if (scratch_.path().starts_with("/dev/"))
      GTEST_SKIP() << "TMPDIR is under /dev, which these tests hide";
    ChildProcess checked([] {
      EnterOwnMounts();
      CoverWithOnePage("/dev/shm");
    });
    if (checked.Wait() != 0)
      GTEST_SKIP() << "a process cannot have mounts of its own here";
  }
};

TEST_F(Container, WorksWithATinyDevShmOrNone) {
  for (const char* covered : {"/dev/shm", "/dev"}) {
    for (const bool has_memfd : {true, false}) {
      SCOPED_TRACE(Cat(covered, has_memfd ? " with" : " without", " memfd"));
      Run([&] {
        EnterOwnMounts();
        CoverWithOnePage(covered);
        if (!has_memfd) Forbid({SYS_memfd_create}, EPERM);
      });
    }
  }
}

TEST_F(Container, WorksWithoutProc) {
  Run([] {
    EnterOwnMounts();
    CoverWithOnePage("/proc");
  });
}

TEST_F(Container, WithNoRoomAnywhereEveryRankLearnsTheSizes) {
  const auto confine = [&] {
    EnterOwnMounts();
    CoverWithOnePage("/dev/shm");
    CoverWithOnePage(scratch_.path());
    Forbid({SYS_memfd_create}, EPERM);
  };
  Run(confine, [](const client::Client& client, int rank) {
    const std::string room = Cat("/dev/shm has ", getpagesize(), " bytes free");
    RequireBlame(RequireError(COTERIE_CODE_RESOURCE_EXHAUSTED,
                              {"bytes of shared memory", room},
                              [&] { Work(client, rank); }),
                 {0});
    REQUIRE(fs::is_empty("/dev/shm"));
  });
}

TEST(SmallFiles, ALimitOnTheirSizeIsAnErrorAndNoSignal) {
  ChildProcess job([] {
    const rlimit limit = {4096, 4096};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    const client::Client client = HostClient();
    RequireError(COTERIE_CODE_RESOURCE_EXHAUSTED, {"ulimit -f"},
                 [&] { client::MakeClique(client, 2); });
  });
  EXPECT_EQ(job.Wait(), 0);
}

TEST(Signals, AFaultOnAStreamsThreadReachesTheHostsHandler) {
  constexpr int kHandled = 42;
  ChildProcess job([] {
    std::signal(SIGSEGV, [](int) { std::_Exit(kHandled); });
    void* forbidden =
        mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const client::Client client = HostClient();
    const client::Clique clique = client::MakeClique(client, 2);
    const client::Stream stream = client::MakeStream(client);
    StartSum(client::GetCommunicator(clique, 0),
             static_cast<int32_t*>(forbidden), {.stream = stream.get()});
    client::Stream_Synchronize({.stream = stream.get(), .timeout_ms = 30'000});
  });
  EXPECT_EQ(job.Wait(), kHandled);
}

bool FormsWithRoomFor(int num_descriptors, const client::Client& client) {
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const int lowest_free = dup(STDERR_FILENO);
  close(lowest_free);
  const rlimit tight = {static_cast<rlim_t>(lowest_free + num_descriptors),
                        usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &tight) == 0);
  std::atomic<int> num_failures = 0;
  InParallel(kNumConfinedRanks, [&](int rank) {
    try {
      RequireSums(client::MakeClique(client, kNumConfinedRanks, {rank}), rank);
    } catch (const client::Error& error) {
      if (error.ranks_at_fault().empty()) throw;
      ++num_failures;
    }
  });
  REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  REQUIRE(num_failures == 0 || num_failures == kNumConfinedRanks);
  return num_failures == 0;
}

// Each further descriptor takes creation to another step, which lacks one. The
// ranks race for the last, so there are many rounds.
TEST(FewDescriptors, CreationFailsOnAllRanksUntilThereAreEnough) {
  ChildProcess job([] {
    const MapStore store({});
    const client::Client client =
        HostClient({{"timeout", "1000m"}}, store.callbacks());
    for (int round = 0; round < 50; ++round) {
      REQUIRE(!FormsWithRoomFor(0, client));
      for (int room = 1; !FormsWithRoomFor(room, client); ++room)
        REQUIRE(room < 16);
    }
  });
  EXPECT_EQ(job.Wait(), 0);
}

}  // namespace
}  // namespace coterie::test
