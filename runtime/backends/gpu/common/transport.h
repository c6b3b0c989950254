// The interface that `peer`, `nccl` and the router between them implement.
// GpuCommunicator adds what they have in common: contexts, stream order, graphs
// and events.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRANSPORT_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backend/backend.h"
#include "runtime/backends/gpu/common/kernels/start_mark.h"
#include "runtime/backends/gpu/common/stream_hold.h"
#include "runtime/backends/gpu/common/work.h"
#include "runtime/collective/batch.h"
#include "runtime/cuda/cuda_event.h"
#include "runtime/cuda/device.h"
#include "runtime/tuning/route.h"

namespace coterie::gpu {

// NCCL's windows and device communicators, for users' kernels that are written
// against NCCL's device API. One thread at a time may call it, with the device
// current.
class DeviceApi {
 public:
  virtual ~DeviceApi() = default;

  // These four involve no other rank.
  virtual absl::Status CheckSupport() const = 0;
  virtual absl::Status CheckRange(const MemoryRange& range) const = 0;
  virtual Resources LiveWindows() const = 0;
  // Returns text that is equal on ranks that have destroyed the same windows
  // and device communicators.
  virtual std::string DescribeLiveObjects() const = 0;

  // Every rank must call these two. Register makes `memory` an NCCL window, and
  // replaces `memory.argument`, which users' kernels get, with that window.
  virtual absl::Status Register(SymmetricMemory& memory) = 0;
  virtual absl::StatusOr<DeviceCommunicator> CreateDeviceCommunicator(
      const DeviceRequirements& requirements) = 0;
};

// Compares the ranks' collectives, and moves no data. One thread at a time may
// call it, with the device current.
class CallComparer {
 public:
  virtual ~CallComparer() = default;

  // Makes the stream wait until all ranks have made the same `calls`, or the
  // clique fails. The stream then writes `start` for the watchdog. `calls` must
  // not be empty, and belong to `work`.
  virtual absl::Status EnqueueCheck(absl::Span<const Signature> calls,
                                    const Work& work, StartMark start,
                                    CUstream stream) = 0;
};

// One rank's way of moving data between GPUs. Once the clique's cancellation
// token is cancelled, the transport's work on the device must end by itself.
// Work that fails must poison its outputs and hold its stream, as
// kernels/failure.h describes. FindFailure must then return the cause, unless
// another rank reports it.
class Transport {
 public:
  virtual ~Transport() = default;

  // Whether the router may send `call` here. The answer is the same on every
  // rank.
  virtual bool Accepts(const Collective& /*call*/) const { return true; }

  // Works as Communicator::ExplainRoute does. `why_alone` says why the clique
  // has no other transport than this, and is empty if it has both.
  virtual Route ExplainRoute(const Collective& call,
                             const std::string& why_alone) const = 0;

  // Puts `work` on the stream. One thread at a time may call it, with the
  // device current. An error fails the clique.
  virtual absl::Status Enqueue(const Work& work, CUstream stream) = 0;

  // Returns an object that compares the calls that another transport carries,
  // or null if this transport cannot do that.
  virtual CallComparer* call_comparer() { return nullptr; }

  // From now on `comparer` compares this transport's collectives, in place of
  // the transport's own check. `comparer` must outlive the transport. Call this
  // before the first launch.
  virtual void CompareCallsWith(CallComparer* /*comparer*/) {}

  // Works as Communicator::Split does. The device must be current.
  virtual absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int /*color*/,
                                                             int /*order*/) {
    return nullptr;
  }

  // Returns null unless users' kernels get NCCL's windows and device
  // communicators, in place of Coterie's own.
  virtual DeviceApi* device_api() { return nullptr; }

  // Frees what the transport could not free earlier. Thread-safe.
  virtual void Sweep() {}

  // The rest are thread-safe, and never wait.

  // Returns the cause if work on the device has failed.
  virtual absl::Status FindFailure() = 0;
  // Returns the ncclComm_t, or null if there is none.
  virtual void* platform_handle() const { return nullptr; }
  // Returns the name of the latest launch's algorithm, as a static string.
  virtual const char* last_algorithm() const = 0;

  // Whether NCCL is at work for this rank, in a host call or in a kernel, graph
  // replays included.
  virtual bool IsInsideLibrary() const { return false; }
};

// What a Connector needs. Each vector has an element for each local rank.
struct TransportSetup {
  CliqueSetup& clique;
  std::vector<cuda::Device*> devices;
  std::vector<std::shared_ptr<StreamHold>> holds;
  // See StreamOrder::end.
  std::vector<std::shared_ptr<const cuda::CudaEvent>> launch_ends;
};

// A transport for each local rank.
using Transports = std::vector<std::unique_ptr<Transport>>;

// Creates a clique's transports, and tests them with a real transfer. Every
// member must call it. If it succeeds, it describes the transports in
// `clique.paths`. If it fails, it returns the same error on every member, and
// does not fail the clique, which may still use another kind of transport. A
// wait that runs out must give DeadlineExceeded, which allows no such fallback.
using Connector =
    std::function<absl::StatusOr<Transports>(TransportSetup& setup)>;

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRANSPORT_H_
