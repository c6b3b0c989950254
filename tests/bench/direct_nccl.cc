#include "tests/bench/direct_nccl.h"

#include <dlfcn.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "clients/cli/support/environment.h"
#include "tests/bench/nccl_variables.h"

// Looks the function up once. A process loads only one NCCL.
#define COTERIE_NCCL_FUNCTION(function)                    \
  [this] {                                                 \
    static void* const found = Find(#function);            \
    return reinterpret_cast<decltype(&(function))>(found); \
  }()
#define COTERIE_NCCL(function, ...) \
  ThrowIfError(COTERIE_NCCL_FUNCTION(function)(__VA_ARGS__), #function)

namespace coterie::bench {

DirectNccl::DirectNccl(const std::string& library, int num_ranks,
                       int num_devices)
    : num_ranks_(num_ranks) {
  SetNcclVariables(num_ranks, num_devices);
  // Graphs and eager calls never overlap here, so NCCL is spared that cost.
  cli::SetDefaultVariable("NCCL_GRAPH_MIXING_SUPPORT", "0");
  library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) {
    throw std::runtime_error(absl::StrCat("cannot load NCCL: ", dlerror()));
  }
  RenewId();
}

void DirectNccl::RenewId() { COTERIE_NCCL(ncclGetUniqueId, &id_); }

std::string DirectNccl::Version() const {
  int code = 0;
  COTERIE_NCCL(ncclGetVersion, &code);
  return absl::StrCat("NCCL ", code / 10000, ".", code / 100 % 100, ".",
                      code % 100);
}

ncclComm_t DirectNccl::Join(int rank) const {
  ncclComm_t communicator = nullptr;
  COTERIE_NCCL(ncclCommInitRank, &communicator, num_ranks_, id_, rank);
  return communicator;
}

void DirectNccl::Leave(ncclComm_t communicator) const {
  COTERIE_NCCL(ncclCommDestroy, communicator);
}

ncclWindow_t DirectNccl::RegisterWindow(ncclComm_t communicator, void* data,
                                        size_t size) const {
  ncclWindow_t window = nullptr;
  COTERIE_NCCL(ncclCommWindowRegister, communicator, data, size, &window,
               NCCL_WIN_COLL_SYMMETRIC);
  if (window == nullptr)
    throw std::runtime_error(
        "this NCCL has no windows here; use --buffers ordinary");
  return window;
}

void DirectNccl::Enqueue(const cli::Workload& workload, ncclComm_t communicator,
                         void* stream) const {
  using enum cli::Operation::Id;
  const cli::Case& spec = workload.spec();
  const ncclDataType_t type = spec.type.id == COTERIE_TYPE_F16    ? ncclFloat16
                              : spec.type.id == COTERIE_TYPE_BF16 ? ncclBfloat16
                                                                  : ncclFloat32;
  const void* in = workload.input().data;
  void* out = workload.output().data;
  auto* const queue = static_cast<cudaStream_t>(stream);
  switch (spec.operation.id) {
    case kAllReduce:
      return COTERIE_NCCL(ncclAllReduce, in, out, spec.count, type, ncclSum,
                          communicator, queue);
    case kReduceScatter:
      return COTERIE_NCCL(ncclReduceScatter, in, out, spec.count, type, ncclSum,
                          communicator, queue);
    case kReduce:
      return COTERIE_NCCL(ncclReduce, in, out, spec.count, type, ncclSum, 0,
                          communicator, queue);
    case kBroadcast:
      return COTERIE_NCCL(ncclBroadcast, in, out, spec.count, type, 0,
                          communicator, queue);
    case kAllGather:
      return COTERIE_NCCL(ncclAllGather, in, out, spec.count, type,
                          communicator, queue);
    case kAllToAll:
      return COTERIE_NCCL(ncclAlltoAll, in, out, spec.block_bytes(), ncclUint8,
                          communicator, queue);
    case kGather:
      return COTERIE_NCCL(ncclGather, in, out, spec.count, type, 0,
                          communicator, queue);
    case kScatter:
      return COTERIE_NCCL(ncclScatter, in, out, spec.count, type, 0,
                          communicator, queue);
    case kSendRecv: {
      int rank = 0;
      COTERIE_NCCL(ncclCommUserRank, communicator, &rank);
      COTERIE_NCCL(ncclGroupStart);
      COTERIE_NCCL(ncclSend, in, spec.count, type, (rank + 1) % num_ranks_,
                   communicator, queue);
      COTERIE_NCCL(ncclRecv, out, spec.count, type,
                   (rank + num_ranks_ - 1) % num_ranks_, communicator, queue);
      return COTERIE_NCCL(ncclGroupEnd);
    }
    case kPermute:
    case kBarrier:
    case kAllGatherV:
    case kReduceScatterV:
    case kAllToAllV:
    case kPutSignal:
      throw std::runtime_error("NCCL has no single call for " +
                               std::string(spec.operation.name.canonical));
  }
}

void DirectNccl::SumBf16(const void* input, void* output, size_t count,
                         ncclComm_t communicator, void* stream) const {
  COTERIE_NCCL(ncclAllReduce, input, output, count, ncclBfloat16, ncclSum,
               communicator, static_cast<cudaStream_t>(stream));
}

// The headers of this build may be too old to declare the next two functions.

void DirectNccl::PutSignal(const void* from, size_t size, int peer,
                           ncclWindow_t window, ncclComm_t communicator,
                           void* stream) const {
  using Function =
      ncclResult_t(const void*, size_t, ncclDataType_t, int, ncclWindow_t,
                   size_t, int, int, unsigned, ncclComm_t, void*);
  static auto* const put = reinterpret_cast<Function*>(Find("ncclPutSignal"));
  ThrowIfError(
      put(from, size, ncclUint8, peer, window, /*offset=*/0, /*signal=*/0,
          /*context=*/0, /*flags=*/0, communicator, stream),
      "ncclPutSignal");
}

void DirectNccl::WaitSignal(int peer, ncclComm_t communicator,
                            void* stream) const {
  struct Wait {
    int count;
    int peer;
    int signal;
    int context;
  };
  using Function = ncclResult_t(int, Wait*, ncclComm_t, void*);
  static auto* const wait = reinterpret_cast<Function*>(Find("ncclWaitSignal"));
  Wait one = {.count = 1, .peer = peer};
  ThrowIfError(wait(1, &one, communicator, stream), "ncclWaitSignal");
}

void* DirectNccl::Find(const char* name) const {
  void* symbol = dlsym(library_, name);
  if (symbol == nullptr) {
    throw std::runtime_error(absl::StrCat("this NCCL has no ", name));
  }
  return symbol;
}

void DirectNccl::ThrowIfError(ncclResult_t result, const char* function) const {
  if (result == ncclSuccess) return;
  throw std::runtime_error(absl::StrCat(
      function, " failed: ", COTERIE_NCCL_FUNCTION(ncclGetErrorString)(result),
      " (ranks that share a GPU need NCCL 2.32; NCCL_DEBUG=WARN says more)"));
}

}  // namespace coterie::bench
