// Runs each call with its peer algorithm, and turns the kernels' reports into
// errors.
#include "runtime/backends/gpu/peer/peer_transport.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/backends/gpu/peer/algorithms/channel.h"
#include "runtime/backends/gpu/peer/kernel_loader.h"
#include "runtime/backends/gpu/peer/peer_algorithm.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::peer {
namespace {

// A kernel reports a transfer's size in bytes, but errors give it in elements.
Signature InElements(Signature signature) {
  if (signature.operation == Operation::kTransfer)
    signature.count /= SizeOf(signature.type);
  return signature;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PeerTransport>> PeerTransport::Create(
    cuda::Device& device, int rank, const Plan& plan,
    std::shared_ptr<const Arenas> arenas, const BulkAddresses& bulk,
    gpu::HoldState* hold, const CliqueSetup& setup) {
  std::unique_ptr<PeerTransport> transport(
      new PeerTransport(rank, plan.geometry.num_ranks, setup));
  COTERIE_ASSIGN_OR_RETURN(transport->report_,
                           cuda::MakePinned<FailureReport>(device));
  Context context = {
      .geometry = plan.geometry,
      .rank = rank,
      .report = transport->report_.get(),
      .hold = hold,
      .timeout_ns = static_cast<uint64_t>(setup.timeout().get().count())};
  for (size_t peer = 0; peer < arenas->size(); ++peer)
    context.arenas[peer] = (*arenas)[peer]->data();
  COTERIE_ASSIGN_OR_RETURN(auto kernels, LoadKernels(device));
  transport->launcher_ = std::make_unique<Launcher>(
      std::move(kernels), plan, context, bulk, setup.options.reproducible);
  transport->arenas_ = std::move(arenas);
  transport->stop_on_cancel_ = setup.faults->token()->Subscribe(
      [self = transport.get()](const absl::Status&) { self->Stop(); });
  return transport;
}

PeerTransport::PeerTransport(int rank, int num_ranks, const CliqueSetup& setup)
    : rank_(rank),
      num_ranks_(num_ranks),
      table_({PeerAlgorithm::kBackend}, *setup.topology, setup.options),
      wait_sampler_(setup.faults->view(), rank),
      thunk_names_(setup.thunk_names),
      token_(setup.faults->token()) {}

void PeerTransport::DeferBulk(std::unique_ptr<LazyBulkMemory> bulk) {
  lazy_bulk_ = std::move(bulk);
  launcher_->DeferBulk(
      [this](Duration timeout) { return lazy_bulk_->Map(timeout, *token_); });
}

absl::Status PeerTransport::Enqueue(const gpu::Work& work, CUstream stream) {
  launcher_->Begin(stream, work.thunk_tag,
                   /*may_fuse=*/work.collectives.size() > 1);
  launcher_->set_timeout(work.timeout);
  const Algorithm* algorithm = &kChannelAlgorithm;
  for (const Collective& call : work.collectives) {
    // On the backend `cuda`, the router has already chosen the call's
    // algorithm.
    algorithm = call.algorithm_id != 0 ? &Algorithm::ChosenFor(call)
                                       : &table_.Choose(call);
    COTERIE_RETURN_IF_ERROR(
        PeerAlgorithm::From(*algorithm)
            .Launch(*launcher_,
                    CollectiveView(call, work.lists, rank_, num_ranks_)));
  }
  COTERIE_RETURN_IF_ERROR(launcher_->Flush());
  if (!work.transfers.empty()) {
    algorithm = &kChannelAlgorithm;
    COTERIE_RETURN_IF_ERROR(LaunchTransfers(*launcher_, work.transfers));
  }
  last_algorithm_.store(algorithm->full_name(), std::memory_order_relaxed);
  return absl::OkStatus();
}

absl::Status PeerTransport::FindFailure() {
  wait_sampler_.Sample(report_->awaited);
  // Pairs with the release store in Waiter::WriteReport.
  const Failure failure =
      std::atomic_ref(report_->failure).load(std::memory_order_acquire);
  if (failure == Failure::kNone) return absl::OkStatus();
  return thunk_names_->Annotate(DescribeFailure(failure), report_->thunk_tag);
}

absl::Status PeerTransport::DescribeFailure(Failure failure) const {
  const uint64_t sequence = report_->sequence - num_forgotten_calls_;
  const auto calls = absl::MakeConstSpan(report_->signatures, num_ranks_);
  const Signature own = InElements(calls[rank_]);
  if (failure == Failure::kMismatch) return MismatchError(sequence, calls);
  if (failure == Failure::kTransferMismatch) {
    const int sender = std::countr_zero(report_->ranks);
    return TransferMismatchError(sender, InElements(calls[sender]), rank_, own);
  }
  std::vector<int> others = RanksInMask(report_->ranks);
  if (failure == Failure::kOtherGrouping) {
    const std::string message =
        absl::StrCat("ranks disagree about which calls are in the group of ",
                     DescribeCollective(sequence, own), ": rank ", rank_,
                     " has another number of them than ", FormatRanks(others));
    others.push_back(rank_);
    return Blame(absl::FailedPreconditionError(message), std::move(others));
  }
  const bool is_signature_check = report_->sequence != 0;
  return AbsenceError(
      rank_,
      is_signature_check ? DescribeCollective(sequence, own) : ToString(own),
      Duration(report_->timeout_ns), std::move(others),
      is_signature_check ? num_ranks_ : 0);
}

void PeerTransport::Stop() { std::atomic_ref(report_->must_stop).store(1); }

}  // namespace coterie::peer
