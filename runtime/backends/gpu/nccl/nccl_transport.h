// The transport that hands calls to NCCL.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NCCL_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NCCL_TRANSPORT_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backends/gpu/common/transport.h"
#include "runtime/backends/gpu/nccl/buffer_staging.h"
#include "runtime/backends/gpu/nccl/call_checker.h"
#include "runtime/backends/gpu/nccl/comm.h"
#include "runtime/backends/gpu/nccl/device_api.h"
#include "runtime/backends/gpu/nccl/device_words.h"
#include "runtime/backends/gpu/nccl/epilogue.h"
#include "runtime/backends/gpu/nccl/machine_state.h"
#include "runtime/backends/gpu/nccl/ordered_reduction.h"
#include "runtime/backends/gpu/nccl/watchdog.h"
#include "runtime/fault/node_state.h"

namespace coterie::nccl {

absl::Status SlowConnectionError(Duration timeout);

// Whether `peer` has connected over links on which it takes the clique's small
// calls and ordered reductions, so that NCCL may never get a call.
bool IsBackedByPeer(const CliqueSetup& setup);

// What proves a new communicator. A send to oneself makes NCCL connect no
// ranks, and so does not prove the links.
enum class Trial : uint8_t { kAllReduce, kSendToSelf };

// Runs one rank's calls on an NCCL communicator, which it owns. It adds what
// NCCL lacks: a deadline, a check that the ranks' calls match, and poison in
// the outputs of a failed call. The base class says which methods are
// thread-safe.
class NcclTransport final : public gpu::Transport {
 public:
  // Allocates what the transport needs on the device. It involves no other
  // rank.
  static absl::StatusOr<std::unique_ptr<NcclTransport>> Create(
      const Library& library, const gpu::TransportSetup& setup,
      size_t local_index, std::shared_ptr<MachineState> machine);
  ~NcclTransport() override;

  // Creates the communicator, and tests it with a trial transfer. Every rank
  // must call this, each on its own thread. If `split` is not null, the
  // communicator comes from that split of a parent, and `id` is ignored.
  absl::Status Connect(const ncclUniqueId& id,
                       const std::shared_ptr<SplitHandle>& split, Trial trial);
  // Ends a Connect that can no longer succeed, from another thread.
  void GiveUp() { comm_->Abort(); }
  // Whether Connect has run past its deadline. Another thread calls this.
  bool IsStuck() {
    return comm_->FindOverdueCall().has_value() ||
           Clock::now() >= trial_deadline_.load();
  }
  // Says that every rank has connected, so that the communicator can later be
  // destroyed instead of aborted.
  void MarkConnected() { is_connected_ = true; }

  bool Accepts(const Collective& call) const override;
  Route ExplainRoute(const Collective& call,
                     const std::string& why_alone) const override;
  absl::Status Enqueue(const gpu::Work& work, CUstream stream) override;
  void CompareCallsWith(gpu::CallComparer* comparer) override {
    comparer_ = comparer;
  }
  absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int color,
                                                     int order) override {
    return comm_->Split(color, order);
  }
  gpu::DeviceApi* device_api() override { return &device_api_; }
  void Sweep() override { comm_->TryDeferredReleases(); }
  absl::Status FindFailure() override;
  bool IsInsideLibrary() const override {
    return watchdog_.is_running() || comm_->is_in_call();
  }
  void* platform_handle() const override { return comm_->handle(); }
  const char* last_algorithm() const override { return last_algorithm_; }

 private:
  NcclTransport(const Library& library, const cuda::Device& device, int rank,
                const CliqueSetup& setup, OrderedReduction ordered,
                cuda::Pinned<uint32_t> word,
                std::shared_ptr<MachineState> machine);

  bool NeedsOrderedReduction(const Collective& call) const;
  // What the ranks must agree on for NCCL to carry `call` correctly.
  Signature SignatureToCompare(const Collective& call,
                               const gpu::Work& work) const;
  absl::Status EnqueueWatched(const gpu::Work& work, uint32_t launch,
                              CUstream stream);
  absl::Status PostChecks(const gpu::Work& work, uint32_t launch,
                          CUstream stream, Checks& checks);
  // Unless `records` is null, it has a TransferRecord for each send and
  // receive.
  absl::Status EnqueueGroups(const gpu::Work& work, TransferRecord* records,
                             CUstream stream);
  absl::Status EnqueueNative(const gpu::Work& work, TransferRecord*& records,
                             CUstream stream);
  absl::Status AwaitTrial(CUstream stream, const Deadline& deadline);
  absl::Status RunTrialTransfer(Trial trial);
  absl::Status ReserveStack(const std::byte* input, std::byte* output,
                            CUstream stream);
  uint32_t RecordLaunch(const gpu::Work& work);
  void ShowPartners(uint32_t number);
  absl::Status TimeoutError(uint32_t number, Duration timeout);

  const cuda::Device& device_;
  const int rank_;
  const int num_ranks_;
  const Duration connect_timeout_;
  const bool is_reproducible_;
  const bool is_forced_;  // Whether the option `algorithm` is "nccl".
  const bool registers_plain_memory_;
  const std::shared_ptr<NodeState> node_state_;
  WaitState& waits_ = node_state_->waits(rank_);
  const std::shared_ptr<PostedCallReaders> call_readers_;
  const std::shared_ptr<const ThunkNames> thunk_names_;
  const std::shared_ptr<const CancellationToken> token_;

  OrderedReduction ordered_;
  DeviceWords words_;  // For the trial transfer, and then for barriers.
  const std::shared_ptr<MachineState> machine_;
  std::unique_ptr<LaunchEpilogue> epilogue_;
  std::unique_ptr<CallChecker> checker_;  // Null if it has nothing to check.
  gpu::CallComparer* comparer_ = nullptr;
  std::vector<Signature> signatures_;  // Reused, so as not to allocate.
  BufferStaging staging_;
  Watchdog watchdog_;
  const std::shared_ptr<Comm> comm_;
  NcclDeviceApi device_api_;
  bool is_connected_ = false;
  // The deadline of the trial transfer. IsStuck checks it from another thread,
  // because the driver can block the connecting thread until the trial's kernel
  // has ended.
  std::atomic<Clock::time_point> trial_deadline_ = Clock::time_point::max();

  // The latest launches, so that a missed deadline can say which ranks a launch
  // was waiting for.
  struct Launch {
    uint32_t number;
    uint64_t thunk_tag;
    uint8_t num_partners;
    // The peers of its first sends and receives, unless it has a collective.
    std::array<int, 6> partners;
  };
  std::mutex mutex_;
  std::array<Launch, 1024> launches_ = {};

  // The number of the launch that the host is enqueuing now, or 0.
  std::atomic<uint32_t> launch_being_made_ = 0;

  std::atomic<const char*> last_algorithm_ = "";
  Subscription abort_on_cancel_;
};

}  // namespace coterie::nccl

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_NCCL_TRANSPORT_H_
