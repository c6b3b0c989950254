// Connects both transports, and hands each call to the transport of its
// algorithm.
#include "runtime/backends/gpu/router/router.h"

#include <atomic>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/tuning/topology_class.h"

namespace coterie::router {
namespace {

using gpu::Transport;
using gpu::Transports;

// One rank's `peer` and `nccl` transports, behind a single interface.
class RoutedTransport final : public Transport {
 public:
  RoutedTransport(std::unique_ptr<Transport> peer,
                  std::unique_ptr<Transport> nccl, const CliqueSetup& setup)
      : peer_(std::move(peer)),
        nccl_(std::move(nccl)),
        table_({"peer", "nccl"}, ClassOf(*setup.topology),
               setup.bootstrap.num_ranks(), setup.options),
        last_used_(peer_.get()) {
    // `peer` compares the signatures of every collective, so ranks that
    // disagree are caught even when they take different routes.
    nccl_->CompareCallsWith(peer_->call_comparer());

    Collective transfer = {{0, Operation::kTransfer, ElementType::kU8}};
    Choose(transfer);
    nccl_has_transfers_ = GoesToNccl(transfer);
  }

  absl::Status Enqueue(const gpu::Work& work, CUstream stream) override {
    const auto use = [&](Transport& transport,
                         absl::Span<const Collective> collectives,
                         absl::Span<const Transfer> transfers = {}) {
      if (collectives.empty() && transfers.empty()) return absl::OkStatus();
      last_used_.store(&transport, std::memory_order_relaxed);
      return transport.Enqueue({collectives, work.lists, transfers,
                                work.thunk_tag, work.is_captured, work.timeout},
                               stream);
    };
    for (const Collective& call : work.collectives) Choose(call);
    // Consecutive calls with the same route are enqueued together, so that
    // their transport can still run them as one group.
    for (auto rest = work.collectives; !rest.empty();) {
      const bool goes_to_nccl = GoesToNccl(rest[0]);
      size_t count = 1;
      while (count < rest.size() && GoesToNccl(rest[count]) == goes_to_nccl)
        ++count;
      const auto calls = rest.first(count);
      rest.remove_prefix(count);
      COTERIE_RETURN_IF_ERROR(use(goes_to_nccl ? *nccl_ : *peer_, calls));
    }
    return use(nccl_has_transfers_ ? *nccl_ : *peer_, {}, work.transfers);
  }

  absl::StatusOr<std::shared_ptr<SplitHandle>> Split(int color,
                                                     int order) override {
    return nccl_->Split(color, order);
  }

  void Sweep() override { nccl_->Sweep(); }

  absl::Status FindFailure() override {
    COTERIE_RETURN_IF_ERROR(peer_->FindFailure());
    return nccl_->FindFailure();
  }

  bool IsInsideLibrary() const override { return nccl_->IsInsideLibrary(); }

  void* platform_handle() const override { return nccl_->platform_handle(); }

  const char* last_algorithm() const override {
    return last_used_.load()->last_algorithm();
  }

 private:
  // Chooses among the algorithms whose transport accepts `call`. The choice is
  // recorded in `call`, so `peer` does not choose again.
  void Choose(const Collective& call) const {
    table_.Choose(call, [&](const Algorithm& algorithm) {
      return (&algorithm == nccl_algorithm_ ? nccl_ : peer_)->Accepts(call);
    });
  }

  bool GoesToNccl(const Collective& call) const {
    return &Algorithm::ChosenFor(call) == nccl_algorithm_;
  }

  const std::unique_ptr<Transport> peer_;
  const std::unique_ptr<Transport> nccl_;
  const AlgorithmTable table_;
  const Algorithm* const nccl_algorithm_ = Algorithm::Find("nccl", "nccl");
  // Whether sends and receives go to NCCL. They all take the same route,
  // because the sends and receives of a group must run together.
  bool nccl_has_transfers_ = false;
  std::atomic<const Transport*> last_used_;
};

// Calls `connect`. If that fails, it records in the clique's paths why the
// transport is missing.
absl::StatusOr<Transports> Try(const char* name, const gpu::Connector& connect,
                               gpu::TransportSetup& setup) {
  absl::StatusOr<Transports> transports = connect(setup);
  if (!transports.ok())
    setup.clique.paths.push_back(Missing(name, transports.status()));
  return transports;
}

}  // namespace

gpu::Connector Between(gpu::Connector peer, gpu::Connector nccl) {
  return [connect_peer = std::move(peer), connect_nccl = std::move(nccl)](
             gpu::TransportSetup& setup) -> absl::StatusOr<Transports> {
    absl::StatusOr<Transports> by_peer = Try("peer", connect_peer, setup);
    absl::StatusOr<Transports> by_nccl = Try("nccl", connect_nccl, setup);
    // If the clique has failed meanwhile, as when a rank has died, return that
    // error. Falling back to one transport would not help.
    COTERIE_RETURN_IF_ERROR(setup.clique.bootstrap.Agree(
        "choosing paths", setup.clique.faults->token()->status()));

    if (!by_peer.ok()) {
      if (by_nccl.ok()) return by_nccl;
      return Annotate(
          by_nccl.status(),
          absl::StrCat("peer cannot serve the clique (",
                       by_peer.status().message(), "), and nor can nccl"));
    }
    if (!by_nccl.ok()) return by_peer;
    Transports routed;
    for (size_t i = 0; i < by_peer->size(); ++i) {
      routed.push_back(std::make_unique<RoutedTransport>(
          std::move((*by_peer)[i]), std::move((*by_nccl)[i]), setup.clique));
    }
    return routed;
  };
}

}  // namespace coterie::router
