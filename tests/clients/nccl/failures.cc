// Scenarios in which a rank dies, stays away or makes another call. Those that
// wait for a deadline need a short COTERIE_TIMEOUT.
#include <dlfcn.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <thread>

#include "clients/common/cuda_driver.h"
#include "tests/clients/nccl/rank.h"

namespace coterie::nccl_client {
namespace {

// ncclTimeout, or what stands for it before NCCL 2.30.
int TimeoutResult() {
  int version = 0;
  EXPECT_OK(ncclGetVersion(&version));
  return version >= NCCL_VERSION(2, 30, 0) ? 8 : ncclRemoteError;
}

std::string NameOfLast(const Rank& self) {
  return "rank " + std::to_string(self.size - 1);
}

// Starts a sum that fails, and polls as NCCL's manual says to. The stream must
// not finish, even some time after the error has shown.
int AwaitFailureOfSum(const Rank& self, ncclComm_t comm, size_t count) {
  CUevent done = nullptr;
  COTERIE_CU(cuEventCreate, &done, CU_EVENT_DISABLE_TIMING);
  ncclResult_t state = ncclAllReduce(self.input, self.output, count, ncclInt32,
                                     ncclSum, comm, self.stream);
  if (state == ncclSuccess) {
    COTERIE_CU(cuEventRecord, done, self.stream);
    for (int polls_left = 20; polls_left > 0;) {
      EXPECT(COTERIE_CU_FUNCTION(cuEventQuery)(done) == CUDA_ERROR_NOT_READY);
      EXPECT_OK(ncclCommGetAsyncError(comm, &state));
      if (state != ncclSuccess) --polls_left;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  COTERIE_CU(cuEventDestroy, done);
  return state;
}

void Mismatch(Rank& self) {
  ncclComm_t comm = self.Connect();
  self.Write(self.output, {0});
  self.Barrier();
  EXPECT(AwaitFailureOfSum(self, comm, self.rank == 0 ? 2 : 1) ==
         ncclInvalidUsage);
  EXPECT(LastErrorHas("Coterie: ranks disagree"));
  self.Barrier();
  EXPECT_OK(ncclCommAbort(comm));
  EXPECT(self.Read(self.output, 1) == Numbers{-1});
  self.Barrier();
}

// The survivors shrink the communicator, and go on. It must be the last
// scenario.
void Death(Rank& self) {
  ncclComm_t comm = self.Connect();
  int last = self.size - 1;
  if (self.rank == last) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    std::raise(SIGKILL);
  }
  EXPECT(AwaitFailureOfSum(self, comm, 1) == ncclRemoteError);
  EXPECT(LastErrorHas("the process of " + NameOfLast(self) + " has died"));
  EXPECT(ncclBcast(self.input, 1, ncclInt32, 0, comm, self.stream) ==
         ncclRemoteError);
  ncclComm_t survivors = nullptr;
  EXPECT_OK(
      ncclCommShrink(comm, &last, 1, &survivors, nullptr, NCCL_SHRINK_ABORT));
  EXPECT_OK(ncclCommAbort(comm));
  self.CheckSum(survivors, Sequence(0, last));
  EXPECT_OK(ncclCommDestroy(survivors));
}

// Prints the error, whose text depends on whether the ranks have a store.
void LateRank(Rank& self) {
  ncclComm_t comm = self.Connect();
  if (self.rank != self.size - 1) {
    EXPECT(AwaitFailureOfSum(self, comm, 1) == TimeoutResult());
    std::puts(ncclGetLastError(comm));
  }
  self.Barrier();
  EXPECT_OK(ncclCommAbort(comm));
}

void AbsentRank(Rank& self) {
  const ncclUniqueId id = self.ShareId();
  if (self.rank != self.size - 1) {
    ncclComm_t comm = nullptr;
    const int result = ncclCommInitRank(&comm, self.size, id, self.rank);
    EXPECT(result == TimeoutResult() || result == ncclRemoteError);
    EXPECT(comm == nullptr);
    EXPECT(LastErrorHas(NameOfLast(self) + " did not arrive"));
  }
  self.Barrier();
}

// Rank 0 ends a call for which the others never come.
void EndedWait(Rank& self, bool revokes) {
  ncclComm_t comm = self.Connect();
  if (self.rank == 0) {
    EXPECT_OK(ncclAllReduce(self.input, self.output, 1, ncclInt32, ncclSum,
                            comm, self.stream));
    EXPECT_OK(revokes ? ncclCommRevoke(comm, 0) : ncclCommAbort(comm));
    EXPECT(self.Read(self.output, 1) == Numbers{-1});
  }
  self.Barrier();
  if (self.rank != 0) {
    EXPECT(AwaitState(comm) == ncclRemoteError && LastErrorHas("rank 0"));
  } else if (revokes) {
    EXPECT_OK(AwaitState(comm));
    EXPECT(ncclBcast(self.input, 1, ncclInt32, 0, comm, self.stream) ==
           ncclInvalidUsage);
  }
  if (revokes || self.rank != 0) EXPECT_OK(ncclCommDestroy(comm));
  self.Barrier();
}

// Frameworks abort their communicators when they shut down, one rank after the
// other.
void IdleAbort(Rank& self) {
  ncclComm_t comm = self.Connect();
  self.CheckSum(comm);
  self.Barrier();
  if (self.rank == 0) EXPECT_OK(ncclCommAbort(comm));
  self.Barrier();
  if (self.rank == 0) return;
  EXPECT_OK(AwaitState(comm));
  EXPECT_OK(ncclCommAbort(comm));
}

// NCCL promises that a finalized communicator is destroyed without the other
// ranks. Here they start only once rank 0 has returned.
void LoneDestroy(Rank& self) {
  ncclComm_t comm = self.Connect();
  self.CheckSum(comm);
  EXPECT_OK(ncclCommFinalize(comm));
  const auto start = std::chrono::steady_clock::now();
  if (self.rank == 0) EXPECT_OK(ncclCommDestroy(comm));
  self.Barrier();
  EXPECT(std::chrono::steady_clock::now() - start < std::chrono::seconds(30));
  if (self.rank != 0) EXPECT_OK(ncclCommAbort(comm));
  self.Barrier();
}

// The real NCCL's kernel waits for a signal that never comes. It holds the
// program's stream until the abort.
void AbortedSignalWait(Rank& self) {
  // nccl.h has this function and its struct only from version 2.29.
  struct {
    int count, peer, signal, context;
  } awaited = {1, self.next, 0, 0};
  auto* const wait_signal =
      reinterpret_cast<ncclResult_t (*)(int, void*, ncclComm_t, CUstream)>(
          dlsym(RTLD_DEFAULT, "ncclWaitSignal"));
  ncclComm_t comm = self.Connect();
  self.CheckSum(comm);
  self.Barrier();
  CUevent done = nullptr;
  COTERIE_CU(cuEventCreate, &done, CU_EVENT_DISABLE_TIMING);
  EXPECT_OK(wait_signal(1, &awaited, comm, self.stream));
  COTERIE_CU(cuEventRecord, done, self.stream);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT(COTERIE_CU_FUNCTION(cuEventQuery)(done) == CUDA_ERROR_NOT_READY);
  self.Barrier();
  EXPECT_OK(ncclCommAbort(comm));
  self.device->Synchronize();
  COTERIE_CU(cuEventDestroy, done);
  self.Barrier();
}

// The error is seen, but nobody aborts, as when a framework's watchdog is slow.
// The caller must not get as far as printing.
void NoAbort(Rank& self) {
  ncclComm_t comm = self.Connect();
  EXPECT(AwaitFailureOfSum(self, comm, self.rank + 1) == ncclInvalidUsage);
  std::printf("the sum is %d\n", self.Read(self.output, 1)[0]);
  std::fflush(stdout);
}

}  // namespace

Scenarios FailureScenarios() {
  return {{"mismatch", Mismatch},
          {"death", Death},
          {"late_rank", LateRank},
          {"absent_rank", AbsentRank},
          {"abort", [](Rank& self) { EndedWait(self, /*revokes=*/false); }},
          {"revoke", [](Rank& self) { EndedWait(self, /*revokes=*/true); }},
          {"idle_abort", IdleAbort},
          {"lone_destroy", LoneDestroy},
          {"aborted_signal_wait", AbortedSignalWait},
          {"no_abort", NoAbort}};
}

}  // namespace coterie::nccl_client
