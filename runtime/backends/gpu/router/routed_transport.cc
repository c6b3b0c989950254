// Chooses each call's algorithm, and divides a group between the transports.
#include "runtime/backends/gpu/router/routed_transport.h"

#include <atomic>
#include <string>
#include <utility>

#include "runtime/base/status_macros.h"
#include "runtime/base/unshared_vector.h"

namespace coterie::router {
namespace {

using gpu::Transport;

class RoutedTransport final : public Transport {
  // Returns the predicate for AlgorithmTable: whether an algorithm's transport
  // accepts `call`.
  auto IsUsableFor(const Collective& call) const {
    return [this, &call](const Algorithm& algorithm) {
      return TransportOf(algorithm).Accepts(call);
    };
  }

 public:
  RoutedTransport(std::unique_ptr<Transport> peer,
                  std::unique_ptr<Transport> nccl, const CliqueSetup& setup)
      : peer_(std::move(peer)),
        nccl_(std::move(nccl)),
        table_({"peer", "nccl"}, *setup.topology, setup.options),
        last_used_(peer_.get()) {
    // `peer` compares the signatures of every collective, so ranks that
    // disagree are caught even when they take different routes.
    nccl_->CompareCallsWith(peer_->call_comparer());

    Collective transfer = {{0, Operation::kTransfer, ElementType::kU8}};
    for_transfers_ = &Choose(transfer);
    share_.reserve(Batch::kUsualSize);
  }

  Route ExplainRoute(const Collective& call,
                     const std::string& why_alone) const override {
    Route route = table_.Explain(call, IsUsableFor(call), [](const Algorithm&) {
      return std::string("this reduction must be done in rank order");
    });
    if (&Algorithm::ChosenFor(call) != nccl_algorithm_) return route;
    const Route within_nccl = nccl_->ExplainRoute(call, why_alone);
    return {within_nccl.algorithm, route.reason + within_nccl.reason};
  }

  // The calls of a group may run in any order, so each transport gets its whole
  // share at once, and can run it as one group. The transport of the transfers
  // comes second, since they must follow all the collectives. That order does
  // not depend on whether a rank has any transfers, so all ranks agree on it.
  absl::Status Enqueue(const gpu::Work& work, CUstream stream) override {
    Transport& second = *for_transfers_;
    Transport& first = &second == nccl_.get() ? *peer_ : *nccl_;
    size_t num_for_first = 0;
    const Transport* of_last_call = &second;
    for (const Collective& call : work.collectives) {
      of_last_call = &Choose(call);
      if (of_last_call == &first) ++num_for_first;
    }
    last_used_.store(work.transfers.empty() ? of_last_call : &second,
                     std::memory_order_relaxed);

    gpu::Work part = work;
    if (num_for_first > 0) {
      part.collectives = ShareOf(first, work, num_for_first);
      part.transfers = {};
      COTERIE_RETURN_IF_ERROR(first.Enqueue(part, stream));
    }
    part.collectives =
        ShareOf(second, work, work.collectives.size() - num_for_first);
    part.transfers = work.transfers;
    if (part.collectives.empty() && part.transfers.empty())
      return absl::OkStatus();
    return second.Enqueue(part, stream);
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
  Transport& TransportOf(const Algorithm& algorithm) const {
    return &algorithm == nccl_algorithm_ ? *nccl_ : *peer_;
  }

  // The choice is recorded in `call`, so `peer` does not choose again.
  Transport& Choose(const Collective& call) const {
    return TransportOf(table_.Choose(call, IsUsableFor(call)));
  }

  // Returns the `count` collectives that go to `transport`, in their order. The
  // result is valid until the next call.
  absl::Span<const Collective> ShareOf(const Transport& transport,
                                       const gpu::Work& work, size_t count) {
    if (count == 0) return {};
    if (count == work.collectives.size()) return work.collectives;
    share_.clear();
    for (const Collective& call : work.collectives) {
      if (&TransportOf(Algorithm::ChosenFor(call)) == &transport)
        share_.push_back(call);
    }
    return share_;
  }

  const std::unique_ptr<Transport> peer_;
  const std::unique_ptr<Transport> nccl_;
  const AlgorithmTable table_;
  const Algorithm* const nccl_algorithm_ = Algorithm::Find("nccl", "nccl");
  // Sends and receives all take the same route, because those of a group must
  // run together.
  Transport* for_transfers_ = nullptr;
  UnsharedVector<Collective> share_;  // Reused, so as not to allocate.
  std::atomic<const Transport*> last_used_;
};

}  // namespace

std::unique_ptr<Transport> MakeRoutedTransport(std::unique_ptr<Transport> peer,
                                               std::unique_ptr<Transport> nccl,
                                               const CliqueSetup& setup) {
  return std::make_unique<RoutedTransport>(std::move(peer), std::move(nccl),
                                           setup);
}

}  // namespace coterie::router
