// Detects when a binding is out of date, and rebuilds it.
#include "runtime/program/exec/clique_binding.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/clique/registration.h"

namespace coterie {

void CliqueBinding::RequestWindow(uint32_t allocation) {
  DependOn(allocation);
  window_allocations_.insert(allocation);
}

void CliqueBinding::RequestPeerAddresses(uint32_t allocation) {
  DependOn(allocation);
  peer_parameter_by_allocation_.try_emplace(
      allocation, peer_parameter_by_allocation_.size());
}

absl::StatusOr<bool> CliqueBinding::Attach(
    const std::shared_ptr<Clique>& clique,
    absl::Span<const MemoryRange> buffers) {
  bool is_stale = clique != clique_;
  if (is_stale) {
    Unbind();
    COTERIE_ASSIGN_OR_RETURN(LocalRank* const rank,
                             clique->FindRank(rank_number_));
    clique_ = clique;
    rank_ = {clique, rank};
  }
  if (bound_buffers_.empty()) return is_stale;
  for (auto& [allocation, bound] : bound_buffers_) {
    const MemoryRange& buffer = buffers[allocation];
    const std::pair given = {
        buffer.data, rank_->communicator().memory().AllocationIdOf(buffer)};
    if (std::exchange(bound, given) != given) is_stale = true;
  }
  return rank_->Vote("Executor_Run", is_stale);
}

void CliqueBinding::Unbind() {
  if (multimems_.has_value()) multimems_->EndMulticastCharges();
  // Start a new registry. The old registry caches its multimems, and would keep
  // alive every buffer that any run has used.
  multimems_.emplace(MultimemNeed::kAny);
  windows_.clear();
  peer_addresses_ = nullptr;
  if (!resources_.empty())
    rank_->communicator().reclaimer().Retire(
        std::make_shared<Resources>(std::exchange(resources_, {})));
}

absl::Status CliqueBinding::Bind(absl::Span<const MemoryRange> buffers) {
  COTERIE_RETURN_IF_ERROR(RegisterWindows(buffers));
  COTERIE_RETURN_IF_ERROR(
      Annotate(CollectPeerAddresses(buffers), "preparing peer copies"));
  return Annotate(multimems_->Build(), "building multimem");
}

absl::Status CliqueBinding::RegisterWindows(
    absl::Span<const MemoryRange> buffers) {
  for (const uint32_t allocation : window_allocations_) {
    auto window = RegisterMemory(*rank_, buffers[allocation]);
    // Collectives give the same results without a window. All ranks get this
    // error, so all go on without windows.
    if (absl::IsUnimplemented(window.status())) {
      if (rank_number_ == 0) {
        clique_->environment()->logger.WarnOnce(
            "use_symmetric_buffer has no effect: ", window.status().message());
      }
      break;
    }
    if (!window.ok())
      return Annotate(window.status(),
                      absl::StrCat("registering buffers[", allocation, "]"));
    windows_.push_back(*std::move(window));
  }
  return absl::OkStatus();
}

absl::Status CliqueBinding::CollectPeerAddresses(
    absl::Span<const MemoryRange> buffers) {
  if (peer_parameter_by_allocation_.empty() || !clique_->has_peer_access())
    return absl::OkStatus();
  std::vector<MemoryRange> parameters(peer_parameter_by_allocation_.size());
  for (const auto& [allocation, parameter] : peer_parameter_by_allocation_)
    parameters[parameter] = buffers[allocation];
  COTERIE_ASSIGN_OR_RETURN(
      KernelMetadata collected,
      KernelMetadata::Collect(*rank_, parameters, nullptr));
  const auto addresses = std::make_shared<KernelMetadata>(std::move(collected));
  Keep(addresses);
  peer_addresses_ = addresses.get();
  return absl::OkStatus();
}

std::byte* CliqueBinding::PeerAddress(uint32_t allocation, int rank) const {
  const size_t parameter = peer_parameter_by_allocation_.at(allocation);
  return static_cast<std::byte*>(
      peer_addresses_->addresses()[parameter * key_.num_ranks() + rank]);
}

absl::Status CliqueBinding::EndRun(const LaunchTarget& target,
                                   std::shared_ptr<Event>* event) const {
  if (resources_.empty() && event == nullptr) return absl::OkStatus();
  return Submit(
      {}, [](BatchBuilder&) { return absl::OkStatus(); }, target, event);
}

}  // namespace coterie
