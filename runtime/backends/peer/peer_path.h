#ifndef COTERIE_RUNTIME_BACKENDS_PEER_PEER_PATH_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_PEER_PATH_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backends/peer/kernels/layout.h"
#include "runtime/backends/peer/plan.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/path.h"
#include "runtime/cuda/pinned.h"
#include "runtime/cuda/virtual_memory.h"

namespace coterie::peer {

// Every rank's arena, as this member maps it. Its local ranks share the
// mappings.
using Arenas = std::vector<std::unique_ptr<cuda::VirtualMemory>>;

// Launches one rank's kernels, one for each collective.
class PeerPath final : public cuda::Path {
 public:
  // Loads the kernels. The arenas must be zeroed before the first launch.
  static absl::StatusOr<std::unique_ptr<PeerPath>> Create(
      cuda::Device& device, int rank, const Topology& topology,
      std::shared_ptr<const Arenas> arenas, const CliqueSetup& setup);

  bool Supports(Operation operation) const override {
    return operation == Operation::kAllReduce ||
           operation == Operation::kAllGather;
  }
  std::string WhyUnsupported() const override {
    return "peer has no kernel for it; use the backend cuda or nccl";
  }
  absl::Status Enqueue(const cuda::Work& work, CUstream stream) override;
  absl::Status EnqueueCheck(const Signature& signature, uint64_t thunk_tag,
                            CUstream stream) override;
  absl::Status FindFailure() override;
  const char* last_algorithm() const override { return last_algorithm_; }

  absl::Status Enqueue(const Collective& call, Algorithm preferred,
                       CUstream stream, uint64_t thunk_tag = 0);

  // Makes waiting kernels give up, for good.
  void Stop();

  // In device memory: a mask of the ranks that block 0 has given up waiting
  // for.
  const void* absent_ranks() const {
    return params_.arenas[params_.rank] + offsetof(LaneHeader, absent_ranks);
  }

  // Says that the calls so far were not the user's, so that errors count from
  // here.
  void ForgetCalls(uint64_t num_calls) { num_forgotten_calls_ = num_calls; }

 private:
  PeerPath() = default;

  absl::Status DescribeFailure(Failure failure) const;

  Topology topology_;
  Preferences preferences_;
  Params params_;  // The fields that do not depend on the call.
  std::shared_ptr<const Arenas> arenas_;
  cuda::Pinned<Report> report_;
  uint64_t num_forgotten_calls_ = 0;

  cuda::Kernel<Params> all_gather_packets_;
  cuda::Kernel<Params> all_gather_one_shot_;
  cuda::Kernel<Params> all_gather_direct_;
  cuda::KernelsByType<Params> all_reduce_direct_;
  cuda::KernelsByType<Params> all_reduce_multimem_;
  cuda::KernelsByType<Params> all_reduce_packets_;
  cuda::KernelsByType<Params> all_reduce_one_shot_;
  cuda::KernelsByType<Params> all_reduce_two_shot_;

  std::atomic<const char*> last_algorithm_ = "";
  std::shared_ptr<const ThunkNames> thunk_names_;
  std::shared_ptr<CancellationToken> token_;
  CancellationToken::Subscription stop_on_cancel_;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_PEER_PATH_H_
