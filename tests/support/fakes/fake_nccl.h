// A stand-in for libnccl.so.2 on the fake GPU. Its data moves through the host
// backend. It holds callers to the rules of non-blocking communicators: work
// reaches the stream, and outputs are written, only once ncclCommGetAsyncError
// has said so, and until then the communicator takes no call. Like NCCL it has
// no deadline, and it all-reduces in an order of its own. Beyond 64 ranks it
// can do little but connect; see fake_nccl_large_comm.h. Freeing a communicator
// is fatal during another call on it, and after the exit handlers that were
// registered with the first one.
//
// The environment shapes it:
//   FAKE_NCCL_REFUSE=1        creation fails, as with two ranks on one GPU.
//   FAKE_NCCL_FAIL_RANK=R     it fails on that rank, and the others wait.
//   FAKE_NCCL_CANNOT_CONNECT=1 the first call that needs another rank fails.
//   FAKE_NCCL_SLOW_CONNECT=1  each blocking group with a collective waits on
//                             the host for all ranks, as NCCL's does when it
//                             needs a new connection.
//   FAKE_NCCL_STALL=1         a blocking group with a send or a receive waits
//                             on the host for an abort, as when NCCL connects
//                             to a rank that never comes.
//   FAKE_NCCL_LAUNCH_MS=N     a blocking group takes that long on the host.
//   FAKE_NCCL_STUCK_RANK=R    the kernels of that rank wait for an abort.
//   FAKE_NCCL_NOTICE_MS=N     they take that long to notice it. Freeing their
//                             communicator meanwhile counts as a violation.
//   FAKE_NCCL_ABORT_SPREADS=1 a rank's abort lets the other ranks' kernels end,
//                             with garbage, as NCCL's may.
//   FAKE_NCCL_END_MS=N        destroying and aborting take that long.
//   FAKE_NCCL_END_MEETS=1     finalizing or destroying waits until every rank
//                             does it, or this one aborts, as in NCCL 2.32.
//   FAKE_NCCL_AWAITS_GRAPHS=1 destroying and aborting also wait for the end of
//                             every graph that has captured a kernel, as
//                             NCCL's always do. An exit with such a graph then
//                             takes 10 s.
//   FAKE_NCCL_NO_SYMMETRIC=1  windows are null, and device communicators are
//                             refused.
//   FAKE_NCCL_LSA_SIZE=N      runs of N ranks, which must be processes, map
//   each
//                             other's windows, as on an NVLink fabric.
//   FAKE_NCCL_LSA_LOSES=1     what this rank writes to those windows is lost.
//   FAKE_NCCL_VERSION=CODE    the version, such as 23007, whose structs it uses
//                             (that of the headers).
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_NCCL_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_NCCL_H_

#include <nccl.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/fakes/fake_cuda.h"
#include "tests/support/fakes/fake_nccl_large_comm.h"

namespace coterie::fake {

struct Transport {
  std::string id;
  client::Client owner;
  client::Communicator forward;
  client::Communicator backward;
  client::Communicator bootstrap;         // For what is not on a stream.
  std::shared_ptr<LargeComm> large_comm;  // If set, there is none of the above.
  std::atomic<bool> is_aborted = false;
  std::atomic<bool> is_freed = false;
};

// Whatever the test has set, this client sees one machine and has no deadline.
// It logs nothing, since its cliques' failures would pass for the test's own.
inline client::Client MakeOwner(const ncclUniqueId& id) {
  const Coterie_Option options[] = {
      {"backend", "host"}, {"store_directory", id.internal},
      {"timeout", "1h"},   {"machine_name", ""},
      {"check_calls", ""}, {"flight_record_directory", ""}};
  return client::Client(
      client::Client_Create(
          {.options = options,
           .num_options = std::size(options),
           .log = [](Coterie_LogLevel, const char*, void*) {}})
          .client);
}

// The collective making of a window, a device communicator or a child.
struct Registration {
  ncclResult_t result;  // That this rank will report when polled.
  std::function<void()> write_output;
  // Optional: what the ranks do together. Throws client::Error.
  std::function<void(const Transport&)> work;
};

// Adds to the thread's group, or makes a group of one.
ncclResult_t Submit(ncclComm_t comm, Registration registration);

// Gives `error`, as the end of the thread's group then will.
ncclResult_t FailGroup(ncclResult_t error);

// Collective. Obeys FAKE_NCCL_LSA_SIZE.
void MapPeerWindows(const ncclComm& comm, const Transport& transport,
                    ncclWindow_vidmem& window);

inline int NcclVersion() {
  return NumberFromEnvironment("FAKE_NCCL_VERSION", NCCL_VERSION_CODE);
}

}  // namespace coterie::fake

// Keeps its memory alive, as NCCL's does.
struct ncclWindow_vidmem {
  ~ncclWindow_vidmem() {
    if (handle != 0) cuMemRelease(handle);
  }

  bool Holds(const void* data) const {
    return reinterpret_cast<uintptr_t>(data) - address < size;
  }

  CUmemGenericAllocationHandle handle = 0;
  uintptr_t address = 0;
  size_t size = 0;
  size_t capacity = 0;                           // Of its allocation.
  size_t offset = 0;                             // In its allocation.
  std::map<int, std::shared_ptr<void>> of_peer;  // The mapped windows, by rank.
};

struct ncclComm {
  bool is_in_progress() const { return background.valid() || pending_launch; }

  int rank;
  int num_ranks;
  int num_breaks_before;
  std::shared_ptr<coterie::fake::Transport> transport =
      std::make_shared<coterie::fake::Transport>();
  bool is_blocking = false;
  bool has_connected = false;
  bool is_finalized = false;
  int max_blocks = 0;
  bool shares_with_children = false;
  std::future<ncclResult_t> background;  // Creation, or `registrations`.
  std::vector<coterie::fake::Registration> registrations;
  std::function<void()> pending_launch;
  bool was_polled = false;
  ncclResult_t error = ncclSuccess;
  std::vector<std::shared_ptr<ncclWindow_vidmem>> windows;
  std::vector<std::vector<uint32_t>> device_communicators;
  std::atomic_flag is_in_use;
  CUgraphNode last_captured = nullptr;  // Of the capture with this id.
  cuuint64_t capture_id = 0;
  // One for each graph that has captured a kernel. It is ready once CUDA has
  // destroyed the graph.
  std::vector<std::future<void>> graph_ends;
};

namespace coterie::fake {

using Step = std::function<void(const Transport&)>;
enum class StepKind : uint8_t { kCollective, kTransfer, kTransferToSelf };

// Adds to the calling thread's group, or else makes one of this step alone.
ncclResult_t AddStep(StepKind kind, ncclComm_t comm, cudaStream_t stream,
                     Step step);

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

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_NCCL_H_
