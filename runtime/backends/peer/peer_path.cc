#include "runtime/backends/peer/peer_path.h"

#include <utility>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/core/call_errors.h"

// The build makes this from kernels/kernels.cu.
extern "C" const unsigned char coterie_peer_fatbin[];

namespace coterie::peer {

absl::StatusOr<std::unique_ptr<PeerPath>> PeerPath::Create(
    cuda::Device& device, int rank, const Topology& topology,
    std::shared_ptr<const Arenas> arenas, const CliqueSetup& setup) {
  std::unique_ptr<PeerPath> path(new PeerPath);
  const auto load = [&](auto& kernels, const char* name) {
    return kernels.Load(device, coterie_peer_fatbin, name);
  };
  COTERIE_RETURN_IF_ERROR(
      load(path->all_gather_packets_, "all_gather_packets"));
  COTERIE_RETURN_IF_ERROR(
      load(path->all_gather_one_shot_, "all_gather_one_shot"));
  COTERIE_RETURN_IF_ERROR(
      load(path->all_reduce_packets_, "all_reduce_packets"));
  COTERIE_RETURN_IF_ERROR(
      load(path->all_reduce_one_shot_, "all_reduce_one_shot"));
  COTERIE_RETURN_IF_ERROR(
      load(path->all_reduce_two_shot_, "all_reduce_two_shot"));
  COTERIE_RETURN_IF_ERROR(load(path->all_gather_direct_, "all_gather_direct"));
  COTERIE_RETURN_IF_ERROR(load(path->all_reduce_direct_, "all_reduce_direct"));
  COTERIE_RETURN_IF_ERROR(path->all_reduce_multimem_.Load(
      device, coterie_peer_fatbin, "all_reduce_multimem", HasMultimemKernel));
  COTERIE_ASSIGN_OR_RETURN(path->report_, cuda::MakePinned<Report>(device));

  path->topology_ = topology;
  path->preferences_ = {setup.options.algorithm, setup.options.reproducible};
  path->params_ = {
      .report = path->report_.get(),
      .timeout_ns = static_cast<uint64_t>(setup.options.timeout.count()),
      .geometry = topology.geometry,
      .rank = rank};
  for (size_t peer = 0; peer < arenas->size(); ++peer) {
    path->params_.arenas[peer] = (*arenas)[peer]->data();
  }
  path->arenas_ = std::move(arenas);
  path->thunk_names_ = setup.thunk_names;
  path->token_ = setup.token;
  path->stop_on_cancel_ = setup.token->Subscribe(
      [self = path.get()](const absl::Status&) { self->Stop(); });
  return path;
}

absl::Status PeerPath::Enqueue(const cuda::Work& work, CUstream stream) {
  for (const Collective& call : work.collectives) {
    COTERIE_RETURN_IF_ERROR(
        Enqueue(call, preferences_.algorithm, stream, work.thunk_tag));
  }
  return absl::OkStatus();
}

absl::Status PeerPath::Enqueue(const Collective& call, Algorithm preferred,
                               CUstream stream, uint64_t thunk_tag) {
  const LaunchPlan plan =
      PlanLaunch(topology_, call, {preferred, preferences_.is_reproducible});
  Params params = params_;
  params.signature = call.signature;
  params.thunk_tag = thunk_tag;
  params.send = call.send;
  params.recv = call.recv;
  params.size = call.signature.bytes();
  params.share = plan.share;
  params.piece = plan.piece;
  params.is_direct = plan.algorithm == Algorithm::kDirect ||
                     plan.algorithm == Algorithm::kMultimem;
  for (int rank = 0; params.is_direct && rank < params.geometry.num_ranks;
       ++rank) {
    if (call.send_window != nullptr) params.sends[rank] = call.SendOn(rank);
    params.recvs[rank] = call.RecvOn(rank);
  }
  if (plan.uses_switch) {
    params.multicast_send =
        call.send_window->multicast + call.signature.send.offset();
    params.multicast_recv =
        call.recv_window->multicast + call.signature.recv.offset();
  }

  const auto launch = [&](const char* name,
                          const cuda::Kernel<Params>& kernel) {
    last_algorithm_.store(name, std::memory_order_relaxed);
    return kernel.Launch(params, plan.num_blocks, stream);
  };
  const bool gathers = call.signature.operation == Operation::kAllGather;
  const ElementType type = call.signature.type;
  if (plan.algorithm == Algorithm::kPackets) {
    return launch("peer/packets",
                  gathers ? all_gather_packets_ : all_reduce_packets_[type]);
  }
  if (plan.algorithm == Algorithm::kOneShot) {
    return launch("peer/one_shot",
                  gathers ? all_gather_one_shot_ : all_reduce_one_shot_[type]);
  }
  if (plan.algorithm == Algorithm::kDirect) {
    return launch("peer/direct",
                  gathers ? all_gather_direct_ : all_reduce_direct_[type]);
  }
  if (plan.algorithm == Algorithm::kMultimem)
    return launch("peer/multimem", all_reduce_multimem_[type]);
  return launch("peer/two_shot", all_reduce_two_shot_[type]);
}

// Any kernel with nothing to move does just that.
absl::Status PeerPath::EnqueueCheck(const Signature& signature,
                                    uint64_t thunk_tag, CUstream stream) {
  Params params = params_;
  params.signature = signature;
  params.thunk_tag = thunk_tag;
  return all_gather_packets_.Launch(params, 1, stream);
}

absl::Status PeerPath::FindFailure() {
  // Pairs with the release store in Lane::Fail.
  const Failure failure =
      std::atomic_ref(report_->failure).load(std::memory_order_acquire);
  if (failure == Failure::kNone) return absl::OkStatus();
  return thunk_names_->Annotate(DescribeFailure(failure), report_->thunk_tag);
}

absl::Status PeerPath::DescribeFailure(Failure failure) const {
  const uint64_t sequence = report_->sequence - num_forgotten_calls_;
  const auto calls =
      absl::MakeConstSpan(report_->signatures, params_.geometry.num_ranks);
  if (failure == Failure::kMismatch) return MismatchError(sequence, calls);
  const Signature& own = calls[params_.rank];
  return AbsenceError(
      params_.rank,
      report_->sequence == 0 ? ToString(own)
                             : DescribeCollective(sequence, own),
      Duration(params_.timeout_ns), RanksInMask(report_->absent_ranks),
      report_->sequence == 0 ? 0 : params_.geometry.num_ranks);
}

void PeerPath::Stop() { std::atomic_ref(report_->must_stop).store(1); }

}  // namespace coterie::peer
