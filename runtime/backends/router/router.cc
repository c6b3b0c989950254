#include "runtime/backends/router/router.h"

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/meeting.h"

namespace coterie::router {
namespace {

using cuda::Path;
using cuda::Paths;

class RoutedPath final : public Path {
 public:
  // `nccl` may be null, for the reason given.
  RoutedPath(std::unique_ptr<Path> peer, std::unique_ptr<Path> nccl,
             std::string why_no_nccl)
      : peer_(std::move(peer)),
        nccl_(std::move(nccl)),
        why_no_nccl_(std::move(why_no_nccl)),
        last_used_(peer_.get()) {}

  bool Supports(Operation operation) const override {
    return nccl_ != nullptr || peer_->Supports(operation);
  }
  std::string WhyUnsupported() const override {
    return "it needs NCCL, which this clique does without: " + why_no_nccl_;
  }

  absl::Status Enqueue(const cuda::Work& work, CUstream stream) override {
    for (const Collective& call : work.collectives) {
      Path& path = peer_->Supports(call.signature.operation) ? *peer_ : *nccl_;
      // NCCL does not compare the ranks' calls. Since peer sees every
      // collective, ranks that disagree are caught even when they take
      // different routes.
      if (&path != peer_.get()) {
        COTERIE_RETURN_IF_ERROR(
            peer_->EnqueueCheck(call.signature, work.thunk_tag, stream));
      }
      COTERIE_RETURN_IF_ERROR(
          Use(path, {{&call, 1}, work.blocks, {}, work.thunk_tag}, stream));
    }
    if (work.transfers.empty()) return absl::OkStatus();
    return Use(*nccl_,
               {.transfers = work.transfers, .thunk_tag = work.thunk_tag},
               stream);
  }

  absl::StatusOr<Inheritance> Split(int color, int order) override {
    if (nccl_ == nullptr) return nullptr;
    return nccl_->Split(color, order);
  }

  absl::Status FindFailure() override {
    COTERIE_RETURN_IF_ERROR(peer_->FindFailure());
    return nccl_ != nullptr ? nccl_->FindFailure() : absl::OkStatus();
  }

  void* platform_handle() const override {
    return nccl_ != nullptr ? nccl_->platform_handle() : nullptr;
  }

  const char* last_algorithm() const override {
    return last_used_.load()->last_algorithm();
  }

 private:
  absl::Status Use(Path& path, const cuda::Work& work, CUstream stream) {
    last_used_.store(&path, std::memory_order_relaxed);
    return path.Enqueue(work, stream);
  }

  const std::unique_ptr<Path> peer_;
  const std::unique_ptr<Path> nccl_;
  const std::string why_no_nccl_;
  std::atomic<const Path*> last_used_;
};

absl::StatusOr<Paths> Try(const char* name, const cuda::Connector& connect,
                          cuda::PathSetup& setup) {
  absl::StatusOr<Paths> paths = connect(setup);
  if (!paths.ok()) setup.clique.paths.push_back(Missing(name, paths.status()));
  return paths;
}

}  // namespace

cuda::Connector Between(cuda::Connector peer, cuda::Connector nccl) {
  return [connect_peer = std::move(peer), connect_nccl = std::move(nccl)](
             cuda::PathSetup& setup) -> absl::StatusOr<Paths> {
    absl::StatusOr<Paths> by_peer = Try("peer", connect_peer, setup);
    if (by_peer.ok()) setup.must_check_collectives = false;
    absl::StatusOr<Paths> by_nccl = Try("nccl", connect_nccl, setup);
    // A rank that went missing meanwhile is no reason to fall back, but an
    // error.
    COTERIE_RETURN_IF_ERROR(setup.clique.meeting.Agree(
        "choosing paths", setup.clique.token->status()));

    if (!by_peer.ok()) {
      if (by_nccl.ok()) return by_nccl;
      return Annotate(
          by_nccl.status(),
          absl::StrCat("peer cannot serve the clique (",
                       by_peer.status().message(), "), and nor can nccl"));
    }
    Paths routed;
    for (size_t i = 0; i < by_peer->size(); ++i) {
      routed.push_back(std::make_unique<RoutedPath>(
          std::move((*by_peer)[i]),
          by_nccl.ok() ? std::move((*by_nccl)[i]) : nullptr,
          std::string(by_nccl.status().message())));
    }
    return routed;
  };
}

}  // namespace coterie::router
