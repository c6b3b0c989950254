// The fake NCCL's communicators and groups.
#include "tests/support/fakes/fake_nccl.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <string>
#include <thread>
#include <utility>

#include "clients/common/temporary_directory.h"
#include "tests/support/fake_queries.h"
#include "tests/support/fakes/fake_cuda_graphs.h"

namespace {

namespace client = coterie::client;
using coterie::fake::Exclusive;
using coterie::fake::LargeComm;
using coterie::fake::MakeOwner;
using coterie::fake::Registration;
using coterie::fake::Step;
using coterie::fake::Transport;

std::atomic<int> num_breaks = 0;
std::atomic<int> num_initialized = 0;
std::atomic<int> num_connected = 0;
std::atomic<int> num_splits = 0;
std::atomic<int> num_kernels = 0;
std::atomic<int> num_ended = 0;
std::atomic<bool> has_destroyed_statics = false;

struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Step> collectives;
  std::vector<Step> transfers;
  bool has_transfer_to_peer = false;
  std::vector<Registration> registrations;
  std::vector<ncclComm_t> aborted;
  ncclResult_t error = ncclSuccess;
};
thread_local Group group;

// Throws client::Error.
void Barrier(const client::Communicator& communicator) {
  client::Communicator_AllReduce(
      {.communicator = communicator.get(), .element_type = COTERIE_TYPE_U8});
}

// Throws client::Error.
void Connect(Transport& transport, int rank, int num_ranks) {
  // No test has these device ids. With a test's ids, the plugin would follow
  // the test's waits into these cliques when it looks for the rank at fault.
  std::vector<int64_t> devices(num_ranks);
  std::iota(devices.begin(), devices.end(), int64_t{1} << 50);
  const auto join = [&](int as_rank, int id) {
    const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                   .num_devices = devices.size(),
                                   .devices = devices.data(),
                                   .communication_id = id};
    const client::Clique clique(
        client::Clique_Create({.client = transport.owner.get(),
                               .key = &key,
                               .local_ranks = &as_rank,
                               .num_local_ranks = 1})
            .clique);
    return client::GetCommunicator(clique, as_rank);
  };
  transport.forward = join(rank, 0);
  transport.backward = join(num_ranks - 1 - rank, 1);
  transport.bootstrap = join(rank, 2);
  // After this no rank needs the store.
  Barrier(transport.bootstrap);
}

// Throws client::Error. Gives null to a rank with no color.
ncclComm_t SplitOff(const ncclComm& parent, int color, int key) {
  struct Wish {
    int color;
    int key;
    ncclUniqueId id;
  } own = {color, key};
  ncclGetUniqueId(&own.id);
  std::vector<Wish> wishes(parent.num_ranks);
  client::Communicator_AllGather(
      {.communicator = parent.transport->bootstrap.get(),
       .send = {&own, sizeof own},
       .recv = {wishes.data(), wishes.size() * sizeof own},
       .count = sizeof own,
       .element_type = COTERIE_TYPE_U8});
  if (color == NCCL_SPLIT_NOCOLOR) return nullptr;
  std::erase_if(wishes, [&](const Wish& wish) { return wish.color != color; });
  std::ranges::sort(wishes, {}, &Wish::key);
  const auto rank = std::ranges::find(wishes, key, &Wish::key) - wishes.begin();
  auto child = std::make_unique<ncclComm>(static_cast<int>(rank),
                                          static_cast<int>(wishes.size()),
                                          num_breaks.load());
  child->transport->id = wishes[0].id.internal;
  child->transport->owner = MakeOwner(wishes[0].id);
  Connect(*child->transport, child->rank, child->num_ranks);
  std::error_code ignored;
  std::filesystem::remove_all(own.id.internal, ignored);
  return child.release();
}

// As in NCCL, a rank that fails leaves the others waiting.
ncclResult_t Meet(const std::vector<Registration>& registrations,
                  const Transport& transport) {
  try {
    for (const Registration& registration : registrations) {
      if (registration.result != ncclSuccess) return registration.result;
      Barrier(transport.bootstrap);
      if (registration.work) registration.work(transport);
    }
  } catch (const client::Error&) {
    return ncclRemoteError;
  }
  return ncclSuccess;
}

void Delete(ncclComm_t comm) {
  if (comm->is_in_use.test_and_set()) std::abort();
  for (const std::future<void>& end : comm->graph_ends) end.wait();
  if (comm->background.valid()) comm->background.wait();
  std::this_thread::sleep_for(std::chrono::milliseconds(
      coterie::fake::NumberFromEnvironment("FAKE_NCCL_END_MS", 0)));
  if (has_destroyed_statics) std::abort();
  comm->transport->is_freed = true;
  delete comm;
  ++num_ended;
}

