#ifndef COTERIE_RUNTIME_CLIQUE_HEALTH_H_
#define COTERIE_RUNTIME_CLIQUE_HEALTH_H_

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/bootstrap/bulletin_board.h"

namespace coterie {

// Ties a clique's token to its bulletin board, if it has one, so that a failure
// in any process poisons the clique in all of them. Thread-safe.
class Health {
 public:
  Health(std::shared_ptr<CancellationToken> token,
         std::shared_ptr<BulletinBoard> board)
      : token_(std::move(token)), board_(std::move(board)) {
    if (board_ == nullptr) return;
    post_on_cancel_ = token_->Subscribe(
        [this](const absl::Status& cause) { board_->PostFailure(cause); });
  }

  // The failure that poisoned the clique. Two loads while there is none.
  absl::Status Check() const {
    if (board_ != nullptr && board_->has_failure()) [[unlikely]] {
      return token_->Cancel(board_->failure());
    }
    return token_->status();
  }

  void Poison(const absl::Status& cause) const {
    if (Check().ok()) token_->Cancel(cause).IgnoreError();
  }

  void PostProgress(int rank, uint64_t num_collectives) const {
    if (board_ != nullptr) board_->PostProgress(rank, num_collectives);
  }

 private:
  std::shared_ptr<CancellationToken> token_;
  std::shared_ptr<BulletinBoard> board_;
  CancellationToken::Subscription post_on_cancel_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_HEALTH_H_
