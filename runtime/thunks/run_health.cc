#include "runtime/thunks/run_health.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::Status RunHealth::Check() const {
  COTERIE_RETURN_IF_ERROR(token_->status());
  for (const std::shared_ptr<Clique>& clique : cliques_)
    COTERIE_RETURN_IF_ERROR(clique->health().Check());
  return absl::OkStatus();
}

absl::Status RunHealth::Fail(const absl::Status& failure) const {
  COTERIE_RETURN_IF_ERROR(token_->status());
  const absl::Status cause = token_->Cancel(failure);
  // Without its blame, which is in the ranks of at most one of the cliques.
  const absl::Status news(
      cause.code(), absl::StrCat("the run failed on device ", device_, ": ",
                                 cause.message()));
  for (const std::shared_ptr<Clique>& clique : cliques_)
    clique->health()
        .Poison(Blame(news, clique->key().RanksOf({device_})))
        .IgnoreError();
  // Otherwise, with no event, nothing might tell of a callback on a host
  // stream.
  if (cliques_.empty()) logger_.Log(LogLevel::kError, news.message());
  return cause;
}

}  // namespace coterie