// The kernel of FAKE_NCCL_STUCK_RANK.
void AwaitAbort(const Transport& transport, int notice_ms) {
  transport.is_aborted.wait(false);
  if (notice_ms == 0) return;
  std::this_thread::sleep_for(std::chrono::milliseconds(notice_ms));
  if (transport.is_freed)
    coterie::fake::Violation(__func__, "the kernel's buffers have been freed");
}

// Without a config, a communicator takes its parent's mode.
ncclConfig_t ConfigOrDefault(const ncclConfig_t* config, bool is_blocking) {
  return config != nullptr ? *config
                           : ncclConfig_t{.blocking = is_blocking ? 1 : 0};
}

void Configure(ncclComm& comm, const ncclConfig_t& config) {
  ++num_initialized;
  if (config.maxCTAs > 0) comm.max_blocks = config.maxCTAs;
  comm.is_blocking = config.blocking != 0;
  comm.shares_with_children = config.splitShare == 1;
}

// A blocking creation waits for the other ranks at the end of the group.
ncclResult_t FinishCreation(ncclComm_t comm) {
  if (!comm->is_blocking) return ncclInProgress;
  ncclGroupStart();
  group.comm = comm;
  return ncclGroupEnd();
}

// Ends what is in progress, which must have nothing left to wait for.
void Complete(ncclComm& comm) {
  if (comm.background.valid()) {
    comm.error = comm.background.get();
    for (const Registration& done : std::exchange(comm.registrations, {})) {
      if (comm.error == ncclSuccess) done.write_output();
    }
  }
  if (comm.pending_launch) std::exchange(comm.pending_launch, nullptr)();
}

