// A stand-in for libnccl.so.2 on the fake GPU. Its data moves through the host
// backend. It has only non-blocking communicators, and holds callers to their
// rules: work reaches the stream only once ncclCommGetAsyncError has said so,
// and until then the communicator takes no call. Like NCCL it has no deadline,
// and it all-reduces in an order of its own.
//
// With FAKE_NCCL_REFUSE=1, creation fails, as with two ranks on one GPU.
#include <nccl.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "clients/common/api.h"
#include "tests/support/fakes/fake_cuda.h"

namespace {

namespace client = coterie::client;

struct Transport {
  // Throws client::Error.
  void Connect(int rank, int num_ranks) {
    clique = client::MakeClique(owner, num_ranks, {rank});
    forward = client::GetCommunicator(clique, rank);
    const int reversed = num_ranks - 1 - rank;
    backward = client::GetCommunicator(
        client::MakeClique(owner, num_ranks, {reversed}, 1), reversed);
    // A barrier, after which no rank needs the store.
    client::Communicator_AllReduce(
        {.communicator = backward.get(), .element_type = COTERIE_TYPE_U8});
  }

  client::Client owner;
  client::Clique clique;
  client::Communicator forward;
  client::Communicator backward;
};

using Step = std::function<void(const Transport&)>;

std::atomic<int> num_breaks = 0;

}  // namespace

struct ncclComm {
  std::shared_ptr<Transport> transport = std::make_shared<Transport>();
  std::future<ncclResult_t> creation;
  std::function<void()> pending_launch;
  bool was_polled = false;
  int num_breaks_before = num_breaks;
  ncclResult_t error = ncclSuccess;
  std::atomic_flag is_in_use;
};

namespace {

struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Step> collectives;
  std::vector<Step> transfers;
};
thread_local Group group;

// NCCL is not thread-safe, so two calls at once are the caller's bug.
class Exclusive {
 public:
  explicit Exclusive(ncclComm_t comm) : comm_(comm) {
    if (comm->is_in_use.test_and_set()) std::abort();
  }
  ~Exclusive() { comm_->is_in_use.clear(); }

 private:
  ncclComm_t comm_;
};

ncclResult_t Add(std::vector<Step>& steps, ncclComm_t comm, cudaStream_t stream,
                 Step step) {
  const Exclusive exclusive(comm);
  if (comm->creation.valid() || comm->pending_launch || group.depth == 0)
    return ncclInvalidUsage;
  group.comm = comm;
  group.stream = stream;
  steps.push_back(std::move(step));
  return ncclSuccess;
}

void Run(const Group& ended, const Transport& transport) {
  try {
    for (const Step& step : ended.collectives) step(transport);
    client::Communicator_BeginGroup({.communicator = transport.forward.get()});
    for (const Step& step : ended.transfers) step(transport);
    client::Communicator_EndGroup({.communicator = transport.forward.get()});
  } catch (const client::Error& error) {
    // An aborted kernel just ends. Anything else would be undefined in NCCL.
    if (error.code() != COTERIE_CODE_CANCELLED)
      std::fprintf(stderr, "fake NCCL: %s\n", error.what());
  }
}

// Indexed by ncclDataType_t, without its 8-bit floats.
constexpr Coterie_ElementType kTypes[] = {
    COTERIE_TYPE_S8,  COTERIE_TYPE_U8,  COTERIE_TYPE_S32, COTERIE_TYPE_U32,
    COTERIE_TYPE_S64, COTERIE_TYPE_U64, COTERIE_TYPE_F16, COTERIE_TYPE_F32,
    COTERIE_TYPE_F64, COTERIE_TYPE_BF16};
// Indexed by ncclRedOp_t.
constexpr Coterie_Reduction kReductions[] = {
    COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MAX,
    COTERIE_REDUCTION_MIN, COTERIE_REDUCTION_AVERAGE};
// NCCL is not told how large buffers are.
constexpr size_t kAnySize = SIZE_MAX;

