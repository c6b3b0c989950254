// What the fake driver and the fake NCCL export for tests, which find these
// functions with dlsym. Each speaks for the calling process.
#ifndef COTERIE_TESTS_SUPPORT_FAKE_QUERIES_H_
#define COTERIE_TESTS_SUPPORT_FAKE_QUERIES_H_

#include <cstdint>

extern "C" {

struct FakeCudaCounts {
  // Calls to either fake that no correct program makes. Each is also printed.
  int violations;
  // The rest count what has not been given back.
  int handles;  // References, so a handle retained once counts twice.
  int reservations;
  int mappings;
  int ipc_mappings;
  int multicast_objects;  // That this process created and any process holds.
  int multicast_bindings;
};
FakeCudaCounts FakeCudaGetCounts();

// Whether a kernel on `device` could use `address`. CPU threads can use any.
bool FakeCudaCanAccess(int device, const void* address);

// The alias fences that kernels have run so far, counting each thread's.
int FakeCudaCountAliasFences();

// Whether every GPU of the team has memory behind a multicast address.
bool FakeCudaIsWhollyBound(const void* address);

// Reads the word that `device` has behind a multicast address. False unless it
// has memory bound there.
bool FakeCudaReadMulticast(int device, const void* address, uint32_t* word);

// The bytes of device memory that have been allocated so far, freed or not.
int64_t FakeCudaCountAllocatedBytes();

// The launches so far whose kernel was given a multicast address to read.
int FakeCudaCountMulticastReads();
// Likewise, those of the kernels in ll_small.h.
int FakeCudaCountSmallCalls();

// Makes the communicators that exist now report a remote error.
void FakeNcclBreakCommunicators();

// The communicators that have been initialized, in any way.
int FakeNcclCountInitialized();

// The communicators that have made a call with another rank. The first such
// call makes NCCL allocate the buffers of its connections.
int FakeNcclCountConnected();

// The calls to ncclCommSplit so far, leaving aside those that share resources.
int FakeNcclCountSplits();

// The kernels that NCCL has launched or captured: one for each group.
int FakeNcclCountKernels();

// The communicators that have been destroyed or aborted.
int FakeNcclCountEnded();

// The maxCTAs that an ncclComm_t was made with, or 0.
int FakeNcclMaxBlocks(const void* comm);

}  // extern "C"

#endif  // COTERIE_TESTS_SUPPORT_FAKE_QUERIES_H_