std::future<void> WatchGraph(CUgraph graph) {
  // Destroying a promise makes its future ready.
  auto* promise = new std::promise<void>;
  std::future<void> end = promise->get_future();
  CUuserObject object = nullptr;
  cuUserObjectCreate(
      &object, promise,
      [](void* owned) { delete static_cast<std::promise<void>*>(owned); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  cuGraphRetainUserObject(graph, object, 1, 0);
  cuUserObjectRelease(object, 1);
  return end;
}

// In a graph, NCCL ties each kernel to its last one, whatever lies between.
void Launch(ncclComm& comm, CUstream stream, coterie::fake::Task kernel) {
  ++num_kernels;
  coterie::fake::Enqueue(stream, std::move(kernel));
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* node = nullptr;
  cuStreamGetCaptureInfo(stream, &capture, &id, &graph, &node, nullptr,
                         nullptr);
  if (capture != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  if (comm.capture_id != id &&
      std::getenv("FAKE_NCCL_AWAITS_GRAPHS") != nullptr)
    comm.graph_ends.push_back(WatchGraph(graph));
  std::vector<CUgraphNode>& parents = (*node)->parents;
  CUgraphNode last = std::exchange(comm.last_captured, *node);
  if (std::exchange(comm.capture_id, id) == id &&
      std::ranges::count(parents, last) == 0) {
    // CUDA promises no order, so the tests get both.
    parents.insert(comm.rank % 2 == 0 ? parents.end() : parents.begin(), last);
  }
}

void Run(const Group& ended, const Transport& transport) {
  try {
    for (const Step& step : ended.collectives) step(transport);
    if (transport.large_comm != nullptr) return;
    client::Communicator_BeginGroup({.communicator = transport.forward.get()});
    for (const Step& step : ended.transfers) step(transport);
    client::Communicator_EndGroup({.communicator = transport.forward.get()});
  } catch (const client::Error& error) {
    if (error.code() == COTERIE_CODE_CANCELLED &&
        std::getenv("FAKE_NCCL_ABORT_SPREADS") != nullptr)
      return;
    // A kernel whose peer has died, aborted or is stuck in a bad transfer spins
    // until it is aborted itself. Anything else would be undefined in NCCL.
    if (error.code() == COTERIE_CODE_UNAVAILABLE ||
        error.code() == COTERIE_CODE_CANCELLED ||
        (ended.transfers.empty() && std::strstr(error.what(), "a transfer")))
      return transport.is_aborted.wait(false);
    std::fprintf(stderr, "fake NCCL: %s\n", error.what());
  }
}

}  // namespace

ncclResult_t coterie::fake::AddStep(StepKind kind, ncclComm_t comm,
                                    cudaStream_t stream, Step step) {
  if (const Exclusive exclusive(comm); comm->is_in_progress())
    return ncclInvalidUsage;
  ncclGroupStart();
  group.comm = comm;
  group.stream = stream;
  group.has_transfer_to_peer |= kind == StepKind::kTransfer;
  (kind == StepKind::kCollective ? group.collectives : group.transfers)
      .push_back(std::move(step));
  return ncclGroupEnd();
}

ncclResult_t coterie::fake::Submit(ncclComm_t comm, Registration registration) {
  if (comm->transport->large_comm != nullptr)
    return FailGroup(ncclInvalidUsage);
  ncclGroupStart();
  group.comm = comm;
  group.registrations.push_back(std::move(registration));
  return ncclGroupEnd();
}

ncclResult_t coterie::fake::FailGroup(ncclResult_t error) {
  if (group.depth > 0) group.error = error;
  return error;
}

extern "C" void FakeNcclBreakCommunicators() { ++num_breaks; }

extern "C" int FakeNcclMaxBlocks(const void* comm) {
  return static_cast<const ncclComm*>(comm)->max_blocks;
}

extern "C" int FakeNcclCountInitialized() { return num_initialized; }

extern "C" int FakeNcclCountConnected() { return num_connected; }

extern "C" int FakeNcclCountSplits() { return num_splits; }

extern "C" int FakeNcclCountKernels() { return num_kernels; }

extern "C" int FakeNcclCountEnded() { return num_ended; }

ncclResult_t ncclGetVersion(int* version) {
  *version = coterie::fake::NcclVersion();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

// The id is the path of a directory store.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string path = client::TemporaryRoot() + "/fake-nccl-XXXXXX";
  *id = {"/tmp/fake-nccl-XXXXXX"};
  if (path.size() < sizeof id->internal)
    id->internal[path.copy(id->internal, path.size())] = 0;
  if (mkdtemp(id->internal) == nullptr) return ncclSystemError;
  std::filesystem::remove(id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* created, int num_ranks,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (coterie::fake::CurrentContext() == nullptr)
    return coterie::fake::FailGroup(ncclInvalidUsage);
  [[maybe_unused]] static const int registered =
      std::atexit([] { has_destroyed_statics = true; });
  if (rank == coterie::fake::NumberFromEnvironment("FAKE_NCCL_FAIL_RANK", -1))
    return coterie::fake::FailGroup(ncclSystemError);
  ncclComm_t comm = *created = new ncclComm{
      .rank = rank, .num_ranks = num_ranks, .num_breaks_before = num_breaks};
  Configure(*comm, ConfigOrDefault(config, /*is_blocking=*/true));
  comm->transport->id = id.internal;
  if (num_ranks >= LargeComm::kFewestRanks) {
    comm->transport->large_comm = LargeComm::Find(id.internal, num_ranks);
    comm->background = std::async(std::launch::async, [=] {
      return comm->transport->large_comm->Sum(rank, {}, nullptr)
                 ? ncclSuccess
                 : ncclRemoteError;
    });
    return FinishCreation(comm);
  }
  comm->transport->owner = MakeOwner(id);
  const bool refuses = std::getenv("FAKE_NCCL_REFUSE") != nullptr;
  comm->background = std::async(std::launch::async, [=] {
    ncclResult_t result = ncclInvalidUsage;
    try {
      Connect(*comm->transport, rank, num_ranks);
      if (!refuses) result = ncclSuccess;
    } catch (const client::Error&) {
      result = ncclRemoteError;
    }
    std::error_code ignored;
    if (rank == 0) std::filesystem::remove_all(id.internal, ignored);
    return result;
  });
  return FinishCreation(comm);
}

ncclResult_t ncclCommInitRank(ncclComm_t* created, int num_ranks,
                              ncclUniqueId id, int rank) {
  ncclConfig_t config = {.blocking = 0};
  const ncclResult_t started =
      ncclCommInitRankConfig(created, num_ranks, id, rank, &config);
  if (started != ncclInProgress) return started;
  (*created)->is_blocking = true;
  return (*created)->background.get();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key,
                           ncclComm_t* created, ncclConfig_t* config) {
  if (comm->is_in_progress()) return coterie::fake::FailGroup(ncclInvalidUsage);
  *created = nullptr;
  if (comm->shares_with_children) {
    // Only a twin can share the transport, and so be aborted with its parent.
    if (color != 0 || key != comm->rank) return ncclInvalidUsage;
    comm->was_polled = false;
    comm->pending_launch = [=, config = *config] {
      *created = new ncclComm{comm->rank, comm->num_ranks,
                              comm->num_breaks_before, comm->transport};
      Configure(**created, config);
    };
    return ncclInProgress;
  }
  ++num_splits;
  const auto child = std::make_shared<ncclComm_t>();
  return coterie::fake::Submit(
      comm, {ncclSuccess,
             [=, config = ConfigOrDefault(config, comm->is_blocking)] {
               *created = *child;
               if (*child != nullptr) Configure(**child, config);
             },
             [=](const Transport&) { *child = SplitOff(*comm, color, key); }});
}

// It blocks in either mode. Only one child may be made in this way.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int num_excluded,
                            ncclComm_t* created, ncclConfig_t* config,
                            int /*flags*/) {
  const auto num_below =
      std::count_if(excluded, excluded + num_excluded,
                    [&](int rank) { return rank < comm->rank; });
  auto child = std::make_unique<ncclComm>(
      comm->rank - static_cast<int>(num_below), comm->num_ranks - num_excluded,
      num_breaks.load());
  Configure(*child, ConfigOrDefault(config, comm->is_blocking));
  ncclUniqueId id = {};
  child->transport->id = comm->transport->id + "-shrunk";
  child->transport->id.copy(id.internal, sizeof id.internal - 1);
  child->transport->owner = MakeOwner(id);
  Connect(*child->transport, child->rank, child->num_ranks);
  std::error_code ignored;
  if (child->rank == 0) std::filesystem::remove_all(id.internal, ignored);
  *created = child.release();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  *count = comm->num_ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Exclusive exclusive(comm);
  *state = ncclInProgress;
  if (comm->is_in_progress() && !std::exchange(comm->was_polled, true))
    return ncclSuccess;
  if (comm->background.valid() &&
      comm->background.wait_for(std::chrono::seconds(0)) !=
          std::future_status::ready) {
    return ncclSuccess;
  }
  Complete(*comm);
  *state =
      comm->num_breaks_before != num_breaks ? ncclRemoteError : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const Exclusive exclusive(comm);
  if (std::exchange(comm->is_finalized, true)) return ncclInvalidArgument;
  if (coterie::fake::NumberFromEnvironment("FAKE_NCCL_END_MEETS", 0) == 0)
    return ncclSuccess;
  try {
    Barrier(comm->transport->bootstrap);
    return ncclSuccess;
  } catch (const client::Error&) {
    comm->transport->is_aborted.wait(false);
    return ncclInternalError;
  }
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm->is_finalized) ncclCommFinalize(comm);
  if (!comm->device_communicators.empty())
    coterie::fake::Violation(__func__, "it still has device communicators");
  Delete(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm->transport->large_comm != nullptr) {
    comm->transport->large_comm->Abort(comm->rank);
  } else {
    client::Client_Cancel({.client = comm->transport->owner.get()});
  }
  comm->transport->is_aborted = true;
  comm->transport->is_aborted.notify_all();
  // From 2.22 on, an abort in a group frees nothing until the group ends.
  if (group.depth > 0 &&
      coterie::fake::NcclVersion() >= NCCL_VERSION(2, 22, 0)) {
    group.aborted.push_back(comm);
  } else {
    Delete(comm);
  }
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return ncclInvalidUsage;
  if (--group.depth > 0) return ncclSuccess;
  const Group ended = std::exchange(group, {});
  for (ncclComm_t aborted : ended.aborted) Delete(aborted);
  if (ended.error != ncclSuccess || ended.comm == nullptr) return ended.error;
  const Exclusive exclusive(ended.comm);
  ended.comm->was_polled = false;
  if (!ended.registrations.empty()) {
    ended.comm->registrations = ended.registrations;
    ended.comm->background =
        std::async(std::launch::async, Meet, ended.registrations,
                   std::cref(*ended.comm->transport));
  }
  if ((!ended.collectives.empty() || ended.has_transfer_to_peer) &&
      !std::exchange(ended.comm->has_connected, true)) {
    if (std::getenv("FAKE_NCCL_CANNOT_CONNECT") != nullptr)
      return ncclSystemError;
    ++num_connected;
  }
  if (!ended.collectives.empty() || !ended.transfers.empty()) {
    const bool is_stuck =
        ended.comm->rank ==
        coterie::fake::NumberFromEnvironment("FAKE_NCCL_STUCK_RANK", -1);
    const int notice_ms =
        coterie::fake::NumberFromEnvironment("FAKE_NCCL_NOTICE_MS", 0);
    ended.comm->pending_launch = [=, transport = ended.comm->transport] {
      Launch(*ended.comm, ended.stream, [=](coterie::fake::CpuGrid&) {
        if (is_stuck) return AwaitAbort(*transport, notice_ms);
        Run(ended, *transport);
      });
    };
  }
  if (!ended.comm->is_blocking) return ncclInProgress;
  if (!ended.collectives.empty() &&
      std::getenv("FAKE_NCCL_SLOW_CONNECT") != nullptr)
    Barrier(ended.comm->transport->bootstrap);
  if (ended.has_transfer_to_peer && std::getenv("FAKE_NCCL_STALL") != nullptr) {
    ended.comm->transport->is_aborted.wait(false);
    return ncclInternalError;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(
      coterie::fake::NumberFromEnvironment("FAKE_NCCL_LAUNCH_MS", 0)));
  Complete(*ended.comm);
  return ended.comm->error;
}
