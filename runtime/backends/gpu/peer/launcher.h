// The class through which the peer algorithms launch their kernels. This header
// needs no CUDA.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_LAUNCHER_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_LAUNCHER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backends/gpu/peer/arguments.h"
#include "runtime/backends/gpu/peer/kernel.h"
#include "runtime/backends/gpu/peer/kernels/params.h"
#include "runtime/backends/gpu/peer/plan.h"
#include "runtime/base/deadline.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/collective_view.h"

namespace coterie::peer {

// Launches one rank's kernels. One thread at a time may use it, with the device
// current. All ranks must make the same launches of collectives, in the same
// order.
class Launcher {
 public:
  // Makes the ranks' bulk memory available within a timeout.
  using BulkMapper = std::function<absl::StatusOr<BulkAddresses>(Duration)>;

  // `context` has the fields that do not depend on the call.
  Launcher(std::unique_ptr<KernelModule> module, const Plan& plan,
           const Context& context, const BulkAddresses& bulk,
           bool is_reproducible)
      : module_(std::move(module)),
        plan_(plan),
        context_(context),
        bulk_(bulk),
        is_reproducible_(is_reproducible) {}

  const Plan& plan() const { return plan_; }
  bool is_reproducible() const { return is_reproducible_; }

  // Makes the next launch that needs bulk memory get it from `map`, in place of
  // the constructor's.
  void DeferBulk(BulkMapper map) { map_bulk_ = std::move(map); }

  // A launch that needs bulk memory calls EnsureBulk before it reads bulk().
  absl::Status EnsureBulk() {
    return map_bulk_ == nullptr ? absl::OkStatus() : MapBulk();
  }
  const BulkAddresses& bulk() const { return bulk_; }

  // Directs the following launches to `stream`. If `may_fuse` is set, calls on
  // the low-latency (LL) protocol may be held back, so that several run in one
  // kernel. Flush must then follow the last call.
  void Begin(CUstream_st* stream, uint64_t thunk_tag = 0,
             bool may_fuse = false) {
    stream_ = stream;
    context_.thunk_tag = thunk_tag;
    may_fuse_ = may_fuse;
  }

  // Sets the timeout of the following launches, in place of the context's.
  void set_timeout(Duration timeout) {
    context_.timeout_ns = static_cast<uint64_t>(timeout.count());
  }

  // Launches the LL calls that have been held back. Every other launch does
  // this first, so the calls keep their order.
  absl::Status Flush() {
    return fused_.num_calls == 0 ? absl::OkStatus() : LaunchFused();
  }

  // Fills in `params.context`, and launches the kernel of one collective on
  // `num_workers` blocks. If the plan has room for one more block, the
  // check of the ranks' signatures gets that block to itself.
  template <typename Params>
  absl::Status Launch(Kernel<Params> kernel, Params& params,
                      const Signature& signature, uint32_t num_workers) {
    COTERIE_RETURN_IF_ERROR(Flush());
    return LaunchWithDigest(kernel, params, DigestOf({&signature, 1}),
                            num_workers);
  }

  // Like Launch, for a kernel that does not compare the ranks' signatures,
  // because not every rank takes part in it.
  template <typename Params>
  absl::Status LaunchUnchecked(Kernel<Params> kernel, Params& params,
                               uint32_t num_blocks) {
    COTERIE_RETURN_IF_ERROR(Flush());
    params.context = context_;
    return LaunchBlocks(kernel, params, num_blocks);
  }

  // Launches a kernel that waits for no other rank. It ends by itself, so it
  // may have more blocks than the plan allows.
  template <typename Params>
  absl::Status LaunchLocal(Kernel<Params> kernel, const Params& params,
                           uint32_t num_blocks) {
    COTERIE_RETURN_IF_ERROR(Flush());
    return module_->Launch(kernel.index, &params,
                           {static_cast<int>(num_blocks), 1}, stream_);
  }

  // The word of GPU memory that this rank's kernels set when they fail.
  const uint32_t* failure_flag() const {
    return &reinterpret_cast<ArenaHeader*>(context_.arenas[context_.rank])
                ->has_failed;
  }

  // Launches a kernel that moves no data, and only compares the ranks'
  // signatures for `calls`. The kernel then writes the mark `start`, if one is
  // given, which tells the host's watchdog that the launch has begun.
  absl::Status LaunchCheck(absl::Span<const Signature> calls,
                           gpu::StartMark start = {});

  // Runs a call on the LL protocol (kernels/ll.h). The call may be empty.
  absl::Status LaunchLL(const CollectiveView& view, Shots shots);

  // Runs a call through the staging slots (kernels/staged.h).
  absl::Status LaunchStaged(const CollectiveView& view, Shots shots);

 private:
  // The hash of a launch's signatures, which the kernels compare between ranks.
  static uint64_t DigestOf(absl::Span<const Signature> calls);

  template <typename Params>
  absl::Status LaunchWithDigest(Kernel<Params> kernel, Params& params,
                                uint64_t digest, uint32_t num_workers) const {
    const uint32_t num_spare_blocks = plan_.NumSpareBlocks(num_workers);
    params.context = context_;
    params.context.num_spare_blocks = static_cast<uint16_t>(num_spare_blocks);
    params.context.digest = digest;
    return LaunchBlocks(kernel, params, num_workers + num_spare_blocks);
  }

  template <typename Params>
  absl::Status LaunchBlocks(Kernel<Params> kernel, Params& params,
                            uint32_t num_blocks) const {
    params.context.num_blocks = static_cast<uint16_t>(num_blocks);
    return module_->Launch(kernel.index, &params, plan_.GridOf(num_blocks),
                           stream_);
  }

  // Launches one LL call in a kernel of its own.
  absl::Status LaunchLoneLL(ExchangeParams& params);
  absl::Status LaunchFused();
  absl::Status MapBulk();

  const std::unique_ptr<KernelModule> module_;
  const Plan plan_;
  Context context_;
  BulkAddresses bulk_;
  BulkMapper map_bulk_;  // Null unless `bulk_` has yet to be replaced.
  const bool is_reproducible_;

  CUstream_st* stream_ = nullptr;
  bool may_fuse_ = false;
  FusedParams fused_ = {};  // The LL calls that are held back.
  uint32_t num_fused_channels_ = 0;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_LAUNCHER_H_
