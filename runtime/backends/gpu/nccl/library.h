// NCCL, loaded at run time.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LIBRARY_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LIBRARY_H_

#include <nccl.h>

#include <string>

#include "absl/status/statusor.h"

#define COTERIE_FOR_EACH_NCCL_FUNCTION(X) \
  X(ncclAllGather)                        \
  X(ncclAllReduce)                        \
  X(ncclBroadcast)                        \
  X(ncclCommAbort)                        \
  X(ncclCommDestroy)                      \
  X(ncclCommFinalize)                     \
  X(ncclCommGetAsyncError)                \
  X(ncclCommInitRankConfig)               \
  X(ncclCommSplit)                        \
  X(ncclGetErrorString)                   \
  X(ncclGetLastError)                     \
  X(ncclGetUniqueId)                      \
  X(ncclGetVersion)                       \
  X(ncclGroupEnd)                         \
  X(ncclGroupStart)                       \
  X(ncclRecv)                             \
  X(ncclReduce)                           \
  X(ncclReduceScatter)                    \
  X(ncclSend)

namespace coterie::nccl {

// NCCL's functions and version. It does not change after LoadLibrary.
struct Library {
  // Returns OK for ncclInProgress too, which a non-blocking communicator may
  // return from any call.
  absl::Status ToStatus(ncclResult_t result, const char* action) const;

#define COTERIE_DECLARE_POINTER(function) decltype(&::function) function;
  COTERIE_FOR_EACH_NCCL_FUNCTION(COTERIE_DECLARE_POINTER)
#undef COTERIE_DECLARE_POINTER

  // These functions are null in versions that lack them. What the untyped
  // arguments point to depends on the version.
  decltype(&::ncclCommWindowRegister) ncclCommWindowRegister;
  decltype(&::ncclCommWindowDeregister) ncclCommWindowDeregister;
  ncclResult_t (*ncclCommQueryProperties)(ncclComm_t comm, void* properties);
  ncclResult_t (*ncclDevCommCreate)(ncclComm_t comm, const void* requirements,
                                    void* created);
  ncclResult_t (*ncclDevCommDestroy)(ncclComm_t comm, const void* created);
  ncclResult_t (*ncclGetPeerDevicePointer)(ncclWindow_t window, size_t offset,
                                           int peer, void** address);

  // Whether NCCL registers the buffers of captured calls.
  bool RegistersInGraphs() const;
  // Whether NCCL registers those buffers even if they are plain memory from
  // cuMemAlloc, and not only if cuMemMap has mapped them.
  bool RegistersPlainMemory() const;

  int version;              // As NCCL_VERSION gives it.
  std::string description;  // Such as "NCCL 2.28.9 from /usr/lib/libnccl.so.2".
  // Whether an abort within a group is known to set NCCL's abort flag at once,
  // and to free nothing until the group ends.
  bool defers_aborts;
};

// An empty `path` means the libnccl that is in the process already, or else the
// one that dlopen finds.
absl::StatusOr<Library> LoadLibrary(const std::string& path);

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_LIBRARY_H_