// Makes a step from a call's arguments, less the communicator and the type.
template <typename Args>
ncclResult_t Add(std::vector<Step>& steps, Args (*call)(Args), Args args,
                 ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  if (static_cast<size_t>(type) >= std::size(kTypes))
    return ncclInvalidArgument;
  args.element_type = kTypes[type];
  return Add(steps, comm, stream, [call, args](const Transport& transport) {
    constexpr bool kIsAllReduce =
        std::is_same_v<Args, Coterie_Communicator_AllReduce_Args>;
    Args bound = args;
    bound.communicator =
        (kIsAllReduce ? transport.backward : transport.forward).get();
    call(bound);
  });
}

}  // namespace

// Makes the communicators that exist now report a remote error.
extern "C" void FakeNcclBreakCommunicators() { ++num_breaks; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

// The id is the path of a directory store.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {"/tmp/fake-nccl-XXXXXX"};
  if (mkdtemp(id->internal) == nullptr) return ncclSystemError;
  std::filesystem::remove(id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* created, int num_ranks,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0 || coterie::fake::CurrentContext() == nullptr)
    return ncclInvalidUsage;
  ncclComm_t comm = *created = new ncclComm;
  comm->transport->owner = client::MakeClient({{"backend", "host"},
                                               {"store_directory", id.internal},
                                               {"timeout", "1h"},
                                               {"log_level", "error"}});
  const bool refuses = std::getenv("FAKE_NCCL_REFUSE") != nullptr;
  comm->creation = std::async(std::launch::async, [=] {
    ncclResult_t result = ncclInvalidUsage;
    try {
      comm->transport->Connect(rank, num_ranks);
      if (!refuses) result = ncclSuccess;
    } catch (const client::Error&) {
      result = ncclRemoteError;
    }
    std::error_code ignored;
    if (rank == 0) std::filesystem::remove_all(id.internal, ignored);
    return result;
  });
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Exclusive exclusive(comm);
  *state = ncclInProgress;
  if (comm->creation.valid()) {
    if (comm->creation.wait_for(std::chrono::seconds(0)) !=
        std::future_status::ready)
      return ncclSuccess;
    comm->error = comm->creation.get();
  }
  if (comm->pending_launch) {
    if (!std::exchange(comm->was_polled, true)) return ncclSuccess;
    std::exchange(comm->pending_launch, nullptr)();
  }
  *state =
      comm->num_breaks_before != num_breaks ? ncclRemoteError : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm->is_in_use.test_and_set()) std::abort();
  if (comm->creation.valid()) comm->creation.wait();
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  client::Client_Cancel({.client = comm->transport->owner.get()});
  return ncclCommDestroy(comm);
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return ncclInvalidUsage;
  if (--group.depth > 0 || group.comm == nullptr) return ncclSuccess;
  const Group ended = std::exchange(group, {});
  const Exclusive exclusive(ended.comm);
  ended.comm->was_polled = false;
  ended.comm->pending_launch = [ended, transport = ended.comm->transport] {
    coterie::fake::Enqueue(ended.stream,
                           [ended, transport](coterie::fake::CpuGrid&) {
                             Run(ended, *transport);
                           });
  };
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add(group.collectives, client::Communicator_AllReduce,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .reduction = kReductions[op]},
             type, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return Add(group.collectives, client::Communicator_ReduceScatter,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .reduction = kReductions[op]},
             type, comm, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count,
                           ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add(group.collectives, client::Communicator_Broadcast,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .root = root},
             type, comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* recv, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add(
      group.collectives, client::Communicator_AllGather,
      {.send = {send, kAnySize}, .recv = {recv, kAnySize}, .count = count},
      type, comm, stream);
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return Add(group.transfers, client::Communicator_Send,
             {.send = {send, kAnySize}, .count = count, .peer = peer}, type,
             comm, stream);
}

ncclResult_t ncclRecv(void* recv, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Add(group.transfers, client::Communicator_Recv,
             {.recv = {recv, kAnySize}, .count = count, .peer = peer}, type,
             comm, stream);
}
